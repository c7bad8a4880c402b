//! Takes a metadata file's text out of its packets, if it has any.

use std::path::Path;

use tracemill_core::{ByteOrder, Error, Input, Note, Result};

use super::model::PACKET_MAGIC;

const METADATA_MAGIC: u32 = 0x75D1_1D57;
const MAX_BYTES: u64 = 128 << 20;
/// The header of proposal 1.6's packets: magic, UUID and stream id.
const EARLY_HEADER: usize = 24;

/// The text of a metadata file, out of its packets.
pub struct Text {
    pub text: String,
    /// The byte order and UUID that its packets declare.
    pub packets: Option<(ByteOrder, [u8; 16])>,
}

pub fn read_text(path: &Path, notes: &mut Vec<Note>) -> Result<Text> {
    let input = Input::open(path).map_err(|error| Error::file(path, error))?;
    if input.size() > MAX_BYTES {
        return Err(Error::file(path, format_args!("the metadata is over the limit of {} MiB", MAX_BYTES >> 20)));
    }
    unwrap(path, &input.bytes(0, MAX_BYTES as usize).map_err(|error| Error::file(path, error))?, notes)
}

pub fn unwrap(path: &Path, bytes: &[u8], notes: &mut Vec<Note>) -> Result<Text> {
    let order_of = |magic: u32| {
        let orders = [ByteOrder::Little, ByteOrder::Big];
        orders.into_iter().find(|order| bytes.len() >= EARLY_HEADER && order.read::<4>(bytes, 0) == u64::from(magic))
    };
    let (content, order) = match (order_of(METADATA_MAGIC), order_of(PACKET_MAGIC)) {
        (Some(order), _) => (&unpack(path, bytes, order, notes)?[..], Some(order)),
        (_, Some(order)) => (&unpack_early(bytes)[..], Some(order)),
        _ => (bytes, None),
    };
    let text = encoding_rs::UTF_8.decode(content).0.into_owned();
    if encoding_rs::Encoding::for_bom(content).is_some() {
        notes.push(Note::quirk(path, "the metadata starts with a byte-order mark"));
    }
    Ok(Text { text, packets: order.and_then(|order| Some((order, *bytes[4..].first_chunk()?))) })
}

fn unpack(path: &Path, bytes: &[u8], order: ByteOrder, notes: &mut Vec<Note>) -> Result<Vec<u8>> {
    const HEADER: usize = 37;
    const CTF2_HEADER: usize = 44;
    let mut text = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let packet = &bytes[at..];
        let refuse = |cause: &str| Err(Error::new(format_args!("{}, byte {at}: {cause}", path.display())));
        if packet.iter().all(|&byte| byte == 0) {
            break;
        }
        if packet.len() < CTF2_HEADER && at > 0 {
            notes.push(Note::cut(path, at as u64, packet.len() as u64, "a metadata packet's header"));
            break;
        }
        if packet.len() < HEADER || order.read::<4>(packet, 0) != u64::from(METADATA_MAGIC) {
            return refuse("a metadata packet should start here");
        }
        if packet[32..35] != [0; 3] {
            return refuse("compressed, encrypted or checksummed metadata packets are not supported");
        }
        let header = match packet[35..37] {
            [1, 8] => HEADER,
            [2, 0] => CTF2_HEADER,
            _ => return refuse("the metadata packet's version is neither 1.8 nor 2.0"),
        };
        let content = order.read::<4>(packet, 24) as usize / 8;
        let total = order.read::<4>(packet, 28) as usize / 8;
        if content < header || content > total {
            return refuse("the metadata packet's sizes are impossible");
        }
        if packet[4..20] != bytes[4..20] {
            notes.push(Note::quirk(path, "the metadata packets have different UUIDs").at(at as u64));
        }
        if content > packet.len() {
            notes.push(Note::cut(path, at as u64, 0, "a metadata packet"));
        }
        text.extend_from_slice(packet.get(header..content.min(packet.len())).unwrap_or_default());
        at += total;
    }
    Ok(text)
}

fn unpack_early(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    let mut rest = bytes;
    while !rest.is_empty() {
        if rest.starts_with(&bytes[..4]) {
            rest = rest.get(EARLY_HEADER..).unwrap_or_default();
            continue;
        }
        let end = memchr::memchr(0, rest).unwrap_or(rest.len());
        if end > 0 {
            text.extend_from_slice(&rest[..end]);
            text.push(b'\n');
        }
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    text
}
