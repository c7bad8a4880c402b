//! Where events start and end in a thread's file, and where to resume after damage.

use std::io;
use std::sync::Arc;

use tracemill_core::{ByteOrder, Error, Input, MAX_EVENT_BYTES, Note, Result, Window};

/// Flags and size, three code letters, and the clock.
pub const HEAD: usize = 12;
pub const JUMBO: u8 = 0x13;
pub const MAGIC: &[u8] = b"ovni";
/// The longest plausible pause between events, in nanoseconds: about a day.
pub const MAX_STEP: u64 = 1 << 46;
/// How many events must decode, with plausible times, for a file to resume.
const RUN: usize = 6;
const TRIAL_BYTES: usize = 4 << 10;

/// Where an event's payload starts and where the event ends, if its flags are possible. A jumbo event needs 16 bytes.
#[inline(always)]
pub fn extent(order: ByteOrder, event: &[u8]) -> Option<(usize, usize)> {
    match *event.first()? {
        size @ 0..16 => Some((HEAD, HEAD + usize::from(size) + usize::from(size > 0))),
        JUMBO => {
            let size = event.get(HEAD..HEAD + 4).map_or(0, |size| order.read::<4>(size, 0) as usize);
            (size <= MAX_EVENT_BYTES).then_some((HEAD + 4, HEAD + 4 + size))
        }
        _ => None,
    }
}

/// The offset of the first event, and the byte order.
pub fn start(input: &Arc<Input>) -> Result<(u64, ByteOrder)> {
    let (path, orders) = (input.path(), [ByteOrder::Little, ByteOrder::Big]);
    let head = input.bytes(0, TRIAL_BYTES).map_err(|error| Error::file(path, error))?;
    if head.starts_with(MAGIC) && head.len() >= 8 {
        let unknown = || {
            Error::file(
                path,
                format_args!("stream version {} is unknown; version 1 is read", ByteOrder::Little.read::<4>(&head, 4)),
            )
        };
        return orders
            .into_iter()
            .find(|order| order.read::<4>(&head, 4) == 1)
            .map(|order| (8, order))
            .ok_or_else(unknown);
    }
    // With no header, the order is the one in which the clock rises by plausible steps.
    let merit = |order: ByteOrder| {
        let best = |at: usize| Some(run(order, &head[at..], 64).0).filter(|&count| count >= RUN || at == 0);
        let first = head.get(4..HEAD).map_or(0, |clock| order.read::<8>(clock, 0));
        ((0..head.len()).filter_map(best).take(4).max().unwrap_or(0), !first)
    };
    Ok((0, if merit(ByteOrder::Big) > merit(ByteOrder::Little) { ByteOrder::Big } else { ByteOrder::Little }))
}

/// Whether three bytes look like an event's code.
#[inline(always)]
pub fn is_code(code: &[u8]) -> bool {
    code.iter().all(|byte| (b' '..=b'~').contains(byte))
}

/// How many plausible events start `bytes`, up to `most`, and whether they reach its end.
fn run(order: ByteOrder, bytes: &[u8], most: usize) -> (usize, bool) {
    let (mut rest, mut last) = (bytes, None);
    for count in 0..most {
        let Some(head) = rest.get(..HEAD) else { return (count, true) };
        let clock = order.read::<8>(head, 4);
        let is_near = last.replace(clock).is_none_or(|last: u64| clock.abs_diff(last) <= MAX_STEP);
        match extent(order, rest).filter(|_| is_near && is_code(&head[1..4])).map(|(_, end)| rest.get(end..)) {
            Some(Some(next)) => rest = next,
            Some(None) => return (count + 1, true),
            None => return (count, rest.iter().take(64).all(|&byte| byte == 0)),
        }
    }
    (most, false)
}

/// Whether the event at `offset`, whose time is far from the last one's, is borne out by the next.
pub fn is_sound(input: &Input, order: ByteOrder, offset: u64) -> io::Result<bool> {
    let (count, ends) = run(order, &input.bytes(offset, TRIAL_BYTES)?, 2);
    Ok(count == 2 || (count == 1 && ends))
}

/// Skips what is no event. Gives the note, and the offset at which to go on.
pub fn skip(
    input: &Arc<Input>,
    order: ByteOrder,
    offset: u64,
    last: Option<u64>,
    is_cut: bool,
) -> io::Result<(Note, u64)> {
    let (mut window, path, size) = (Window::new(input.clone(), 0), input.path(), input.size());
    if size - offset >= 4 && window.skip_blank(offset)? == size {
        return Ok((Note::blank_tail(path, offset, size - offset), size));
    }
    let mut from = offset + 1;
    let looks_right =
        |bytes: &[u8]| bytes.windows(4).position(|head| (head[0] < 16 || head[0] == JUMBO) && is_code(&head[1..]));
    while let Some(at) = window.search(from, 4, looks_right)? {
        let bytes = window.at(at, TRIAL_BYTES)?;
        let (count, ends) = run(order, &bytes[..bytes.len().min(TRIAL_BYTES)], RUN);
        let clock = bytes.get(4..HEAD).map(|clock| order.read::<8>(clock, 0));
        let follows = last.zip(clock).is_some_and(|(last, clock)| last > 0 && clock.wrapping_sub(last) <= MAX_STEP);
        if count == RUN || (count > 0 && !is_cut && (follows || (count > 2 && ends))) {
            return Ok((Note::garbled(path, offset, at - offset, "this is no event"), at));
        }
        from = at + 1;
    }
    Ok((
        if is_cut {
            Note::cut(path, offset, size - offset, "an event")
        } else {
            Note::garbled(path, offset, size - offset, "this is no event")
        },
        size,
    ))
}
