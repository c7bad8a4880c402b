//! Makes a trace of any format from a seed, together with the events that it holds.
//!
//! [`Script`] says what happened in each stream, in terms of no format. An encoder for each format writes that down and
//! records what a reader should give for each event, and where its bytes are.

mod ctf;
mod ctf_metadata;
pub mod ftrace;
mod heph;
mod machine;
mod ovni;
pub mod perf;
mod runtime;
mod scheduler;
mod script;
pub mod tracefs;
mod xray;

use std::ops::Range;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tempfile::TempDir;

use self::ctf::Ctf;
pub use self::machine::{Machine, TrueSpan};
pub use self::runtime::Runtime;
pub use self::scheduler::{Ender, Period, Scheduled};
pub use self::script::{Demands, Script, Times};
use crate::observe::Fact;
use crate::pick;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Ctf(Ctf),
    XRayFdr,
    XRayBasic,
    Ovni,
    Heph,
    Perf,
    Ftrace,
}

pub struct Generated {
    pub format: Format,
    pub times: Times,
    /// In the order of the merged timeline.
    pub events: Vec<Written>,
    pub files: Vec<File>,
    scratch: TempDir,
}

/// An event, and where it was written.
pub struct Written {
    pub fact: Fact,
    /// The place of its stream in the order that settles ties.
    pub stream: usize,
    /// The index of its file.
    pub file: usize,
    pub bytes: Range<usize>,
}

/// A file with events.
#[derive(Default)]
pub struct File {
    /// From the trace's folder.
    pub name: PathBuf,
    pub bytes: Vec<u8>,
    /// The bytes at its start that nothing else can be read or checked without.
    pub preamble: usize,
    pub packets: Vec<Packet>,
}

/// Events that depend on a header: a CTF packet, an XRay buffer or a page of ftrace.
pub struct Packet {
    pub header: Range<usize>,
    pub whole: Range<usize>,
}

/// What an encoder fills.
#[derive(Default)]
pub struct Output {
    /// Each stream's events are in its own order.
    pub events: Vec<Written>,
    pub files: Vec<File>,
    /// Files that describe the others.
    pub metadata: Vec<(PathBuf, String)>,
}

impl Generated {
    pub fn new(rng: &mut Rng, demands: Demands) -> Self {
        let format = match rng.u8(..12) {
            0 => Format::XRayFdr,
            1 => Format::XRayBasic,
            2 => Format::Ovni,
            3 => Format::Heph,
            // Their records have under 64 KiB.
            4 if demands != Demands::LargeEvents => Format::Perf,
            5 if demands != Demands::LargeEvents => Format::Ftrace,
            _ => Format::Ctf(Ctf::any(rng)),
        };
        let choices: Vec<_> = Times::ALL.into_iter().filter(|&times| format.can_hold(times, demands)).collect();
        let times = pick(rng, &choices);
        let script = Script::new(rng, times, format.longest_step(), demands);
        let mut output = Output::default();
        match format {
            Format::Ctf(ctf) => ctf.encode(rng, &script, &mut output),
            Format::XRayFdr => xray::encode_fdr(rng, &script, &mut output),
            Format::XRayBasic => xray::encode_basic(rng, &script, &mut output),
            Format::Ovni => ovni::encode(&script, &mut output),
            Format::Heph => heph::encode(rng, &script, &mut output),
            Format::Perf => perf::encode(rng, &script, demands, &mut output),
            Format::Ftrace => ftrace::encode(rng, &script, demands, &mut output),
        }
        let scratch = tempfile::tempdir().unwrap();
        let generated = Self { format, times, events: merged(output.events), files: output.files, scratch };
        for (name, text) in &output.metadata {
            generated.save(name, text.as_bytes());
        }
        for file in &generated.files {
            generated.save(&file.name, &file.bytes);
        }
        generated
    }

    /// The trace's folder.
    pub fn path(&self) -> PathBuf {
        self.scratch.path().join("trace")
    }

    /// A path beside the trace.
    pub fn output_path(&self) -> PathBuf {
        self.scratch.path().join("output")
    }

    pub fn facts(&self) -> Vec<Fact> {
        self.events.iter().map(|event| event.fact.clone()).collect()
    }

    pub fn save(&self, name: &Path, bytes: &[u8]) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
}

impl std::fmt::Display for Generated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}, {:?}, {} events in {} files", self.format, self.times, self.events.len(), self.files.len())
    }
}

impl Format {
    /// The longest step of time that a stream can express, if there is a limit.
    fn longest_step(self) -> Option<u64> {
        if let Self::Ctf(ctf) = self { ctf.longest_step() } else { None }
    }

    fn can_hold(self, times: Times, demands: Demands) -> bool {
        match self {
            Self::Ctf(ctf) => ctf.can_hold(times, demands),
            _ => true,
        }
    }
}

impl File {
    pub fn new(name: impl Into<PathBuf>, preamble: &[u8]) -> Self {
        Self { name: name.into(), bytes: preamble.to_vec(), preamble: preamble.len(), packets: Vec::new() }
    }
}

impl Output {
    /// Appends an event's bytes to a file.
    pub fn write(&mut self, file: usize, stream: usize, fact: Fact, bytes: &[u8]) {
        let data = &mut self.files[file].bytes;
        data.extend_from_slice(bytes);
        self.events.push(Written { fact, stream, file, bytes: data.len() - bytes.len()..data.len() });
    }
}

/// A stream's own order is kept, so an event takes its turn at the latest time that its stream has reached.
fn merged(events: Vec<Written>) -> Vec<Written> {
    let mut reached = std::collections::HashMap::new();
    let mut turns: Vec<_> = Vec::new();
    for event in events {
        let latest = reached.entry(event.stream).or_insert(event.fact.ts);
        *latest = event.fact.ts.max(*latest);
        turns.push((*latest, event));
    }
    turns.sort_by_key(|(turn, event)| (*turn, event.stream));
    turns.into_iter().map(|(_, event)| event).collect()
}

/// The pieces of several streams in any order that keeps each stream's own.
fn interleaved<T>(rng: &mut Rng, streams: Vec<Vec<T>>) -> Vec<(usize, T)> {
    let mut turns: Vec<_> =
        streams.iter().enumerate().flat_map(|(stream, pieces)| vec![stream; pieces.len()]).collect();
    rng.shuffle(&mut turns);
    let mut streams: Vec<_> = streams.into_iter().map(Vec::into_iter).collect();
    turns.into_iter().map(|stream| (stream, streams[stream].next().unwrap())).collect()
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
