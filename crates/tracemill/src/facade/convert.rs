//! Writing a trace in another format. The output appears whole or not at all.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tracemill_core::{ByteOrder, Error, Note, Result, Settings, Writing};
use tracemill_ctf::{Checksum, Compression};

use crate::analysis::gate::gated;
use crate::analysis::run::Study;
use crate::analysis::spans::SpanOptions;
use crate::analysis::step::Analysis;
use crate::engine::registry::Registry;
use crate::output::copy::copy;
use crate::output::destination::Destination;
use crate::output::{paraver, profiles, timeline};
use crate::{Outcome, Trace};

/// The targets that are no format of the registry, since they are only written.
const OUTPUTS: [Target; 6] =
    [Target::Perfetto, Target::Chrome, Target::Parquet, Target::Pprof, Target::Speedscope, Target::Paraver];

/// A format that [`Trace::convert`] writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// CTF 1.8: a folder.
    Ctf1,
    /// CTF2-SPEC-2.0: a folder.
    Ctf2,
    /// CTF2-PROP-1.0: a folder.
    Ctf2Prop,
    /// CTF proposal 1.6: a folder.
    Ctf16,
    /// An XRay FDR log. If functions have names, their map is written beside it, with `.yaml` added to its name.
    XRay,
    /// An ovni folder.
    Ovni,
    /// A Heph file.
    Heph,
    /// A Perfetto protobuf file.
    Perfetto,
    /// A Chrome JSON file.
    Chrome,
    /// A folder with a Parquet file for each table.
    Parquet,
    /// The one that [`ConvertOptions::to`] names.
    Named,
    /// A gzipped pprof profile.
    Pprof,
    /// speedscope's JSON.
    Speedscope,
    /// A folder with Paraver traces of the threads and the CPUs.
    Paraver,
}

/// Settings for [`Trace::convert`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// The format to write.
    pub target: Target,
    /// Replaces an output that exists, if it is a file, an empty folder, or a folder with nothing but one trace or one
    /// output of this library. An input is never replaced.
    pub force: bool,
    /// For CTF 1.6: how to compress packets.
    pub compression: Option<Compression>,
    /// For CTF 1.6: how to checksum packets.
    pub checksum: Option<Checksum>,
    /// For CTF 1.6: encrypts packets with the key in this file.
    pub key_file: Option<PathBuf>,
    /// For XRay, 1 or 5; for ovni, 1 or 3. The default is the newest.
    pub version: Option<u16>,
    /// For XRay and ovni. The default is little-endian.
    pub byte_order: Option<ByteOrder>,
    /// How events pair into spans, for the targets that hold spans: all but CTF and ovni.
    pub spans: SpanOptions,
    /// With a selection, also writes the other events that give the selected ones their names and threads: the earlier
    /// definitions, state dumps and forks, and the switches from each CPU's last before the time range. With or without
    /// one, also writes perf's and ftrace's records of threads and mappings as events.
    pub keep_context: bool,
    /// For Paraver, of an ovni trace: also writes how many CPUs do each thing.
    pub breakdown: bool,
    pub(crate) name: String,
    pub(crate) settings: Settings,
}

impl Target {
    fn name(self) -> &'static str {
        match self {
            Self::Ctf1 => "ctf1",
            Self::Ctf2 => "ctf2",
            Self::Ctf2Prop => "ctf2-prop",
            Self::Ctf16 => "ctf-1.6",
            Self::XRay => "xray",
            Self::Ovni => "ovni",
            Self::Heph => "heph",
            Self::Perfetto => "perfetto",
            Self::Chrome => "chrome",
            Self::Parquet => "parquet",
            Self::Pprof => "pprof",
            Self::Speedscope => "speedscope",
            Self::Paraver => "paraver",
            Self::Named => "",
        }
    }
}

impl ConvertOptions {
    /// The defaults for a format.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            force: false,
            compression: None,
            checksum: None,
            key_file: None,
            version: None,
            byte_order: None,
            spans: SpanOptions::new(),
            keep_context: false,
            breakdown: false,
            name: String::new(),
            settings: Settings::default(),
        }
    }

    /// The defaults for the format that `convert --to` calls so.
    pub fn to(name: &str) -> Self {
        Self { name: name.into(), ..Self::new(Target::Named) }
    }

    /// Sets an option of the format, by its name on the command line: `setting("compress", "xz")`.
    pub fn setting(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.settings.set(name, value);
        self
    }

    fn target_name(&self) -> &str {
        if self.target == Target::Named { &self.name } else { self.target.name() }
    }

    /// The format's settings, with those that have fields here, if the target is known and takes them.
    pub(super) fn checked_settings(&self, registry: &Registry) -> Result<Settings> {
        let mut settings = self.settings.clone();
        let order = |order| if order == ByteOrder::Big { "be" } else { "le" };
        let fields: [(&str, Option<OsString>); 5] = [
            ("compress", self.compression.map(|scheme| scheme.as_str().into())),
            ("checksum", self.checksum.map(|scheme| scheme.as_str().into())),
            ("key-file", self.key_file.clone().map(Into::into)),
            ("format-version", self.version.map(|version| version.to_string().into())),
            ("byte-order", self.byte_order.map(|given| order(given).into())),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                settings.set(name, value);
            }
        }
        let known: Vec<_> = targets(registry).collect();
        if !known.contains(&self.target_name()) {
            let error = Error::usage(format_args!("`{}` is no format that can be written", self.target_name()));
            return Err(error.advise(format_args!("These are: {}.", known.join(", "))));
        }
        registry.check_writing(self.target_name(), &settings).map(|()| settings)
    }
}

