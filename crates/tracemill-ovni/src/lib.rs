//! ovni traces, for tracemill: the specified version 1, and the layouts of libovni 1.0 to 1.14. Programs use the
//! `tracemill` crate instead.
//!
//! Each thread is a stream. `layout` finds the threads and their metadata, `frames` cuts a file into events, `reader`
//! decodes them, and `known` gives the usual ones their fields, descriptions and spans.

mod classes;
mod frames;
mod known;
mod layout;
mod offsets;
mod reader;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracemill_core::{
    Clock, Error, Format, Found, Input, Note, Opening, Result, Source, Stream, StreamInfo, TraceInfo,
};

use self::classes::Classes;
use self::layout::Layout;
use self::reader::Thread;
pub use self::write::Writer;

pub struct Ovni;

impl Format for Ovni {
    fn looks_like(&self) -> &'static str {
        "an ovni folder with `loom.*` folders"
    }

    fn claims_folder(&self, path: &Path, names: &[PathBuf]) -> bool {
        let is_thread = |name: &Path| layout::number(name, "thread.").is_some() || name == Path::new("stream.obs");
        names.iter().any(|name| is_thread(name) || (self.owns_folder(name) && path.join(name).is_dir()))
    }

    fn owns_folder(&self, name: &Path) -> bool {
        name.to_string_lossy().starts_with("loom.")
            || ["proc.", "thread."].iter().any(|prefix| layout::number(name, prefix).is_some())
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        for Found { path, .. } in found {
            let opened = open(path, opening);
            opening.add(path, opened);
        }
    }
}

fn open(root: &Path, opening: &mut Opening) -> Result<Source> {
    let mut layout = Layout::read(root, opening.growing).map_err(|error| Error::file(root, error))?;
    let offsets = offsets::read(&root.join(offsets::FILE))?;
    let (version, env) = (layout.version.to_string(), layout.environment());
    let trace = Arc::new(TraceInfo {
        path: root.into(),
        format: "ovni",
        version,
        env,
        has_kinds: true,
        ..TraceInfo::default()
    });
    let (classes, mut streams, mut refusals) = (Arc::new(Classes::new(&trace)), Vec::new(), layout.refusals);
    for found in layout.threads {
        let host = found.loom.split('.').next().unwrap_or_default();
        if !offsets.contains_key(host) && root.join(offsets::FILE).is_file() {
            layout.notes.push(Note::warning(
                &root.join(offsets::FILE),
                format_args!("`{host}` has no clock offset, and is given none"),
            ));
            layout.notes.dedup();
        }
        let clock = Clock::nanoseconds("ovni").with_offset(0, offsets.get(host).copied().unwrap_or(0));
        let opened = Input::open(&found.path).map_err(|error| Error::file(&found.path, error));
        match opened.and_then(|input| Ok((frames::start(&input)?, input))) {
            Ok(((start, order), input)) => {
                let name = format!("loom.{}/proc.{}/thread.{}", found.loom, found.pid, found.tid);
                let info = StreamInfo {
                    name,
                    path: found.path.clone(),
                    trace: trace.clone(),
                    clock: Some(clock),
                    group: 0,
                    size: input.size(),
                };
                streams.push(Arc::new(Thread {
                    info: Arc::new(info),
                    input,
                    start,
                    order,
                    classes: classes.clone(),
                    found,
                }) as Arc<dyn Stream>);
            }
            Err(error) => refusals.push((found.path, error)),
        }
    }
    if streams.is_empty() && !refusals.is_empty() {
        return Err(refusals.remove(0).1);
    }
    opening.failures.append(&mut refusals);
    opening.notes.append(&mut layout.notes);
    Ok(Source { info: trace, streams, classes: None })
}
