//! What a UDP sender says that it has sent, by which a collector knows of packets that were lost first or last.
//!
//! A tally is one datagram on some streams of one trace. It stands alone and counts from the start, so any may be
//! lost. Tallies come in forms that a collector which does not know them takes without harm: for CTF, half of a
//! metadata revision 0, which is never completed; for Heph, an option. `docs/streaming.md` has the layouts.

use crate::heph;
use tracemill_base::ByteOrder::Big;

use crate::frame::{DATAGRAM_PAYLOAD, Frame, HEADER, METADATA};
use crate::head::{Blank, Editable};

const CTF_MAGIC: &[u8] = b"TLY1";
const HEPH_OPTION: &str = "tracemill.sent";
/// What the entries of one tally may take, which leaves room for what comes before them.
const ENTRIES_BYTES: usize = DATAGRAM_PAYLOAD - 8;
const CTF_ENTRY_BYTES: usize = 25;
const HEPH_ENTRY_BYTES: usize = 20;

#[derive(Debug, PartialEq)]
pub struct Tally<T> {
    /// Whether the sender has finished.
    pub is_final: bool,
    /// Each stream's number, and what was sent of it.
    pub streams: Vec<(u32, T)>,
}

/// What was sent of a CTF stream.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CtfCount {
    pub packets: u64,
    pub events: u64,
    /// The latest packet without its events, unless even that is too large for a tally.
    pub blank: Option<Blank>,
}

/// What was sent, or received, of a Heph stream.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct HephCount {
    pub events: u64,
    /// The earliest and the latest of its events' counters, which wrap.
    pub first: u32,
    pub last: u32,
}

impl HephCount {
    pub fn add(&mut self, counter: u32) {
        if self.events == 0 || steps(counter, self.first) > 0 && self.events < 1 << 30 {
            self.first = counter;
        }
        if self.events == 0 || steps(self.last, counter) > 0 {
            self.last = counter;
        }
        self.events += 1;
    }
}

/// How far a Heph counter has advanced from `earlier` to `later`; zero if it has gone back.
pub fn steps(earlier: u32, later: u32) -> u64 {
    u64::try_from(later.wrapping_sub(earlier) as i32).unwrap_or(0)
}

/// The stream and the counter of a Heph event packet.
pub fn heph_place(event: &[u8]) -> (u32, u32) {
    (Big.read::<4>(event, heph::STREAM) as u32, Big.read::<4>(event, heph::COUNTER) as u32)
}

impl Tally<CtfCount> {
    /// As many datagrams as its streams need.
    pub fn to_datagrams(&self, trace: u64) -> Vec<Vec<u8>> {
        let entry = |(stream, count): &(u32, CtfCount)| {
            let fits = |blank: &&Blank| CTF_ENTRY_BYTES + blank.packet.bytes.len() <= ENTRIES_BYTES;
            let blank = count.blank.as_ref().filter(fits).cloned().unwrap_or_default();
            let mut entry = stream.to_be_bytes().to_vec();
            Big.write::<8>(&mut entry, count.packets);
            Big.write::<8>(&mut entry, count.events);
            entry.push(blank.is_timed.into());
            Big.write::<2>(&mut entry, blank.packet.discarded_at as u64);
            Big.write::<2>(&mut entry, blank.packet.bytes.len() as u64);
            entry.extend(blank.packet.bytes);
            entry
        };
        let datagram = |entries: Vec<u8>| {
            let mut datagram = ctf_frame(trace).to_bytes();
            datagram.extend(CTF_MAGIC);
            datagram.push(self.is_final.into());
            Big.write::<2>(&mut datagram, entries.len() as u64);
            datagram.extend(entries);
            datagram.resize(HEADER + DATAGRAM_PAYLOAD, 0);
            datagram
        };
        grouped(self.streams.iter().map(entry)).into_iter().map(datagram).collect()
    }

    /// The tally that a frame carries, if it is one.
    pub fn from_frame(frame: &Frame, payload: &[u8]) -> Option<Self> {
        let mut rest = payload.strip_prefix(CTF_MAGIC).filter(|_| *frame == ctf_frame(frame.trace))?;
        let head = rest.split_off(..3)?;
        let mut entries = rest.get(..Big.read::<2>(head, 1) as usize)?;
        let mut streams = Vec::new();
        while !entries.is_empty() {
            let entry = entries.split_off(..CTF_ENTRY_BYTES)?;
            let bytes = entries.split_off(..Big.read::<2>(entry, 23) as usize)?.to_vec();
            let packet = Editable { bytes, discarded_at: Big.read::<2>(entry, 21) as usize };
            let blank = (!packet.bytes.is_empty()).then_some(Blank { packet, is_timed: entry[20] != 0 });
            let count = CtfCount { packets: Big.read::<8>(entry, 4), events: Big.read::<8>(entry, 12), blank };
            streams.push((Big.read::<4>(entry, 0) as u32, count));
        }
        Some(Self { is_final: head[0] != 0, streams })
    }
}

