//! Walks all records once: to sort them into lanes, to find damage, and in a pipe to read the description.
//!
//! Every record that reaches a lane is sound: its attribute is known, and its size is that of its parts.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::text::grouped;
use tracemill_core::{Input, Note, Window};
use tracemill_tracefs::until_nul;

use crate::attribute::part;
use crate::description::{Description, Stamp};
use crate::features::{self, take_build_id, take_feature};
use crate::header::MAX_PART_BYTES;
use crate::lanes::{Band, Key, Lanes, Piece, Store};
use crate::record::{self, HEADER, Header, MAX_RECORD};
use crate::scouts::{STRIDE, scout};
use crate::unpacker::Unpacker;
use crate::unread::Unread;

/// After damage, reading goes on where so many sound records follow each other.
const PROOF: usize = 3;
/// Past this many gaps, the rest of a file is given up.
const MAX_GAPS: usize = 10_000;
const NAME_UPDATE: u64 = 2;

pub struct Survey {
    pub description: Description,
    pub lanes: Lanes,
    pub unread: Unread,
    pub notes: Vec<Note>,
    pub has_dummy_samples: bool,
    /// The events that records of loss count, and the totals that perf has added at the end.
    pub lost: u64,
    pub lost_in_all: u64,
    /// Whether the switches are those of whole CPUs.
    pub are_switches_cpu_wide: bool,
    /// The last value of each counter that samples read, by its id and, if it is inherited, its thread.
    counters: HashMap<(u64, u64), u64>,
    gaps: usize,
}

/// Where a record is.
#[derive(Clone, Copy)]
enum Origin {
    File { file: u32, offset: u64 },
    Unpacked,
}

/// Why a walk over some bytes has stopped.
enum Stop {
    /// They end inside a record, or with one.
    End,
    Unsound,
    /// The next is packed, or has further bytes after it.
    Special(Header),
}

/// How far unpacking has come in a file.
enum Unpacking {
    NotStarted,
    Going(Box<Unpacker>),
    Failed,
}

impl Survey {
    pub fn new(description: Description) -> Self {
        Self {
            description,
            lanes: Lanes::default(),
            unread: Unread::default(),
            notes: Vec::new(),
            has_dummy_samples: false,
            lost: 0,
            lost_in_all: 0,
            are_switches_cpu_wide: false,
            counters: HashMap::default(),
            gaps: 0,
        }
    }

    /// `file` is the input's index.
    pub fn walk_file(&mut self, input: &Arc<Input>, file: u32, records: Range<u64>, threads: usize) -> io::Result<()> {
        let path = input.path();
        let end = records.end.min(input.size());
        let mut window = Window::new(input.clone(), STRIDE);
        let mut unpacking = Unpacking::NotStarted;
        let mut offset = records.start;
        let mut runs = scout(input, &self.description, offset..end, threads).into_iter().peekable();
        while offset < end {
            if let Some(run) = runs.next_if(|run| run.offset <= offset) {
                if run.offset == offset {
                    self.lanes.add_piece(
                        run.key,
                        Piece { store: Store::File(file), offset, size: run.size },
                        run.times,
                    );
                    offset += run.size as u64;
                }
                continue;
            }
            let limit = runs.peek().map_or(end, |run| run.offset);
            window.stride = STRIDE.min((limit - offset).try_into().unwrap_or(STRIDE));
            let bytes = up_to(window.at(offset, MAX_RECORD.min(window.stride))?, limit - offset);
            let available = bytes.len();
            let (taken, stop) = self.walk(bytes, Origin::File { file, offset })?;
            offset += taken as u64;
            match stop {
                Stop::End if taken > 0 => {}
                // What the scout took for a run lies within this record.
                Stop::End if limit < end => drop(runs.next()),
                Stop::Special(header) => {
                    let record = bytes[taken..][..header.size].to_vec();
                    offset = self.take_special(input, header, &record, offset..end, &mut unpacking)?;
                }
                Stop::End | Stop::Unsound => {
                    let next = if self.gaps < MAX_GAPS { self.find_sound(&mut window, offset + 1..end)? } else { end };
                    let is_cut = matches!(stop, Stop::End) && next == end && end == input.size();
                    self.add_gap(if is_cut {
                        Note::cut(path, offset, available as u64, "a record")
                    } else {
                        Note::garbled(path, offset, next - offset, "a record should begin here")
                    })?;
                    offset = next;
                }
            }
        }
        if let Unpacking::Going(unpacker) = unpacking
            && !unpacker.plain.is_empty()
        {
            self.add_gap(Note::cut(path, end, unpacker.plain.len() as u64, "a packed record"))?;
        }
        Ok(())
    }

