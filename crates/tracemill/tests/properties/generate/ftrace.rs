//! trace.dat, in both versions.

use std::io::Write;
use std::ops::Range;

use fastrand::Rng;

use super::tracefs::{Kernel, Tracing};
use super::{Demands, File, Output, Packet, Script, Written};
use crate::pick;

const PAGES_IN_CHUNK: usize = 3;
const DELTA: u64 = 1 << 27;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    Six,
    Seven,
    Zstd,
    Zlib,
}

pub struct TraceDat {
    pub tracing: Tracing,
    pub layout: Layout,
    pub clock: &'static str,
    /// Further options, each with its id.
    pub options: Vec<(u64, Vec<u8>)>,
    /// The main one first, each with its name and its CPUs' pages.
    pub instances: Vec<(&'static str, Vec<Pages>)>,
}

/// One CPU's.
#[derive(Clone)]
pub struct Pages {
    kernel: Kernel,
    page_bytes: usize,
    bytes: Vec<u8>,
    /// The bytes of the last page's records, and the time of the last of them.
    used: usize,
    time: u64,
    missed: Option<u64>,
}

pub fn encode(rng: &mut Rng, script: &Script, demands: Demands, output: &mut Output) {
    use Layout::*;
    let kernel = Kernel::any(rng);
    let layout = if demands == Demands::LongStreams { Six } else { pick(rng, &[Six, Seven, Zstd, Zlib]) };
    let tracing = Tracing {
        page_bytes: pick(rng, &[4096, 8192]),
        thread_names: "77 app\n",
        ..Tracing::new(kernel, kernel.formats())
    };
    let mut cpus = Vec::new();
    for (stream, events) in script.streams.iter().enumerate() {
        let mut pages = Pages::new(&tracing);
        for event in events {
            let (_, record, fact) = kernel.encode(event);
            match rng.u8(..40) {
                0 => pages.discard(),
                1 => pages.turn(event.time, None),
                _ => {}
            }
            let bytes = pages.add(event.time, &record);
            output.events.push(Written { fact, stream, file: 0, bytes });
        }
        cpus.push(pages);
    }
    let page_bytes = tracing.page_bytes;
    let (bytes, starts) = TraceDat::new(tracing, layout, cpus).file();
    for event in &mut output.events {
        event.bytes = starts[event.stream] + event.bytes.start..starts[event.stream] + event.bytes.end;
    }
    let page = |start| Packet { header: start..start + 16, whole: start..start + page_bytes };
    let packets = (starts[0]..bytes.len()).step_by(page_bytes).map(page).collect();
    output.files.push(File { name: "trace.dat".into(), bytes, preamble: starts[0], packets });
}

impl Pages {
    pub fn new(tracing: &Tracing) -> Self {
        Self {
            kernel: tracing.kernel,
            page_bytes: tracing.page_bytes,
            bytes: Vec::new(),
            used: 0,
            time: 0,
            missed: None,
        }
    }

    /// Gives the place of the record.
    pub fn add(&mut self, time: u64, record: &[u8]) -> Range<usize> {
        let size = record.len().next_multiple_of(4);
        if !self.has_room(size + 16) || time >> 59 != self.time >> 59 {
            self.turn(time, None);
        }
        let mut delta = time.wrapping_sub(self.time);
        if delta >= DELTA {
            let (ty, wide) = if time < self.time { (31, time) } else { (30, delta) };
            self.put(ty, wide % DELTA, &self.kernel.pack(&[(wide / DELTA % (1 << 32), 4)]));
            delta = 0;
        }
        self.time = time;
        let padded = [record, &vec![0; size - record.len()]].concat();
        match size / 4 {
            words @ ..=28 => self.put(words as u64, delta, &padded),
            _ => self.put(0, delta, &[self.kernel.pack(&[(size as u64 + 4, 4)]), padded].concat()),
        }
    }

