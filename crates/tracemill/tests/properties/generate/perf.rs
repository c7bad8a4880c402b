//! perf.data, as a file or a pipe, plain or packed. A reader sorts it.

use std::io::Write;

use fastrand::Rng;

use super::tracefs::{Kernel, Tracing};
use super::{Demands, File, Output, Script, interleaved};
use crate::pick;

/// The bits of `sample_type`. Every sample has the first four.
const ALWAYS: u64 = 1 | 1 << 1 | 1 << 2 | 1 << 16;
pub const READ: u64 = 1 << 4;
pub const CALLCHAIN: u64 = 1 << 5;
pub const CPU: u64 = 1 << 7;
pub const RAW: u64 = 1 << 10;
pub const STACK_USER: u64 = 1 << 13;
const FIRST_ID: u64 = 900;
const ATTRIBUTE_BYTES: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    File,
    Pipe,
    /// A file, whose records are one zstd stream in pieces.
    Packed,
}

pub struct PerfData {
    pub tracing: Tracing,
    pub layout: Layout,
    /// Each is its name, its type and its `config`.
    pub events: Vec<(String, u64, u64)>,
    /// What samples have beside the usual.
    pub parts: u64,
}

/// When and where a record is made.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub time: u64,
    pub cpu: u64,
    pub pid: u64,
    pub tid: u64,
}

pub fn encode(rng: &mut Rng, script: &Script, demands: Demands, output: &mut Output) {
    let kernel = Kernel::any(rng);
    let layout = if demands == Demands::LongStreams {
        Layout::Pipe
    } else {
        pick(rng, &[Layout::File, Layout::Pipe, Layout::Packed])
    };
    // With no CPUs, ties keep the file's order only among records that are sorted together.
    let has_cpus = rng.u8(..4) > 0 || script.streams.iter().map(Vec::len).sum::<usize>() > 600;
    let parts = RAW | if has_cpus { CPU } else { 0 } | pick(rng, &[0, 0, CALLCHAIN]);
    let perf = PerfData { parts, ..PerfData::of_tracepoints(Tracing::new(kernel, kernel.formats()), layout) };
    output.files.push(File::new("perf.data", &if layout == Layout::Pipe { perf.file(&[]) } else { Vec::new() }));
    let fetched = pick(rng, &[1, 7, 400]);
    let streams = script.streams.iter().map(|events| events.chunks(fetched).collect()).collect();
    for (cpu, events) in interleaved(rng, streams) {
        for event in events {
            let stamp = Stamp { time: event.time, cpu: cpu as u64, pid: 70, tid: 77 };
            let (index, record, fact) = kernel.encode(event);
            let chain = if parts & CALLCHAIN == 0 { Vec::new() } else { perf.words(&[1, 0x1000]) };
            let sample = perf.sample(index, stamp, &[chain, perf.raw(&record)].concat());
            output.write(0, if has_cpus { cpu } else { 0 }, fact, &sample);
            if rng.u8(..30) == 0 {
                output.files[0].bytes.extend([perf.comm(stamp, "app"), perf.record(68, 0, &[])].concat());
            }
        }
    }
    if layout != Layout::Pipe {
        output.files[0].bytes = perf.file(&output.files[0].bytes);
    }
    output.events.sort_by_key(|event| event.fact.ts);
}

impl PerfData {
    pub fn of_tracepoints(tracing: Tracing, layout: Layout) -> Self {
        let events =
            tracing.formats.iter().map(|format| (format!("{}:{}", format.system, format.name), 2, format.id.into()));
        Self { events: events.collect(), tracing, layout, parts: RAW | CPU }
    }

    /// `rest` are its parts of varying size.
    pub fn sample(&self, event: usize, stamp: Stamp, rest: &[u8]) -> Vec<u8> {
        self.record(9, 0, &[&self.words(&[Self::id(event), 0x1234]), &self.stamp(stamp), rest].concat())
    }

    pub fn raw(&self, record: &[u8]) -> Vec<u8> {
        let padding = (record.len() + 4).next_multiple_of(8) - 4 - record.len();
        self.tracing.kernel.block(4, &[record, &vec![0; padding]].concat())
    }

    pub fn comm(&self, stamp: Stamp, name: &str) -> Vec<u8> {
        let ids = self.tracing.kernel.pack(&[(stamp.pid, 4), (stamp.tid, 4)]);
        self.other(3, 0, stamp, &[ids, padded(name)].concat())
    }

    /// A record of the kernel's that is no sample.
    pub fn other(&self, ty: u64, flags: u64, stamp: Stamp, body: &[u8]) -> Vec<u8> {
        self.record(ty, flags, &[body, &self.stamp(stamp), &self.words(&[FIRST_ID])].concat())
    }

    pub fn id(event: usize) -> u64 {
        FIRST_ID + event as u64
    }