    /// Takes the whole records at the start of `bytes`, and gives their length.
    fn walk(&mut self, bytes: &[u8], origin: Origin) -> io::Result<(usize, Stop)> {
        let order = self.description.order;
        let mut at = 0;
        while let Some(header) = Header::read(&bytes[at..], order) {
            if !header.is_plausible() {
                return Ok((at, Stop::Unsound));
            }
            let Some(record) = bytes.get(at..at + header.size) else { break };
            let origin = match origin {
                Origin::File { file, offset } => Origin::File { file, offset: offset + at as u64 },
                Origin::Unpacked => origin,
            };
            let is_sound = match header.ty {
                record::SAMPLE => self.take_sample(record, origin)?,
                record::TRACING_DATA | record::AUXTRACE | record::COMPRESSED | record::COMPRESSED2 => {
                    return Ok((at, if header.size >= HEADER + 4 { Stop::Special(header) } else { Stop::Unsound }));
                }
                record::ATTRIBUTE.. => self.take_perfs_own(header, record).is_some(),
                _ => self.take_other(header, record, origin)?,
            };
            if !is_sound {
                return Ok((at, Stop::Unsound));
            }
            at += header.size;
        }
        Ok((at, Stop::End))
    }

    /// Says whether it is sound.
    #[inline(always)]
    fn take_sample(&mut self, record: &[u8], origin: Origin) -> io::Result<bool> {
        let Some(stamp) = self.description.sound_sample(record, self.description.order) else { return Ok(false) };
        self.has_dummy_samples |= self.description.attributes[stamp.attribute].is_dummy();
        if self.description.attributes[stamp.attribute].has(part::READ) {
            self.take_counting_sample(stamp, record)?;
        } else {
            self.add_event(stamp, record, origin)?;
        }
        Ok(true)
    }

    #[inline(always)]
    fn add_event(&mut self, stamp: Stamp, record: &[u8], origin: Origin) -> io::Result<()> {
        let key = Key { band: Band::Events, cpu: stamp.cpu };
        match origin {
            Origin::File { file, offset } => self.lanes.add_in_place(key, stamp.time, record, file, offset),
            Origin::Unpacked => self.lanes.add_copy(key, stamp.time, record),
        }
    }

    /// Its copy has each counter's rise since the last sample, so that it can be decoded alone.
    #[inline(never)]
    fn take_counting_sample(&mut self, stamp: Stamp, record: &[u8]) -> io::Result<()> {
        let order = self.description.order;
        let attribute = &self.description.attributes[stamp.attribute];
        let has_threads = attribute.is_inherited && attribute.head.thread > 0;
        let thread = if has_threads { order.read::<4>(record, attribute.head.thread + 4) } else { 0 };
        let mut copy = record.to_vec();
        for count in attribute.body(record, order).iter().flat_map(|body| attribute.counts(body)) {
            let id = count.id.map_or(0, |id| order.read::<8>(record, id));
            let value = order.read::<8>(record, count.value);
            let is_known = self.description.attribute_of(id).is_some();
            let last = is_known.then(|| self.counters.insert((id, thread), value)).flatten().unwrap_or(0);
            let mut rise = Vec::new();
            order.write::<8>(&mut rise, value.wrapping_sub(last));
            copy[count.value..][..8].copy_from_slice(&rise);
        }
        self.add_event(stamp, &copy, Origin::Unpacked)
    }

