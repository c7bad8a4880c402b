//! Finds the buffers of an FDR log, and after damage the next one that proves sound.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use tracemill_core::{Input, Note, Window};

use crate::header::{HEADER, Header, METADATA, kind};
use crate::splice;
use crate::thread::{Ending, Stretch, Threads};

/// The records that start a buffer take at most this many bytes.
const PREAMBLE: usize = HEADER + 5 * METADATA;

struct Buffer {
    pid: u64,
    tid: u64,
    /// When it was begun, in seconds and microseconds of the monotonic clock.
    wall_time: WallTime,
    stretch: Stretch,
}

/// When a buffer was begun, by the system's clock.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct WallTime {
    seconds: u64,
    micros: u64,
}

pub fn find(input: &Arc<Input>, header: Header, notes: &mut Vec<Note>) -> io::Result<Threads> {
    let path = input.path();
    let size = input.size();
    let mut window = Window::new(input.clone(), PREAMBLE);
    let mut threads: BTreeMap<_, Vec<Buffer>> = BTreeMap::new();
    let mut keep = |buffer: Option<Buffer>| {
        if let Some(buffer) = buffer.filter(|buffer| buffer.stretch.start < buffer.stretch.end) {
            threads.entry((buffer.pid, buffer.tid)).or_default().push(buffer);
        }
    };
    let mut offset = HEADER as u64;
    let mut last: Option<Buffer> = None;
    while offset != size {
        window.stride = PREAMBLE;
        if let Some(buffer) = parse(&mut window, header, offset)? {
            offset = buffer.stretch.end;
            keep(last.replace(buffer));
            continue;
        }
        // The last buffer's size may be what is wrong, so the search starts inside it.
        let from = last.as_ref().map_or(offset, |last| last.stretch.start.min(size));
        let next = search(&mut window, header, from)?;
        let end = next.unwrap_or(size);
        if let Some(Buffer { stretch, .. }) = &mut last {
            stretch.ending = if end < stretch.end && next.is_none() { Ending::Cut } else { Ending::Doubtful };
            let is_short = end < stretch.end && next.is_some();
            if is_short {
                let advice = "If bytes were lost from the buffer, the times of its later events are too early.";
                notes.push(Note::damage(path, end, 0, "the next buffer starts before this one ends").advise(advice));
            } else if stretch.ending == Ending::Cut && stretch.start >= end {
                notes.push(Note::cut(path, end, 0, "a buffer"));
            }
            stretch.end = stretch.end.min(end);
            if let Some(start) = splice::find(input, header, *stretch, is_short)?.filter(|&start| start < stretch.end) {
                let reason = "bytes were lost or added after this, so the buffer's later records are wrong";
                notes.push(Note::garbled(path, start, stretch.end - start, reason));
                stretch.end = start;
            }
        }
        keep(last.take());
        if offset < end {
            notes.push(match next {
                None if size - offset >= 8 && window.skip_blank(offset)? == size => {
                    Note::blank_tail(path, offset, size - offset)
                }
                None if size - offset < PREAMBLE as u64 => {
                    Note::cut(path, offset, size - offset, "a buffer's first records")
                }
                _ => Note::garbled(path, offset, end - offset, "a buffer should start here"),
            });
        }
        offset = end;
    }
    keep(last);
    Ok(threads.into_iter().map(|(thread, buffers)| (thread, in_order(buffers))).collect())
}

/// One thread's buffers in the order in which it filled them.
///
/// A ring that has wrapped is written in the order of its memory, and needs sorting. Where the wall time goes on while
/// the cycles fall, it is the counter that stepped back, and the file's order stands.
fn in_order(mut buffers: Vec<Buffer>) -> Vec<Stretch> {
    let is_wrap =
        |pair: &[Buffer]| pair[1].stretch.first < pair[0].stretch.first && pair[1].wall_time <= pair[0].wall_time;
    if buffers.windows(2).any(is_wrap) {
        buffers.sort_by_key(|buffer| buffer.stretch.first);
    }
    let following = |index: usize| buffers.get(index + 1).map(|next| next.stretch.first);
    buffers
        .iter()
        .enumerate()
        .map(|(index, buffer)| Stretch { following: following(index), ..buffer.stretch })
        .collect()
}

