//! Writing a trace in another format. The output appears whole or not at all.

use std::path::{Path, PathBuf};

use tracemill_core::text::grouped;
use tracemill_core::{ByteOrder, Error, Material, Note, NoteKind, Result, Sink};
use tracemill_ctf::write::Settings;
use tracemill_ctf::{Checksum, Compression, Dialect};

use crate::analysis::spans::SpanOptions;
use crate::engine::options::read_key;
use crate::engine::scan::{Job, Needs};
use crate::output::destination::Destination;
use crate::output::timeline::{self as export, chrome, perfetto};
use crate::{Events, Outcome, Trace};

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
    /// For Perfetto, Chrome and Parquet: how events pair into spans.
    pub spans: SpanOptions,
}

impl ConvertOptions {
    /// The defaults for a format.
    pub fn new(target: Target) -> Self {
        let (compression, checksum, key_file, version, byte_order, spans) = Default::default();
        Self { target, force: false, compression, checksum, key_file, version, byte_order, spans }
    }

    fn check(&self) -> Result<()> {
        let versions: &[u16] = match self.target {
            Target::XRay => &[1, 5],
            Target::Ovni => &[1, 3],
            _ => &[],
        };
        if self.target != Target::Ctf16
            && (self.compression.is_some() || self.checksum.is_some() || self.key_file.is_some())
        {
            return Err(Error::usage("only ctf-1.6 has compression, checksums and encryption"));
        }
        if self.version.is_some_and(|version| !versions.contains(&version))
            || (self.byte_order.is_some() && versions.is_empty())
        {
            return Err(Error::usage(
                "a version and byte order can be chosen for xray (1 or 5) and ovni (1 or 3) only",
            ));
        }
        Ok(())
    }

    fn sink(&self, path: &Path, material: &Material<'_>) -> Result<Box<dyn Sink>> {
        let order = self.byte_order.unwrap_or_default();
        let dialect = match self.target {
            Target::XRay => {
                return Ok(Box::new(tracemill_xray::Writer::new(path, self.version.unwrap_or(5), order, material)));
            }
            Target::Ovni => {
                return Ok(Box::new(tracemill_ovni::Writer::new(
                    path,
                    self.version.unwrap_or(3).into(),
                    order,
                    material,
                )));
            }
            Target::Heph => return Ok(Box::new(tracemill_heph::Writer::new(path, material))),
            Target::Perfetto => {
                return Ok(Box::new(export::Export::new(path, perfetto::Perfetto::default(), &self.spans, material)));
            }
            Target::Chrome => {
                return Ok(Box::new(export::Export::new(path, chrome::Chrome::default(), &self.spans, material)));
            }
            Target::Parquet => return Err(Error::usage("this build of the library lacks the `parquet` feature")),
            Target::Ctf1 => Dialect::Ctf1,
            Target::Ctf2 => Dialect::Ctf2,
            Target::Ctf2Prop => Dialect::Prop,
            Target::Ctf16 => Dialect::Early,
        };
        let key = self.key_file.as_deref().map(read_key).transpose()?;
        let settings =
            Settings { dialect, compression: self.compression, checksum: self.checksum, key, ..Settings::default() };
        Ok(Box::new(tracemill_ctf::write::Writer::new(path, settings, material)))
    }
}

impl Trace {
    /// Writes the selected events to `output`. What the format cannot hold is counted in a warning; under
    /// [strict reading](crate::Options::strict) it is an error, and nothing is written.
    pub fn convert(&self, output: impl AsRef<Path>, options: &ConvertOptions) -> Result<Outcome> {
        options.check()?;
        self.conventions(&options.spans)?;
        let mut destination = Destination { path: output.as_ref(), force: options.force, inputs: self.inputs() };
        if let Some(key_file) = &options.key_file {
            destination.inputs.add_file(key_file);
        }
        destination.publish(self.options(), |draft| {
            #[cfg(feature = "parquet")]
            if options.target == Target::Parquet {
                return crate::output::tables::parquet::write(self, draft, &options.spans);
            }
            self.feed(options.sink(draft, &self.material())?, output.as_ref())
        })
    }

    /// Gives a sink the selected events, and reports what it could not keep.
    pub(crate) fn feed(&self, mut sink: Box<dyn Sink>, shown: &Path) -> Result<Outcome> {
        let job = Job::new(self, Needs::ORDERED);
        let mut outcome = if let Some(sink) = sink.by_stream().filter(|_| self.criteria.limit.is_none()) {
            job.fold(|| (), |(), batch, _| sink.batch(batch))?.1
        } else {
            let mut events = Events::new(job);
            while let Some(event) = events.next_with(&mut |stream, note| {
                if note.kind == NoteKind::Damage {
                    sink.damage(stream, note);
                }
                if note.kind == NoteKind::Loss { sink.loss(stream, note) } else { Ok(()) }
            })? {
                sink.event(event)?;
            }
            events.outcome().clone()
        };
        let omissions = sink.finish()?;
        for (what, count) in omissions.iter() {
            let note = Note::warning(shown, format_args!("not kept: {what} ({})", grouped(count)));
            if self.options().strict {
                return Err(Error::new(note).advise("Without --strict, this is a warning."));
            }
            outcome.record(&note, self.options())?;
        }
        omissions.remarks.iter().try_for_each(|note| outcome.record(note, self.options()))?;
        Ok(outcome)
    }

    pub(crate) fn material(&self) -> Material<'_> {
        let sources = self.opened.sources.iter().zip(self.opened.shifts());
        Material { catalog: &self.opened.catalog, sources: sources.collect() }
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