    pub fn words(&self, words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|&word| self.tracing.kernel.pack(&[(word, 8)])).collect()
    }

    pub fn file(&self, records: &[u8]) -> Vec<u8> {
        let kernel = self.tracing.kernel;
        let magic = self.words(&[u64::from_le_bytes(*b"PERFILE2")]);
        let text = |text: &str| kernel.block(4, &padded(text));
        let mut names = kernel.pack(&[(self.events.len() as u64, 4), (ATTRIBUTE_BYTES as u64, 4)]);
        for (index, (name, ..)) in self.events.iter().enumerate() {
            names.extend(
                [self.attribute(index), kernel.pack(&[(1, 4)]), text(name), self.words(&[Self::id(index)])].concat(),
            );
        }
        let tracing = [self.tracing.preamble("0.6"), self.tracing.parts().concat()].concat();
        let features = [(3, text("box")), (6, text("x86_64")), (12, names)];
        let count = self.events.len();
        if self.layout == Layout::Pipe {
            let mut file = [magic, self.words(&[16])].concat();
            file.extend((0..count).flat_map(|index| {
                self.record(64, 0, &[self.attribute(index), self.words(&[Self::id(index)])].concat())
            }));
            file.extend(
                features.iter().flat_map(|(id, bytes)| self.record(80, 0, &[&self.words(&[*id])[..], bytes].concat())),
            );
            file.extend(self.record(66, 0, &kernel.pack(&[(tracing.len() as u64, 4), (0, 4)])));
            return [&file, &tracing, records].concat();
        }
        let records = if self.layout == Layout::Packed { self.packed(records) } else { records.into() };
        let entry = ATTRIBUTE_BYTES + 16;
        let attributes = 104 + 8 * count;
        let data = attributes + entry * count;
        let head = [104, entry, attributes, entry * count, data, records.len(), 0, 0].map(|word| word as u64);
        let bitmap = kernel.pack(&[(1 << 1 | 1 << 3 | 1 << 6 | 1 << 12, kernel.long)]);
        let mut file = [magic, self.words(&head), bitmap].concat();
        file.resize(104, 0);
        file.extend((0..count).flat_map(|index| self.words(&[Self::id(index)])));
        file.extend(
            (0..count).flat_map(|index| [self.attribute(index), self.words(&[104 + 8 * index as u64, 8])].concat()),
        );
        file.extend(records);
        let sections: Vec<_> = [tracing].into_iter().chain(features.map(|(_, bytes)| bytes)).collect();
        let mut offset = file.len() + 16 * sections.len();
        for section in &sections {
            file.extend(self.words(&[offset as u64, section.len() as u64]));
            offset += section.len();
        }
        [file, sections.concat()].concat()
    }

    fn packed(&self, records: &[u8]) -> Vec<u8> {
        let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
        for piece in records.chunks(5000) {
            zstd.write_all(piece).and_then(|()| zstd.flush()).unwrap();
        }
        // The later type of record has its size, and is padded.
        let later = |piece: &[u8]| self.record(83, 0, &[self.tracing.kernel.block(8, piece), vec![0; 7]].concat());
        let is_later = self.tracing.kernel.long == 8;
        zstd.get_ref()
            .chunks(777)
            .flat_map(|piece| if is_later { later(piece) } else { self.record(81, 0, piece) })
            .collect()
    }

    /// It is inherited, and has trailers, switch records and the monotonic clock. Counters are read as a group, with their ids.
    fn attribute(&self, index: usize) -> Vec<u8> {
        let kernel = self.tracing.kernel;
        let (_, ty, config) = self.events[index];
        let flags: u64 = 1 << 1 | 1 << 18 | 1 << 25 | 1 << 26;
        let flags = if kernel.is_big_endian { flags.reverse_bits() } else { flags };
        let words = self.words(&[config, 1000, ALWAYS | self.parts, 0b1100, flags]);
        let mut bytes = [kernel.pack(&[(ty, 4), (ATTRIBUTE_BYTES as u64, 4)]), words].concat();
        bytes.resize(92, 0);
        bytes.extend(kernel.pack(&[(1, 4)]));
        bytes.resize(ATTRIBUTE_BYTES, 0);
        bytes
    }

    fn stamp(&self, Stamp { time, cpu, pid, tid }: Stamp) -> Vec<u8> {
        let all = [(pid, 4), (tid, 4), (time, 8), (cpu, 4), (0, 4)];
        self.tracing.kernel.pack(&all[..if self.parts & CPU == 0 { 3 } else { 5 }])
    }

    pub fn record(&self, ty: u64, flags: u64, body: &[u8]) -> Vec<u8> {
        [&self.tracing.kernel.pack(&[(ty, 4), (flags, 2), (8 + body.len() as u64, 2)]), body].concat()
    }
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}