/// The buffer at `offset`, perhaps after a repeated file header.
fn parse(window: &mut Window, header: Header, offset: u64) -> io::Result<Option<Buffer>> {
    if offset > window.input.size() {
        return Ok(None);
    }
    let bytes = window.at(offset, PREAMBLE)?;
    let repeated = Header::parse(bytes)
        .filter(|other| (other.order, other.version, other.is_fdr) == (header.order, header.version, true));
    let mut at = repeated.map_or(0, |_| HEADER);
    let mut size = repeated.unwrap_or(header).buffer_size;
    let order = header.order;
    let mut take = |kind: u8| {
        let record = bytes.get(at..at + METADATA).filter(|record| header.kind(record[0]) == Some(kind))?;
        at += METADATA;
        Some((record, offset + at as u64))
    };
    let mut start = offset + repeated.map_or(0, |_| HEADER as u64);
    if header.version > 1 {
        let Some((extents, after)) = take(kind::EXTENTS) else { return Ok(None) };
        size = order.read::<8>(extents, 1);
        start = after;
    }
    let mut buffer = Buffer {
        pid: 0,
        tid: 0,
        wall_time: WallTime::default(),
        stretch: Stretch::new(start, start.saturating_add(size), 0),
    };
    if header.version > 1 && size == 0 {
        return Ok(Some(buffer));
    }
    let (Some((thread, _)), Some((wall, after))) = (take(kind::NEW_BUFFER), take(kind::WALL_TIME)) else {
        return Ok(None);
    };
    buffer.wall_time = WallTime { seconds: order.read::<8>(wall, 1), micros: order.read::<4>(wall, 9) };
    let WallTime { seconds, micros } = buffer.wall_time;
    buffer.stretch.monotonic = seconds.saturating_mul(1_000_000).saturating_add(micros).saturating_mul(1000);
    let process = take(kind::PID);
    buffer.tid = if header.version == 1 { order.read::<2>(thread, 1) } else { order.read::<4>(thread, 1) };
    buffer.pid = process.map_or(0, |(record, _)| order.read::<4>(record, 1));
    buffer.stretch.start = process.map_or(after, |(_, after_process)| after_process);
    buffer.stretch.first = take(kind::NEW_CPU).map_or(0, |(record, _)| order.read::<8>(record, 3));
    Ok((buffer.stretch.start <= buffer.stretch.end).then_some(buffer))
}

/// The next offset at which a buffer's first three records stand.
fn search(window: &mut Window, header: Header, from: u64) -> io::Result<Option<u64>> {
    let kinds = if header.version > 1 {
        [kind::EXTENTS, kind::NEW_BUFFER, kind::WALL_TIME]
    } else {
        [kind::NEW_BUFFER, kind::WALL_TIME, kind::NEW_CPU]
    };
    let firsts = kinds.map(|kind| header.first_byte(kind));
    // A wall time's microseconds are less than a million, which noise seldom is.
    let micros = if header.version > 1 { 2 * METADATA + 9 } else { METADATA + 9 };
    let is_buffer = |bytes: &[u8]| {
        bytes.len() >= 3 * METADATA
            && (0..3).all(|index| bytes[index * METADATA] == firsts[index])
            && header.order.read::<4>(bytes, micros) < 1_000_000
    };
    let mut from = from;
    while let Some(at) = window
        .search(from, 3 * METADATA, |bytes| memchr::memchr_iter(firsts[0], bytes).find(|&at| is_buffer(&bytes[at..])))?
    {
        if parse(window, header, at)?.is_some() {
            return Ok(Some(at));
        }
        from = at + 1;
    }
    Ok(None)
}