impl Tally<HephCount> {
    /// As many option packets as its streams need.
    pub fn to_options(&self) -> Vec<Vec<u8>> {
        let entry = |(stream, count): &(u32, HephCount)| {
            let mut entry = stream.to_be_bytes().to_vec();
            Big.write::<8>(&mut entry, count.events);
            entry.extend(count.first.to_be_bytes());
            entry.extend(count.last.to_be_bytes());
            entry
        };
        let option = |entries: Vec<u8>| {
            let mut option = Vec::new();
            heph::put_option(&mut option, HEPH_OPTION, &[&[self.is_final.into()], &entries[..]].concat());
            option
        };
        grouped(self.streams.iter().map(entry)).into_iter().map(option).collect()
    }

    /// The tally that a Heph packet carries, if it is one.
    pub fn from_option(option: &[u8]) -> Option<Self> {
        let (is_final, entries) = heph::option(option, HEPH_OPTION)?.split_first()?;
        let stream = |entry: &[u8]| {
            let half = |at| Big.read::<4>(entry, at) as u32;
            (half(0), HephCount { events: Big.read::<8>(entry, 4), first: half(12), last: half(16) })
        };
        Some(Self { is_final: *is_final != 0, streams: entries.chunks_exact(HEPH_ENTRY_BYTES).map(stream).collect() })
    }
}

/// Real revisions of metadata are numbered from 1.
fn ctf_frame(trace: u64) -> Frame {
    Frame { stream: METADATA, trace, sequence: 0, size: 2 * DATAGRAM_PAYLOAD as u64, ..Frame::default() }
}

/// Joins entries into groups that each fit one tally.
fn grouped(entries: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let mut groups: Vec<Vec<u8>> = Vec::new();
    for entry in entries {
        match groups.last_mut() {
            Some(group) if group.len() + entry.len() <= ENTRIES_BYTES => group.extend(entry),
            _ => groups.push(entry),
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ctf_count(stream: u32, blank_bytes: usize) -> (u32, CtfCount) {
        let packet = Editable { bytes: vec![stream as u8; blank_bytes], discarded_at: 56 };
        (stream, CtfCount { packets: 3, events: 1 << 40, blank: Some(Blank { packet, is_timed: true }) })
    }

    fn parse(datagram: &[u8]) -> Option<Tally<CtfCount>> {
        Tally::from_frame(&Frame::parse(datagram)?, &datagram[HEADER..])
    }

    #[test]
    fn many_ctf_streams_take_several_datagrams_of_one_size() {
        let tally = Tally { is_final: true, streams: (0..40).map(|stream| ctf_count(stream, 72)).collect() };
        let datagrams = tally.to_datagrams(9);
        assert_eq!(datagrams.iter().map(Vec::len).collect::<Vec<_>>(), [HEADER + DATAGRAM_PAYLOAD; 4]);
        let streams: Vec<_> = datagrams.iter().flat_map(|datagram| parse(datagram).unwrap().streams).collect();
        assert_eq!(streams, tally.streams);
    }

    #[test]
    fn a_head_too_large_for_a_datagram_is_left_out() {
        let datagrams = Tally { is_final: false, streams: vec![ctf_count(5, 2000)] }.to_datagrams(9);
        let count = CtfCount { packets: 3, events: 1 << 40, blank: None };
        assert_eq!(parse(&datagrams[0]), Some(Tally { is_final: false, streams: vec![(5, count)] }));
    }

    #[test]
    fn a_cut_tally_is_none() {
        let datagram = Tally { is_final: true, streams: vec![ctf_count(1, 72)] }.to_datagrams(9).remove(0);
        assert!((0..HEADER + 7 + CTF_ENTRY_BYTES + 72).all(|size| parse(&datagram[..size]).is_none()));
    }

    #[test]
    fn a_heph_tally_is_a_sound_option_and_its_counters_wrap() {
        let mut count = HephCount::default();
        for counter in [u32::MAX, 1, u32::MAX - 1, 0] {
            count.add(counter);
        }
        assert_eq!(count, HephCount { events: 4, first: u32::MAX - 1, last: 1 });
        let tally = Tally { is_final: true, streams: vec![(7, count)] };
        let option = tally.to_options().remove(0);
        assert!(heph::size(&option) == Some(option.len()));
        assert_eq!(Tally::from_option(&option), Some(tally));
    }
}
