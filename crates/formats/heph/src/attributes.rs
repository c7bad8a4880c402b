//! Walks a packet's description and attributes, to take their values or to see whether they fit it.

use tracemill_core::Batch;
use tracemill_core::ByteOrder::Big;

use tracemill_wire::heph::{self as packet, ARRAY, DESCRIPTION, STRING, UNSIGNED};

/// Whether a packet of the right size decodes.
pub fn is_sound(packet: &[u8]) -> bool {
    flaw(packet).is_none()
}

/// Why a packet of the right size does not decode.
pub fn flaw(packet: &[u8]) -> Option<&'static str> {
    if packet::is_event(packet) {
        return parse(packet, 0, &mut |_| {}, |_| {}).err();
    }
    text(packet, 8).is_none().then_some("an option's name runs past the end of its packet")
}

/// Takes any event packet's values; `piece` gets the pieces of its key. `base` is where it is in the batch.
pub fn parse(
    packet: &[u8],
    base: usize,
    store: &mut impl FnMut(u64),
    mut piece: impl FnMut(&[u8]),
) -> Result<(), &'static str> {
    const SHORT: &str = "an attribute runs past the end of its packet";
    let mut at = text(packet, DESCRIPTION).ok_or("a description runs past the end of its packet")?;
    piece(&packet[DESCRIPTION..at]);
    while at < packet.len() {
        let name_end = text(packet, at).ok_or(SHORT)?;
        let code = *packet.get(name_end).ok_or(SHORT)?;
        if !(UNSIGNED..=STRING).contains(&(code & !ARRAY)) {
            return Err(if code == ARRAY { "an array has no element type" } else { "an attribute's type is unknown" });
        }
        piece(&packet[at..=name_end]);
        at = value(packet, name_end + 1, code, base, store).ok_or(SHORT)?;
    }
    Ok(())
}

/// Takes the value at `at`, and gives its end.
#[inline(always)]
pub fn value(packet: &[u8], mut at: usize, code: u8, base: usize, store: &mut impl FnMut(u64)) -> Option<usize> {
    let mut count = 1;
    if code & ARRAY != 0 {
        count = Big.read::<2>(packet.get(at..at + 2)?, 0);
        store(count);
        at += 2;
    }
    for _ in 0..count {
        let end = if code & !ARRAY == STRING { text(packet, at)? } else { at + 8 };
        store(if code & !ARRAY == STRING {
            Batch::reference(base + at + 2, end - at - 2)
        } else {
            Big.read::<8>(packet.get(at..end)?, 0)
        });
        at = end;
    }
    Some(at)
}

/// The end of the string at `at`.
#[inline(always)]
fn text(packet: &[u8], at: usize) -> Option<usize> {
    Some(at + 2 + Big.read::<2>(packet.get(at..at + 2)?, 0) as usize).filter(|&end| end <= packet.len())
}
