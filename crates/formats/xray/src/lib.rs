//! LLVM XRay logs, for tracemill: flight data recorder (FDR) versions 1 to 5, and basic mode. Programs use the
//! `tracemill` crate instead.
//!
//! Each thread is a stream. `buffers` and `runs` find which stretches of the file are whose, `fdr` and `basic`
//! decode them, and `objects` chooses the `map` that gives a function its name.

mod basic;
mod buffers;
mod classes;
mod fdr;
mod header;
mod map;
mod monotonic;
mod objects;
mod record;
mod runs;
mod splice;
mod stream;
mod survey;
#[cfg(test)]
mod tests;
mod thread;
mod write;

use std::path::Path;
use std::sync::Arc;

use tracemill_core::{
    Clock, Error, Format, Found, Input, Landmarks, Note, Opening, Result, Setting, Sink, Source, Stream, StreamInfo,
    TraceInfo, Writing,
};
use tracemill_symbols::SYMBOLS;

use self::classes::Classes;
use self::header::Header;
pub use self::map::Map;
use self::objects::{INSTR_MAP, Maps, Objects};
use self::thread::Thread;
use self::write::Writer;

/// Where the runtime finds no TSC, its cycles are Unix nanoseconds, which are more than this since 2001.
const UNIX_NANOS: u64 = 1_000_000_000_000_000_000;

const TARGETS: &[&str] = &["xray"];
const VERSION: Setting = Setting::version(&["1", "5"], TARGETS);
const BYTE_ORDER: Setting = Setting::byte_order(TARGETS);

pub struct XRay;

impl Format for XRay {
    fn looks_like(&self) -> &'static str {
        "an XRay log"
    }

    fn settings(&self) -> &'static [Setting] {
        &[INSTR_MAP, SYMBOLS, VERSION, BYTE_ORDER]
    }

    fn claims_file(&self, head: &[u8]) -> bool {
        Header::parse(head).is_some()
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        let maps = Maps::read(&opening.settings);
        opening.notes.extend(maps.iter().flat_map(|maps| maps.notes.clone()));
        for Found { path, .. } in found {
            let opened = maps.as_ref().map_err(Error::clone).and_then(|maps| open(path, maps, opening));
            opening.add(path, opened);
        }
    }

    fn targets(&self) -> &'static [&'static str] {
        TARGETS
    }

    fn writer(&self, writing: &Writing<'_>) -> Result<Box<dyn Sink>> {
        let version = if writing.settings.text(&VERSION) == Some("1") { 1 } else { 5 };
        Ok(Box::new(Writer::new(writing.path, version, writing.settings.byte_order(), writing.material)))
    }
}

fn open(path: &Path, maps: &Maps, opening: &mut Opening) -> Result<Source> {
    open_input(Input::open(path).map_err(|error| Error::file(path, error))?, maps, opening)
}

fn open_input(input: Arc<Input>, maps: &Maps, opening: &mut Opening) -> Result<Source> {
    let path = input.path();
    let failed = |error| Error::file(path, error);
    let header =
        Header::parse(&input.bytes(0, 512).map_err(failed)?).ok_or_else(|| Error::file(path, "the file changed"))?;
    let (mode, newest) = if header.is_fdr { ("FDR", 5) } else { ("basic mode", 3) };
    if header.version > newest {
        return Err(Error::file(
            path,
            format_args!("XRay {mode} version {} is unknown; versions 1 to {newest} are read", header.version),
        ));
    }
    let find = if header.is_fdr { buffers::find } else { runs::find };
    let mut notes = Vec::new();
    let threads = find(&input, header, &mut notes).map_err(failed)?;
    opening.notes.extend(notes.into_iter().filter(|_| !opening.growing));

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let version = format!("{} ({mode})", header.version);
    let mut clock = Clock::nanoseconds("tsc");
    clock.frequency = if header.frequency == 0 { clock.frequency } else { header.frequency };
    let trace = TraceInfo {
        path: path.into(),
        format: "xray",
        version,
        has_kinds: true,
        stream_per_thread: true,
        landmarks: Landmarks { monotonic_zero: monotonic::zero(&threads, &clock), ..Landmarks::default() },
        ..TraceInfo::default()
    };
    let trace = Arc::new(trace);
    clock.unix_epoch =
        clock.scale().is_identity() && threads.values().flatten().any(|stretch| stretch.first > UNIX_NANOS);
    let streams_named_by = |objects: Objects| {
        let classes = Arc::new(Classes::new(&trace, header.has_pid(), objects));
        let streams = threads.iter().map(|(&(pid, tid), stretches)| {
            let info = StreamInfo {
                name: format!("{name}:{tid}"),
                path: path.into(),
                trace: trace.clone(),
                clock: Some(clock.clone()),
                group: 0,
                size: stretches.iter().map(|stretch| stretch.end - stretch.start).sum(),
            };
            Arc::new(Thread {
                info: Arc::new(info),
                input: input.clone(),
                header,
                classes: classes.clone(),
                pid,
                tid,
                stretches: stretches.clone(),
            }) as Arc<dyn Stream>
        });
        streams.collect::<Vec<_>>()
    };

    let mut streams = streams_named_by(Objects::default());
    if !maps.is_empty() {
        let ids = survey::function_ids(&streams, maps.needs_all_ids());
        streams = streams_named_by(maps.assign(&ids, path, &mut opening.notes));
    } else if !streams.is_empty() {
        opening.notes.push(Note::warning(path, "functions are shown by id; for names, add --instr-map EXECUTABLE"));
    }
    Ok(Source { info: trace, streams, classes: None })
}