/// The names of all that can be written.
pub fn targets(registry: &Registry) -> impl Iterator<Item = &'static str> {
    registry.targets().chain(OUTPUTS.map(Target::name))
}

impl Trace {
    /// Writes the selected events to `output`; a timeline and the `spans` table have the selected spans. What the format
    /// cannot hold is counted in a warning; under [strict reading](crate::Options::strict) it is an error, and nothing
    /// is written.
    pub fn convert(&self, output: impl AsRef<Path>, options: &ConvertOptions) -> Result<Outcome> {
        let shown = output.as_ref();
        let registry = &self.options().registry;
        let target = options.target_name();
        let settings = options.checked_settings(registry)?;
        let mut destination = Destination { path: shown, force: options.force, inputs: self.inputs() };
        for file in registry.files(&settings) {
            destination.inputs.add_file(file);
        }
        let has_counters = [Target::Perfetto, Target::Chrome, Target::Parquet].map(Target::name).contains(&target);
        if !has_counters && !options.spans.counters.is_empty() {
            let error = Error::usage(format_args!("`{target}` has no counters"));
            return Err(error.advise("--counter is for perfetto, chrome and parquet."));
        }
        if options.breakdown && target != Target::Paraver.name() {
            return Err(Error::usage(format_args!("`{target}` has no breakdown")).advise("--breakdown is for paraver."));
        }
        let Some(format) = registry.writer_of(target) else {
            let study = Study::new(self, &options.spans)?;
            return destination
                .publish(self.options(), |draft| write_results(&study, study.spans(), options, draft, shown));
        };
        if !options.spans.rules.is_empty() {
            // Wrong names are refused, even where the target has no use for the rules.
            Study::new(self, &options.spans)?;
        }
        let has_side_band = self.opened.has_side_band();
        let keeps_more = options.keep_context && (has_side_band || !self.criteria.is_whole());
        let trace = if keeps_more { gated(self, true)? } else { self.clone() };
        destination.publish(self.options(), |draft| {
            let writing = Writing { target, path: draft, settings: &settings, material: &self.opened.material() };
            let mut outcome = copy(&trace, format.writer(&writing)?, &options.spans, shown)?;
            if has_side_band && !options.keep_context {
                let note =
                    Note::warning(shown, "the records that name threads and functions are no events, and are left out");
                outcome.record(&note.advise("To have them as events, add --keep-context."), self.options())?;
            }
            Ok(outcome)
        })
    }
}

/// Writes one of the [`OUTPUTS`].
pub(super) fn write_results(
    study: &Study,
    analysis: impl Analysis,
    options: &ConvertOptions,
    path: &Path,
    shown: &Path,
) -> Result<Outcome> {
    match OUTPUTS.into_iter().find(|output| output.name() == options.target_name()) {
        Some(Target::Perfetto) => timeline::write_perfetto(study, analysis, path, shown),
        Some(Target::Chrome) => timeline::write_chrome(study, analysis, path, shown),
        Some(Target::Pprof) => profiles::write(study.trace(), &options.spans, profiles::pprof, path),
        Some(Target::Speedscope) => profiles::write(study.trace(), &options.spans, profiles::speedscope, path),
        Some(Target::Paraver) => paraver::write(study, path, options.breakdown),
        #[cfg(feature = "parquet")]
        Some(Target::Parquet) => crate::output::tables::parquet::write(study.trace(), path, &options.spans),
        _ => {
            Err(Error::usage(format_args!("this build of the library cannot write that as {}", options.target_name())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_many_threads_gets_one_xray_buffer() {
        const THREADS: u32 = 2000;
        const CALLS: u64 = 10;
        let header = [&[3, 0, 0, 0, 3, 0, 0, 0][..], &1_000_000_000_u64.to_le_bytes(), &[0; 16]].concat();
        let entry = |tid: u32, time: u64| {
            [&[0, 0, 1, 0, 1, 0, 0, 0][..], &time.to_le_bytes(), &tid.to_le_bytes(), &[1, 0, 0, 0], &[0; 8]].concat()
        };
        let records = (1..=THREADS).flat_map(|tid| (1..=CALLS).flat_map(move |time| entry(tid, time)));
        let folder = tempfile::tempdir().unwrap();
        let (log, copy) = (folder.path().join("log"), folder.path().join("copy"));
        std::fs::write(&log, header.into_iter().chain(records).collect::<Vec<_>>()).unwrap();
        Trace::open(log).unwrap().convert(&copy, &ConvertOptions::new(Target::XRay)).unwrap();
        // A buffer starts with five records of 16 bytes, and a call takes 8.
        assert_eq!(copy.metadata().unwrap().len(), 32 + u64::from(THREADS) * (5 * 16 + CALLS * 8));
    }
}
