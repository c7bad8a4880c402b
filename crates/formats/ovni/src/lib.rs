//! ovni traces, for tracemill: the specified version 1, and the layouts of libovni 1.0 to 1.14. Programs use the
//! `tracemill` crate instead.
//!
//! Each thread is a stream. `layout` finds the threads and their metadata, `frames` cuts a file into events, `reader`
//! and `thread` decode them, `salvage` deals with damage, and `known` gives the usual events their fields,
//! descriptions and spans.

mod classes;
mod frames;
mod known;
mod layout;
mod offsets;
mod order;
mod reader;
mod salvage;
mod stream;
#[cfg(test)]
mod tests;
mod thread;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracemill_core::{
    Clock, Error, Format, Found, Input, Nanos, Note, Opening, Ownership, Result, Setting, Sink, Source, Stream,
    StreamInfo, TraceInfo, Writing, head_of,
};

use self::classes::Classes;
use self::layout::{Layout, PROCESS_METADATA, STREAM_FILE, STREAM_METADATA, ThreadFile};
use self::thread::Thread;
use self::write::Writer;

const TARGETS: &[&str] = &["ovni"];
const VERSION: Setting = Setting::version(&["1", "3"], TARGETS);
const BYTE_ORDER: Setting = Setting::byte_order(TARGETS);

pub struct Ovni;

impl Format for Ovni {
    fn looks_like(&self) -> &'static str {
        "an ovni folder with `loom.*` folders"
    }

    fn settings(&self) -> &'static [Setting] {
        &[VERSION, BYTE_ORDER]
    }

    fn claims_folder(&self, path: &Path, names: &[PathBuf]) -> bool {
        names.iter().any(|name| {
            layout::is_thread_name(name)
                || (layout::is_part_name(name) && path.join(name).is_dir())
                || (name == Path::new(STREAM_METADATA) && layout::is_stream_metadata(&path.join(name)))
        })
    }

    fn owns_folder(&self, name: &Path) -> bool {
        layout::is_part_name(name)
    }

    fn ownership(&self, root: &Path, relative: &Path) -> Ownership {
        let path = root.join(relative);
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_named_so = if path.is_dir() {
            layout::is_part_name(Path::new(name))
        } else {
            let stem = name.strip_suffix(".obs").or(name.strip_suffix(".json")).unwrap_or(name);
            let is_thread = stem.strip_prefix("thread.").is_some_and(|tid| tid.parse::<u64>().is_ok());
            let is_object = || head_of(&path).is_ok_and(|head| head.trim_ascii_start().starts_with(b"{"));
            let is_known = is_thread || [STREAM_FILE, STREAM_METADATA, PROCESS_METADATA, offsets::FILE].contains(&name);
            is_known && (!name.ends_with(".json") || is_object())
        };
        if is_named_so { Ownership::IfItOpens } else { Ownership::Foreign }
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        let claimed: BTreeSet<_> = found.iter().map(|found| found.path.as_path()).collect();
        // In the order in which they were found, which settles ties between events.
        let mut traces: Vec<(&Path, Vec<&Path>)> = Vec::new();
        let mut places = BTreeMap::new();
        for found in found {
            let root = root(found, &claimed);
            let place = *places.entry(root).or_insert(traces.len());
            if place == traces.len() {
                traces.push((root, Vec::new()));
            }
            traces[place].1.push(&found.path);
        }
        for (root, folders) in traces {
            let opened = open(root, &folders, opening);
            opening.add(root, opened);
        }
    }

    fn targets(&self) -> &'static [&'static str] {
        TARGETS
    }

    fn writer(&self, writing: &Writing<'_>) -> Result<Box<dyn Sink>> {
        let version = if writing.settings.text(&VERSION) == Some("1") { 1 } else { 3 };
        Ok(Box::new(Writer::new(writing.path, version, writing.settings.byte_order(), writing.material)))
    }
}

/// The top folder of the trace that a claimed folder is part of; version 3 lets streams lie anywhere below it.
///
/// A table of clock offsets marks a top folder, and so do looms. Streams that have neither above them belong to the
/// folder that was searched.
fn root<'a>(found: &'a Found, claimed: &BTreeSet<&Path>) -> &'a Path {
    let is_stream = |folder: &Path| folder.join(STREAM_FILE).exists() || folder.join(STREAM_METADATA).exists();
    let folders: Vec<_> = found.path.ancestors().take(found.relative.components().count() + 1).collect();
    let with_offsets = folders.iter().find(|folder| folder.join(offsets::FILE).exists());
    let with_looms = || folders.iter().find(|folder| claimed.contains(**folder) && !is_stream(folder));
    with_offsets.or_else(with_looms).or(folders.last()).copied().unwrap_or(&found.path)
}

fn open(root: &Path, folders: &[&Path], opening: &mut Opening) -> Result<Source> {
    let mut layout = Layout::read(folders, opening.growing).map_err(|error| Error::file(root, error))?;
    let offsets_path = root.join(offsets::FILE);
    let offsets = offsets::read(&offsets_path)?;
    let hosts: BTreeSet<_> = layout.threads.iter().map(|thread| offsets::host(&thread.loom)).collect();
    if let Some(offsets) = &offsets {
        for host in hosts.iter().filter(|host| !offsets.contains_key(**host)) {
            let reason = format!("`{host}` has no clock offset, and is given none");
            layout.notes.push(Note::warning(&offsets_path, reason));
        }
        for host in offsets.keys().filter(|host| !opening.growing && !hosts.contains(host.as_str())) {
            let reason = format!("`{host}` has a clock offset, but none of its threads is here");
            layout.notes.push(Note::warning(&offsets_path, reason));
        }
    }
    // One who names a single loom or process knows that there are others.
    let is_part = root.file_name().is_some_and(|name| layout::is_part_name(name.as_ref()));
    if !is_part && !opening.growing {
        layout.notes.extend(layout.missing_ranks(root));
    }

    let trace = Arc::new(TraceInfo {
        path: root.into(),
        format: "ovni",
        version: layout.version.to_string(),
        env: layout.environment(),
        has_kinds: true,
        ..TraceInfo::default()
    });
    let classes = Arc::new(Classes::new(&trace));
    let mut streams: Vec<Arc<dyn Stream>> = Vec::new();
    for found in layout.threads {
        let offset = offsets.as_ref().and_then(|offsets| offsets.get(offsets::host(&found.loom)));
        let path = found.path.clone();
        match open_thread(found, offset.copied().unwrap_or(0), &trace, &classes) {
            Ok(thread) => streams.push(Arc::new(thread)),
            Err(error) => layout.refusals.push((path, error)),
        }
    }
    if streams.is_empty() && !layout.refusals.is_empty() {
        let (_, error) = layout.refusals.remove(0);
        return Err(error);
    }
    opening.failures.append(&mut layout.refusals);
    opening.notes.append(&mut layout.notes);
    Ok(Source { info: trace, streams, classes: None })
}

fn open_thread(found: ThreadFile, offset: Nanos, trace: &Arc<TraceInfo>, classes: &Arc<Classes>) -> Result<Thread> {
    let input = Input::open(&found.path).map_err(|error| Error::file(&found.path, error))?;
    let start = order::start(&input)?;
    let info = StreamInfo {
        name: format!("loom.{}/proc.{}/thread.{}", found.loom, found.pid, found.tid),
        path: found.path.clone(),
        trace: trace.clone(),
        clock: Some(Clock::nanoseconds("ovni").with_offset(0, offset)),
        group: 0,
        size: input.size(),
    };
    Ok(Thread { info: Arc::new(info), input, start: start.offset, order: start.order, classes: classes.clone(), found })
}
