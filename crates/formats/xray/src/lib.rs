//! LLVM XRay logs, for tracemill: flight data recorder (FDR) versions 1 to 5, and basic mode. Programs use the
//! `tracemill` crate instead.
//!
//! Each thread is a stream. `buffers` and `runs` find which stretches of the file are whose, `fdr` and `basic`
//! decode them, and `map` gives functions their names.

mod basic;
mod buffers;
mod classes;
mod fdr;
mod header;
mod map;
mod record;
mod runs;
mod splice;
mod stream;
#[cfg(test)]
mod tests;
mod thread;
mod write;

use std::path::Path;
use std::sync::Arc;

use tracemill_core::{
    Batch, Clock, Error, Format, Found, Input, Note, Opening, Result, Scan, Setting, Sink, Source, Stream, StreamInfo,
    Takes, TraceInfo, Writing,
};

use self::classes::Classes;
use self::header::Header;
use self::map::Map;
use self::thread::Thread;
use self::write::Writer;

/// Where the runtime finds no TSC, its cycles are Unix nanoseconds, which are more than this since 2001.
const UNIX_NANOS: u64 = 1_000_000_000_000_000_000;

const TARGETS: &[&str] = &["xray"];
const VERSION: Setting = Setting::version(&["1", "5"], TARGETS);
const BYTE_ORDER: Setting = Setting::byte_order(TARGETS);
const INSTR_MAP: Setting = Setting {
    name: "instr-map",
    value_name: "FILE",
    help: "Take XRay's function names from this executable, shared object or YAML map",
    takes: Takes::File,
    is_for_reading: true,
    targets: &[],
};

pub struct XRay;

impl Format for XRay {
    fn looks_like(&self) -> &'static str {
        "an XRay log"
    }

    fn settings(&self) -> &'static [Setting] {
        &[INSTR_MAP, VERSION, BYTE_ORDER]
    }

    fn claims_file(&self, head: &[u8]) -> bool {
        Header::parse(head).is_some()
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        let map = opening.settings.path(&INSTR_MAP).map(Map::read).transpose().map(|map| map.map(Arc::new));
        for Found { path, .. } in found {
            let opened = map.clone().and_then(|map| open(path, map, opening));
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

fn open(path: &Path, map: Option<Arc<Map>>, opening: &mut Opening) -> Result<Source> {
    open_input(Input::open(path).map_err(|error| Error::file(path, error))?, map, opening)
}

fn open_input(input: Arc<Input>, map: Option<Arc<Map>>, opening: &mut Opening) -> Result<Source> {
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
    let trace = TraceInfo {
        path: path.into(),
        format: "xray",
        version,
        has_kinds: true,
        stream_per_thread: true,
        ..TraceInfo::default()
    };
    let trace = Arc::new(trace);
    let classes = Arc::new(Classes::new(&trace, header.has_pid(), map.clone()));
    let mut clock = Clock::nanoseconds("tsc");
    clock.frequency = if header.frequency == 0 { clock.frequency } else { header.frequency };
    clock.unix_epoch =
        clock.scale().is_identity() && threads.values().flatten().any(|stretch| stretch.first > UNIX_NANOS);
    let streams = threads.into_iter().map(|((pid, tid), stretches)| {
        let size = stretches.iter().map(|stretch| stretch.end - stretch.start).sum();
        let info = StreamInfo {
            name: format!("{name}:{tid}"),
            path: path.into(),
            trace: trace.clone(),
            clock: Some(clock.clone()),
            group: 0,
            size,
        };
        Arc::new(Thread {
            info: Arc::new(info),
            input: input.clone(),
            header,
            classes: classes.clone(),
            pid,
            tid,
            stretches,
        }) as Arc<dyn Stream>
    });
    let streams: Vec<_> = streams.collect();
    match &map {
        Some(map) => check_map(map, &streams, path, opening)?,
        None if streams.is_empty() => {}
        None => {
            opening.notes.push(Note::warning(path, "functions are shown by id; for names, add --instr-map EXECUTABLE"))
        }
    }
    Ok(Source { info: trace, streams, classes: None })
}

/// Refuses a map that lacks functions with which the log starts: its other names would be wrong too.
fn check_map(map: &Map, streams: &[Arc<dyn Stream>], log: &Path, opening: &Opening) -> Result<()> {
    for stream in streams.iter().take(8) {
        let mut batch = Batch::new(opening.catalog.clone(), stream.info().clone());
        for mut segment in stream.clone().segments(Arc::new(Scan::whole())).take(1) {
            let _ = segment.read(&mut batch);
        }
        let ids = batch.records.iter().filter_map(|record| batch.event(record).field("function_id")?.as_u64());
        if let Some(id) = ids.filter(|_| batch.after.is_empty()).find(|&id| map.lacks(id as u32)) {
            let cause = format!("this is not the map of {}: it has no function of id {id}", log.display());
            return Err(Error::file(map.path(), cause).advise("Give the very executable that wrote the log."));
        }
    }
    Ok(())
}