    /// Begins a page, before which so many events may have been lost. A count of zero is not stored.
    pub fn turn(&mut self, time: u64, missed: Option<u64>) {
        self.bytes.extend(self.kernel.pack(&[(time, 8)]));
        self.bytes.resize(self.bytes.len().next_multiple_of(self.page_bytes), 0);
        self.used = 0;
        self.time = time;
        self.missed = missed;
    }

    /// What is left of a record that a filter has refused.
    fn discard(&mut self) {
        if self.has_room(12) {
            self.put(29, 1, &self.kernel.pack(&[(8, 4), (0x55, 4)]));
            self.time += 1;
        }
    }

    fn has_room(&self, size: usize) -> bool {
        !self.bytes.is_empty() && 8 + 2 * self.kernel.long + self.used + size <= self.page_bytes
    }

    fn put(&mut self, ty: u64, delta: u64, rest: &[u8]) -> Range<usize> {
        let Kernel { is_big_endian, long } = self.kernel;
        let head = if is_big_endian { ty << 27 | delta } else { delta << 5 | ty };
        let page = self.bytes.len() - self.page_bytes;
        let start = page + 8 + long + self.used;
        self.used += 4 + rest.len();
        let flags = self.missed.map_or(0, |count| if count == 0 { 2 << 30 } else { 3 << 30 });
        let count = self.kernel.pack(&[(self.missed.unwrap_or(0), long)]);
        let bytes = [&self.kernel.pack(&[(head, 4)]), rest, &count].concat();
        self.bytes[start..][..bytes.len()].copy_from_slice(&bytes);
        self.bytes[page + 8..][..long].copy_from_slice(&self.kernel.pack(&[(self.used as u64 | flags, long)]));
        start..start + 4 + rest.len()
    }
}

impl TraceDat {
    /// With the monotonic clock, and the main instance alone.
    pub fn new(tracing: Tracing, layout: Layout, cpus: Vec<Pages>) -> Self {
        Self { tracing, layout, clock: "mono", options: Vec::new(), instances: vec![("", cpus)] }
    }

    /// With where the pages of each CPU of the main instance begin.
    pub fn file(&self) -> (Vec<u8>, Vec<usize>) {
        if self.layout == Layout::Six { self.version_6() } else { self.version_7() }
    }

    fn version_6(&self) -> (Vec<u8>, Vec<usize>) {
        let kernel = self.tracing.kernel;
        let cpus = self.instances[0].1.len();
        let mut file =
            [self.tracing.preamble("6"), self.tracing.parts().concat(), kernel.pack(&[(cpus as u64, 4)])].concat();
        file.extend([&b"options  \0"[..], &self.option(4, b""), &self.usual_options()].concat());
        let mut pointers = vec![None];
        for (name, _) in &self.instances[1..] {
            pointers.push(Some(file.len() + 6));
            file.extend(self.option(3, &[&[0; 8], name.as_bytes(), &[0]].concat()));
        }
        file.extend([0, 0]);
        let mut starts = Vec::new();
        for ((_, cpus), pointer) in self.instances.iter().zip(pointers) {
            if let Some(pointer) = pointer {
                self.point_to_end(&mut file, pointer);
            }
            file.extend(b"flyrecord\0");
            let list = file.len();
            file.resize(list + 16 * cpus.len(), 0);
            file.extend(kernel.block(8, format!("global [{}] tai", self.clock).as_bytes()));
            for (pages, entry) in cpus.iter().zip((list..).step_by(16)) {
                let (offset, size) = self.put_pages(&mut file, pages);
                file[entry..][..16].copy_from_slice(&kernel.pack(&[(offset, 8), (size, 8)]));
                starts.push(offset as usize);
            }
        }
        (file, starts)
    }