    /// Another record of the kernel's.
    #[inline(never)]
    fn take_other(&mut self, header: Header, record: &[u8], origin: Origin) -> io::Result<bool> {
        let Some(stamp) = self.sound_other(header, record) else { return Ok(false) };
        let count_at = |at| self.description.order.read::<8>(record, at);
        let switches = Key { band: Band::Switches, cpu: stamp.cpu };
        let records_switches = || self.description.attributes.iter().any(|attribute| attribute.records_switches);
        match header.ty {
            record::LOST_SAMPLES if header.has_flag(record::IS_FILTERED) => {}
            record::LOST_SAMPLES if stamp.time == 0 => self.lost_in_all = self.lost_in_all.saturating_add(count_at(8)),
            record::LOST | record::LOST_SAMPLES => {
                if header.ty == record::LOST {
                    self.lost = self.lost.saturating_add(count_at(16));
                }
                if stamp.cpu.is_some() && records_switches() {
                    self.lanes.add_copy(switches, stamp.time, record)?;
                }
                self.add_event(stamp, record, origin)?;
            }
            record::SWITCH | record::SWITCH_CPU_WIDE if stamp.cpu.is_none() => {
                self.unread.has_switches_without_cpu = true
            }
            record::SWITCH | record::SWITCH_CPU_WIDE => {
                self.are_switches_cpu_wide |= header.ty == record::SWITCH_CPU_WIDE;
                self.lanes.add_copy(switches, stamp.time, record)?;
            }
            record::MMAP | record::MMAP2 | record::COMM | record::FORK | record::EXIT => {
                if header.ty == record::EXIT && stamp.cpu.is_some() && records_switches() {
                    self.lanes.add_copy(switches, stamp.time, record)?;
                }
                self.lanes.add_copy(Key { band: Band::Processes, cpu: None }, stamp.time, record)?;
            }
            other => self.unread.add(other),
        }
        Ok(true)
    }

    fn sound_other(&self, header: Header, record: &[u8]) -> Option<Stamp> {
        let least = match header.ty {
            record::MMAP => 40,
            record::MMAP2 => 72,
            record::FORK | record::EXIT => 32,
            record::LOST => 24,
            record::COMM | record::LOST_SAMPLES | record::SWITCH_CPU_WIDE => 16,
            record::SWITCH => 8,
            // perf makes up some of the others with no regard for the trailer.
            _ => return header.size.is_multiple_of(8).then_some(Stamp { attribute: 0, time: 0, cpu: None }),
        };
        let (stamp, _, trailer) = self.description.stamp_of_other(record)?;
        // What perf makes up may have -1 there.
        let stamp = Stamp { cpu: stamp.cpu.filter(|&cpu| cpu != u32::MAX), ..stamp };
        Some(stamp).filter(|stamp| trailer >= least && stamp.has_sound_cpu())
    }

    /// `None` if it is unsound.
    #[inline(never)]
    fn take_perfs_own(&mut self, header: Header, record: &[u8]) -> Option<()> {
        let order = self.description.order;
        let word = |at: usize| Some(order.read::<8>(record.get(at..at + 8)?, 0));
        match header.ty {
            record::ATTRIBUTE => {
                let size = order.read::<4>(record.get(12..16)?, 0) as usize;
                let (attribute, ids) = record[HEADER..].split_at_checked(size).filter(|_| size >= 64)?;
                self.description.add_attribute(attribute, ids).ok()?;
            }
            record::FEATURE => take_feature(&mut self.description, word(8)?, &record[16..]).ok()?,
            // For whole CPUs, the first thread's id is -1.
            record::THREAD_MAP => self.description.follows_threads = word(16).is_some_and(|id| id as u32 != u32::MAX),
            record::BUILD_ID => take_build_id(&mut self.description, header, record),
            record::EVENT_UPDATE if word(8)? == NAME_UPDATE => {
                if let Some(index) = self.description.attribute_of(word(16)?) {
                    self.description.attributes[index].name =
                        Some(String::from_utf8_lossy(until_nul(&record[24..])).into());
                }
            }
            other => self.unread.add(other),
        }
        Some(())
    }

