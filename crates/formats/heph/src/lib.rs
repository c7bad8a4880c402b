//! Heph traces, for tracemill. Programs use the `tracemill` crate instead.
//!
//! A file is one stream. `blocks` cuts it into whole packets, `loss` follows their counters, and `decode` reads the
//! spans with their `attributes`. Spans are written when they end, so `sorted` puts them in order of their start.

mod attributes;
mod blocks;
mod decode;
mod loss;
mod sorted;
#[cfg(test)]
mod tests;
mod write;

use std::path::Path;
use std::sync::Arc;

use tracemill_core::{
    Clock, Error, Format, Found, Input, Note, Opening, Result, Scan, Segment, Segments, Sink, Source, Stream,
    StreamInfo, TraceInfo, Writing,
};
pub use tracemill_wire::heph as packet;

pub use self::attributes::is_sound;
use self::blocks::Blocks;
use self::decode::Classes;
pub use self::write::Writer;

pub struct Heph;

/// Calls `each` with every packet of a file, in the file's order. Gives the notes on what is no packet.
pub fn each_packet(path: &Path, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for mut block in Blocks::new(&Input::open(path).map_err(|error| Error::file(path, error))?, &Scan::whole()) {
        for (at, packet) in block.packets() {
            match attributes::flaw(packet) {
                Some(reason) => notes.push(Note::garbled(path, block.offset + at as u64, packet.len() as u64, reason)),
                None => each(packet)?,
            }
        }
        notes.extend(block.note.take());
    }
    Ok(notes)
}

struct File {
    info: Arc<StreamInfo>,
    input: Arc<Input>,
    classes: Arc<Classes>,
}

impl Format for Heph {
    fn looks_like(&self) -> &'static str {
        "a Heph trace"
    }

    fn is_sequential(&self) -> bool {
        true
    }

    fn claims_file(&self, head: &[u8]) -> bool {
        // Console text may have been written ahead of the first packet.
        let text = head.iter().take_while(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()).count();
        (text.saturating_sub(1)..=text).any(|at| packet::MAGICS.iter().any(|magic| head[at..].starts_with(magic)))
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        found.iter().for_each(|found| opening.add(&found.path, open(&found.path)));
    }

    fn targets(&self) -> &'static [&'static str] {
        &["heph"]
    }

    fn writer(&self, writing: &Writing<'_>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Writer::new(writing.path, writing.material)))
    }
}

fn open(path: &Path) -> Result<Source> {
    Ok(open_input(Input::open(path).map_err(|error| Error::file(path, error))?))
}

fn open_input(input: Arc<Input>) -> Source {
    let path = input.path();
    let epoch = Blocks::new(&input, &Scan::whole())
        .find_map(|block| block.packets().find_map(|(_, packet)| packet::epoch(packet)));
    let clock =
        Clock { unix_epoch: epoch.is_some(), ..Clock::nanoseconds("heph") }.with_offset(0, epoch.unwrap_or(0).into());
    let trace = Arc::new(TraceInfo {
        path: path.into(),
        format: "heph",
        version: "0.1.0".into(),
        has_kinds: true,
        has_private_ids: true,
        ..TraceInfo::default()
    });
    let name = path.file_name().unwrap_or_default().to_string_lossy().into();
    let info = Arc::new(StreamInfo {
        name,
        path: path.into(),
        trace: trace.clone(),
        clock: Some(clock),
        group: 0,
        size: input.size(),
    });
    let classes = Arc::new(Classes::new(&trace, epoch.unwrap_or(0)));
    Source { info: trace, streams: vec![Arc::new(File { info, input, classes })], classes: None }
}

impl Stream for File {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, scan: Arc<Scan>) -> Segments {
        if scan.sorted {
            return Box::new(std::iter::once(
                Box::new(sorted::Reader::new(&self.input, &self.classes, &scan)) as Box<dyn Segment>
            ));
        }
        let mut blocks = Blocks::new(&self.input, &scan);
        let mut counters = Some(loss::Counters::default());
        Box::new(std::iter::from_fn(move || -> Option<Box<dyn Segment>> {
            let open = counters.as_mut()?;
            match blocks.next_with(
                #[inline(always)]
                |packet| open.count(packet),
            ) {
                Some(block) => Some(Box::new(decode::Reader { block, classes: self.classes.clone() })),
                None => Some(Box::new(counters.take()?.notes(self.input.path()))),
            }
        }))
    }
}