    fn version_7(&self) -> (Vec<u8>, Vec<usize>) {
        let kernel = self.tracing.kernel;
        let codec: &[u8] = [&b"none"[..], b"none", b"zstd", b"zlib"][self.layout as usize];
        let is_packed = codec != b"none";
        let section = |id, is_packed: bool, content: &[u8]| {
            [kernel.pack(&[(id, 2), (is_packed.into(), 2), (0, 4)]), kernel.block(8, content)].concat()
        };
        let mut file = [&self.tracing.preamble("7"), codec, &[0, b'1', 0], &[0; 8]].concat();
        let first_pointer = file.len() - 8;
        let mut options = [self.usual_options(), self.option(4, format!("[{}]\0", self.clock).as_bytes())].concat();
        for (part, id) in self.tracing.parts().iter().zip(16..) {
            options.extend(self.option(id, &kernel.pack(&[(file.len() as u64, 8)])));
            file.extend(section(id, is_packed, &if is_packed { self.packed(part) } else { part.clone() }));
        }
        for (cpu, pages) in self.instances[0].1.iter().enumerate() {
            options.extend(
                self.option(2, format!("CPU: {cpu}\nentries: 0\nread events: {}\n\0", pages.bytes.len()).as_bytes()),
            );
        }
        self.point_to_end(&mut file, first_pointer);
        file.extend(section(0, false, &[options, self.option(0, &[0; 8])].concat()));
        let last_pointer = file.len() - 8;
        let mut lists = Vec::new();
        let mut starts = Vec::new();
        for (name, cpus) in &self.instances {
            let start = file.len();
            file.extend(section(3, is_packed, &[]));
            let mut list =
                [&kernel.pack(&[(start as u64, 8)]), name.as_bytes(), &[0], self.clock.as_bytes(), &[0]].concat();
            let busy = || (0..).zip(cpus).filter(|(_, pages)| !pages.bytes.is_empty());
            list.extend(kernel.pack(&[(self.tracing.page_bytes as u64, 4), (busy().count() as u64, 4)]));
            for (cpu, pages) in busy() {
                let (offset, size) = self.put_pages(&mut file, pages);
                list.extend(kernel.pack(&[(cpu, 4), (offset, 8), (size, 8)]));
                starts.push(offset as usize);
            }
            let size = kernel.pack(&[((file.len() - start - 16) as u64, 8)]);
            file[start + 8..][..8].copy_from_slice(&size);
            lists.extend(self.option(3, &list));
        }
        self.point_to_end(&mut file, last_pointer);
        file.extend(section(0, false, &[lists, self.option(0, &[0; 8])].concat()));
        (file, starts)
    }

    /// Gives their offset and size.
    fn put_pages(&self, file: &mut Vec<u8>, pages: &Pages) -> (u64, u64) {
        file.resize(file.len().next_multiple_of(self.tracing.page_bytes), 0);
        let offset = file.len() as u64;
        let mut bytes = pages.bytes.clone();
        if matches!(self.layout, Layout::Zstd | Layout::Zlib) {
            let chunks: Vec<_> =
                bytes.chunks(PAGES_IN_CHUNK * self.tracing.page_bytes).map(|chunk| self.packed(chunk)).collect();
            file.extend(self.tracing.kernel.pack(&[(chunks.len() as u64, 4)]));
            bytes = chunks.concat();
        }
        file.extend(&bytes);
        (offset, bytes.len() as u64)
    }

    fn packed(&self, plain: &[u8]) -> Vec<u8> {
        let packed = if self.layout == Layout::Zstd {
            zstd::bulk::compress(plain, 1).unwrap()
        } else {
            let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
            zlib.write_all(plain).unwrap();
            zlib.finish().unwrap()
        };
        [self.tracing.kernel.pack(&[(packed.len() as u64, 4), (plain.len() as u64, 4)]), packed].concat()
    }

    fn usual_options(&self) -> Vec<u8> {
        let further = self.options.iter().flat_map(|(id, data)| self.option(*id, data));
        self.option(5, b"Linux box 6.1.0 x86_64\0").into_iter().chain(further).collect()
    }

    fn option(&self, id: u64, data: &[u8]) -> Vec<u8> {
        [self.tracing.kernel.pack(&[(id, 2)]), self.tracing.kernel.block(4, data)].concat()
    }

    fn point_to_end(&self, file: &mut [u8], pointer: usize) {
        let end = self.tracing.kernel.pack(&[(file.len() as u64, 8)]);
        file[pointer..][..8].copy_from_slice(&end);
    }
}
