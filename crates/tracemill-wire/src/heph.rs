//! The layout of Heph's two kinds of packet. All numbers are big-endian.

use tracemill_base::ByteOrder::Big;

pub const EVENT: [u8; 4] = 0xC1FC_1FB7_u32.to_be_bytes();
pub const METADATA: [u8; 4] = 0x75D1_1D4D_u32.to_be_bytes();
pub const MAGICS: [[u8; 4]; 2] = [EVENT, METADATA];

/// Where an event packet's fields are.
pub const STREAM: usize = 8;
pub const COUNTER: usize = 12;
pub const SUBSTREAM: usize = 16;
pub const START: usize = 24;
pub const END: usize = 32;
pub const DESCRIPTION: usize = 40;

/// The types of attribute; `ARRAY` is added to one of the others.
pub const UNSIGNED: u8 = 1;
pub const SIGNED: u8 = 2;
pub const FLOAT: u8 = 3;
pub const STRING: u8 = 4;
pub const ARRAY: u8 = 0x80;

const EPOCH: &[u8] = b"\0\x05epoch";
const LOST: &str = "tracemill.lost";

/// Loss that no gap in a counter shows. A collector writes it as an option.
#[derive(Debug, Default, PartialEq)]
pub struct Lost {
    pub events: u64,
    pub packets: u64,
}

impl Lost {
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let value = option(packet, LOST).filter(|value| value.len() == 16)?;
        Some(Self { events: Big.read::<8>(value, 0), packets: Big.read::<8>(value, 8) })
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        put_option(out, LOST, &[self.events.to_be_bytes(), self.packets.to_be_bytes()].concat());
    }
}

/// The size of the packet that starts `bytes`, if its magic number and size are possible.
#[inline(always)]
pub fn size(bytes: &[u8]) -> Option<usize> {
    size_up_to(bytes, tracemill_base::MAX_EVENT_BYTES)
}

/// The same, if it is at most `most`.
#[inline(always)]
pub fn size_up_to(bytes: &[u8], most: usize) -> Option<usize> {
    let head = bytes.first_chunk::<8>()?;
    let least = if is_event(head) { DESCRIPTION + 2 } else { head.starts_with(&METADATA).then_some(10)? };
    Some(Big.read::<4>(head, 4) as usize).filter(|size| (least..=most).contains(size))
}

#[inline(always)]
pub fn is_event(packet: &[u8]) -> bool {
    packet.starts_with(&EVENT)
}

/// The epoch, if this packet sets it.
pub fn epoch(packet: &[u8]) -> Option<u64> {
    let value = packet.strip_prefix(&METADATA)?.get(4..)?.strip_prefix(EPOCH)?;
    Some(u64::from_be_bytes(value.try_into().ok()?))
}

/// The value of the option `name`, if this packet sets it.
pub fn option<'a>(packet: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let text = packet.strip_prefix(&METADATA)?.get(4..)?;
    text.strip_prefix(&(name.len() as u16).to_be_bytes())?.strip_prefix(name.as_bytes())
}

pub fn put_option(out: &mut Vec<u8>, name: &str, value: &[u8]) {
    out.extend(METADATA);
    Big.write::<4>(out, (10 + name.len() + value.len()) as u64);
    put_text(out, name.as_bytes());
    out.extend_from_slice(value);
}

pub fn put_epoch(out: &mut Vec<u8>, epoch: u64) {
    out.extend([&METADATA[..], &23u32.to_be_bytes(), EPOCH, &epoch.to_be_bytes()].concat());
}

/// Appends an event packet, whose attributes `attributes` appends.
pub fn put_event(
    out: &mut Vec<u8>,
    (stream, counter, substream): (u32, u32, u64),
    times: (u64, u64),
    description: &[u8],
    attributes: impl FnOnce(&mut Vec<u8>),
) {
    let start = out.len();
    out.extend(EVENT.into_iter().chain([0; 4]).chain(stream.to_be_bytes()).chain(counter.to_be_bytes()));
    for word in [substream, times.0, times.1] {
        Big.write::<8>(out, word);
    }
    put_text(out, description);
    attributes(out);
    let size = (out.len() - start) as u32;
    out[start + 4..start + 8].copy_from_slice(&size.to_be_bytes());
}

/// Appends as much of a string as fits, and says whether that is all of it.
pub fn put_text(out: &mut Vec<u8>, text: &[u8]) -> bool {
    let fitting = tracemill_base::text::prefix(text, u16::MAX.into());
    Big.write::<2>(out, fitting.len() as u64);
    out.extend_from_slice(fitting);
    fitting.len() == text.len()
}
