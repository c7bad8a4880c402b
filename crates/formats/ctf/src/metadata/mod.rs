//! From a `metadata` file to a trace class, whatever its dialect and wrapping.
//!
//! `model` is the trace class. `tsdl`, `ctf2` and `prop` each parse a language to it and print it again, so the layers
//! above need no dialect's syntax. This is the lowest layer: it knows nothing of how data streams are decoded.

pub mod ctf2;
mod json;
pub mod model;
pub mod prop;
#[cfg(test)]
pub mod tests;
pub mod tsdl;

use std::fmt::Display;
use std::path::Path;

use tracemill_core::text::line_and_column;
use tracemill_core::{ByteOrder, Error, Input, Note, Result};

use crate::compile::links::Linked;
use crate::metadata::model::{Dialect, Field, MAX_DEPTH, MAX_FIELDS, PACKET_MAGIC};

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

/// Why metadata was refused, and at which byte of its text.
pub struct Flaw {
    pub at: usize,
    pub cause: String,
}

pub type Parsed<T> = std::result::Result<T, Flaw>;

/// What a parser tolerated, and how much of its budget it has used.
#[derive(Default)]
pub struct Ledger {
    quirks: Vec<Flaw>,
    /// Where the text stops short, if what came before was kept.
    cut: Option<usize>,
    fields: usize,
}

/// Reads and parses a metadata file.
///
/// In proposal 1.6 the packets' magic number gives the byte order. Plain text has none, so `order_of_streams` is asked.
pub fn read(
    path: &Path,
    order_of_streams: impl FnOnce() -> Option<ByteOrder>,
    notes: &mut Vec<Note>,
) -> Result<Linked> {
    let text = read_text(path, notes)?;
    let linked = parse(path, &text, notes)?;
    let is_open = linked.class().dialect == Dialect::Early && text.packets.is_none();
    match is_open.then(order_of_streams).flatten() {
        Some(order) if order != linked.class().order => {
            parse(path, &Text { packets: Some((order, [0; 16])), ..text }, &mut Vec::new())
        }
        _ => Ok(linked),
    }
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
    // The tracer, which is built without the codecs, reads only the UTF-8 that it wrote itself.
    #[cfg(not(feature = "codecs"))]
    let text = String::from_utf8_lossy(content).into_owned();
    #[cfg(feature = "codecs")]
    let text = encoding_rs::UTF_8.decode(content).0.into_owned();
    #[cfg(feature = "codecs")]
    if encoding_rs::Encoding::for_bom(content).is_some() {
        notes.push(Note::quirk(path, "the metadata starts with a byte-order mark"));
    }
    Ok(Text { text, packets: order.and_then(|order| Some((order, *bytes[4..].first_chunk()?))) })
}

pub fn parse(path: &Path, source: &Text, notes: &mut Vec<Note>) -> Result<Linked> {
    let (text, mut ledger) = (&source.text[..], Ledger::default());
    let parsed = match text.trim_start().bytes().next() {
        None => Err(Flaw::new(0, "the metadata is empty")),
        Some(0x1E | b'{') => ctf2::parse(source, &mut ledger),
        Some(b'[') => prop::parse(text, &mut ledger),
        Some(_) => tsdl::parse(source, &mut ledger),
    };
    let class = parsed.and_then(Linked::new).map_err(|flaw| {
        let (line, column) = line_and_column(text, flaw.at);
        Error::line(path, line, column, flaw.cause)
    })?;
    for flaw in ledger.quirks {
        let (line, column) = line_and_column(text, flaw.at);
        notes.push(Note::quirk(path, format_args!("line {line}, column {column}: {}", flaw.cause)));
    }
    if let Some(at) = replaced_character(text, class.class().dialect) {
        let (line, column) = line_and_column(text, at);
        let reason = format!("line {line}, column {column}: a byte that is not UTF-8 is shown as U+FFFD");
        notes.push(Note::warning(path, reason).advise("Save the metadata as UTF-8."));
    }
    notes.extend(ledger.cut.map(|at| Note::cut(path, at as u64, (text.len() - at) as u64, "a declaration")));
    Ok(class)
}

impl Flaw {
    pub fn new(at: usize, cause: impl Display) -> Self {
        Self { at, cause: cause.to_string() }
    }
}

impl Ledger {
    const QUIRKS: usize = 100;

    pub fn quirk(&mut self, at: usize, cause: impl Display) {
        if self.quirks.len() < Self::QUIRKS {
            self.quirks.push(Flaw::new(at, cause));
        }
    }

    /// Accounts for `count` more field types, which reach down to `depth`.
    pub fn spend(&mut self, count: usize, depth: usize) -> std::result::Result<(), String> {
        self.fields += count;
        if depth > MAX_DEPTH {
            return Err(format!("types nest deeper than the limit of {MAX_DEPTH}"));
        }
        if self.fields > MAX_FIELDS {
            return Err(format!(
                "with its aliases expanded, the metadata is over the limit of {MAX_FIELDS} field types"
            ));
        }
        Ok(())
    }

    /// A copy of an aliased type, for use at `depth`.
    pub fn expand(&mut self, field: &Field, depth: usize) -> std::result::Result<Field, String> {
        let (size, own_depth) = field.size_and_depth();
        self.spend(size, depth + own_depth)?;
        Ok(field.clone())
    }
}

/// Where the first character that could not be decoded stands, outside of comments.
fn replaced_character(text: &str, dialect: Dialect) -> Option<usize> {
    let first = memchr::memmem::find(text.as_bytes(), "\u{FFFD}".as_bytes())?;
    match dialect {
        Dialect::Ctf1 | Dialect::Early => tsdl::string_with(text, char::REPLACEMENT_CHARACTER),
        Dialect::Ctf2 | Dialect::Prop => Some(first),
    }
}

fn unpack(path: &Path, bytes: &[u8], order: ByteOrder, notes: &mut Vec<Note>) -> Result<Vec<u8>> {
    const HEADER: usize = 37;
    const CTF2_HEADER: usize = 44;
    let (mut text, mut at) = (Vec::new(), 0);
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
        let (content, total) = (order.read::<4>(packet, 24) as usize / 8, order.read::<4>(packet, 28) as usize / 8);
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
    let (mut text, mut rest) = (Vec::new(), bytes);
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

fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    uuid::Uuid::try_parse(text).ok().filter(|_| text.len() == 36).map(uuid::Uuid::into_bytes)
}

pub fn uuid_text(bytes: [u8; 16]) -> String {
    uuid::Uuid::from_bytes(bytes).to_string()
}