    /// `place` begins with the record. Gives the offset of the next.
    fn take_special(
        &mut self,
        input: &Input,
        header: Header,
        record: &[u8],
        place: Range<u64>,
        unpacking: &mut Unpacking,
    ) -> io::Result<u64> {
        let order = self.description.order;
        let path = input.path();
        let after = place.start + header.size as u64;
        let size = record.get(8..16).map_or(0, |word| order.read::<8>(word, 0));
        let further = match header.ty {
            record::TRACING_DATA => order.read::<4>(record, 8),
            record::AUXTRACE => size,
            _ => {
                let sized = || record.get(16..).map_or(&[][..], |rest| up_to(rest, size));
                let packed = if header.ty == record::COMPRESSED { &record[HEADER..] } else { sized() };
                self.unpack(input, packed, place.start, unpacking)?;
                return Ok(after);
            }
        };
        if further > place.end - after {
            self.add_gap(Note::cut(path, place.start, place.end - place.start, "a record's data"))?;
            return Ok(place.end);
        }
        if header.ty == record::AUXTRACE {
            self.unread.add(header.ty);
        } else {
            let data = input.bytes(after, further.min(MAX_PART_BYTES) as usize)?;
            if let Err(error) = take_feature(&mut self.description, features::TRACING_DATA, &data) {
                self.add_gap(Note::garbled(
                    path,
                    after,
                    further,
                    format_args!("the tracepoints' formats cannot be read: {error}"),
                ))?;
            }
        }
        Ok(after + further)
    }

    fn unpack(&mut self, input: &Input, mut packed: &[u8], offset: u64, unpacking: &mut Unpacking) -> io::Result<()> {
        if matches!(unpacking, Unpacking::NotStarted) {
            *unpacking = Unpacking::Going(Box::new(Unpacker::new(input.size())?));
        }
        let Unpacking::Going(unpacker) = unpacking else { return Ok(()) };
        let cause = loop {
            let goes_on = match unpacker.step(&mut packed) {
                Ok(goes_on) => goes_on,
                Err(error) => break error.to_string(),
            };
            match self.walk(&unpacker.plain, Origin::Unpacked)? {
                (taken, Stop::End) => drop(unpacker.plain.drain(..taken)),
                _ => break "what comes out is no record".into(),
            }
            if !goes_on {
                return Ok(());
            }
        };
        *unpacking = Unpacking::Failed;
        let reason = format!("the packed records cannot be read from here on: {cause}");
        self.add_gap(Note::garbled(input.path(), offset, input.size() - offset, reason))
    }

    /// The first offset in `place` from which sound records follow each other, or else its end.
    fn find_sound(&self, window: &mut Window, place: Range<u64>) -> io::Result<u64> {
        window.stride = STRIDE;
        for start in place.clone() {
            let head = window.at(start, HEADER)?;
            // A record of perf's own has too little that could be checked.
            let header = Header::read(head, self.description.order).filter(|header| header.is_plausible());
            if header.is_some_and(|header| header.ty < record::ATTRIBUTE) && self.is_proven(window, start..place.end)? {
                return Ok(start);
            }
        }
        Ok(place.end)
    }

    fn is_proven(&self, window: &mut Window, place: Range<u64>) -> io::Result<bool> {
        let mut rest = up_to(window.at(place.start, STRIDE.min(PROOF * MAX_RECORD / 2))?, place.end - place.start);
        for proven in 0..PROOF {
            let Some(header) = Header::read(rest, self.description.order) else { return Ok(proven > 0) };
            let Some(record) = rest.split_off(..header.size) else { return Ok(proven > 0 && header.is_plausible()) };
            let is_sound = match header.ty {
                _ if !header.is_plausible() => false,
                record::SAMPLE => self.description.sound_sample(record, self.description.order).is_some(),
                record::ATTRIBUTE.. => true,
                _ => self.sound_other(header, record).is_some_and(|stamp| proven > 0 || stamp.time > 0),
            };
            if !is_sound {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn add_gap(&mut self, note: Note) -> io::Result<()> {
        self.gaps += 1;
        if self.gaps == MAX_GAPS {
            self.notes.push(too_many_gaps(&note.path));
        }
        let untold = self.lanes.add_gap(note)?;
        self.notes.extend(untold);
        Ok(())
    }
}

fn too_many_gaps(path: &Path) -> Note {
    Note::warning(path, format_args!("after {} gaps, nothing past the next is read", grouped(MAX_GAPS as u64)))
}

fn up_to(bytes: &[u8], count: u64) -> &[u8] {
    &bytes[..count.min(bytes.len() as u64) as usize]
}
