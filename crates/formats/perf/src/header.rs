//! The head of a file, which says where its attributes, its records and its features are. A pipe's has only its size.

use std::io;
use std::ops::Range;

use tracemill_core::text::grouped;
use tracemill_core::{ByteOrder, Input, Note};
use tracemill_tracefs::{Cursor, invalid};

use crate::description::Description;
use crate::features::{self, take_feature};

const PIPE_HEAD: u64 = 16;
const FILE_HEAD: usize = 104;
/// An offset and a size.
const SECTION: usize = 16;
const LEAST_ATTRIBUTE: u64 = 64;
/// The most bytes of the attributes, of all their ids, and of a feature.
pub const MAX_PART_BYTES: u64 = 256 << 20;

pub struct Head {
    pub description: Description,
    /// It may reach past the end of a file that is cut.
    pub records: Range<u64>,
    pub is_of_pipe: bool,
    /// Whether some features could not be read.
    pub lacks_features: bool,
}

pub fn byte_order(head: &[u8]) -> Option<ByteOrder> {
    match head.first_chunk()? {
        b"PERFILE2" => Some(ByteOrder::Little),
        b"2ELIFREP" => Some(ByteOrder::Big),
        _ => None,
    }
}

pub fn read(input: &Input, notes: &mut Vec<Note>) -> io::Result<Head> {
    let head = input.bytes(0, FILE_HEAD)?;
    let order = byte_order(&head).ok_or_else(|| invalid("the file has changed"))?;
    let mut description = Description::new(order);
    let cursor = &mut Cursor::new(&head[8..], order);
    if cursor.number::<8>()? == PIPE_HEAD {
        return Ok(Head { description, records: PIPE_HEAD..input.size(), is_of_pipe: true, lacks_features: false });
    }
    let entry_bytes = cursor.number::<8>()?;
    let attributes = section(cursor)?;
    let mut records = section(cursor)?;
    section(cursor)?;
    read_attributes(input, &mut description, attributes, entry_bytes)?;

    let bitmap = feature_bitmap(cursor)?;
    let features = read_features(input, &mut description, bitmap, records.end);
    let lacks_features = features.is_err() || bitmap == 0;
    let advice = "Its whole events are read, but tracepoints have no names and fields, which perf writes last.";
    // Until perf ends, the size of the records is zero.
    if records.is_empty() && records.start <= input.size() && lacks_features {
        records.end = input.size();
        notes.push(Note::damage(input.path(), input.size(), 0, "perf did not finish this file").advise(advice));
    } else if records.end > input.size() {
        notes.push(Note::damage(input.path(), input.size(), 0, "the file ends before its records do").advise(advice));
    } else if let Err(error) = features {
        let reason = format!("a part of the description after the records cannot be read: {error}");
        notes.push(
            Note::damage(input.path(), records.end, 0, reason).advise("Copy the file again if the original is whole."),
        );
    }
    Ok(Head { description, records, is_of_pipe: false, lacks_features })
}

/// Each entry is an attribute, and the section of its ids.
fn read_attributes(
    input: &Input,
    description: &mut Description,
    place: Range<u64>,
    entry_bytes: u64,
) -> io::Result<()> {
    if !(LEAST_ATTRIBUTE + SECTION as u64..=4096).contains(&entry_bytes) {
        return Err(invalid(format_args!("an attribute cannot have {} bytes", grouped(entry_bytes))));
    }
    let mut room = MAX_PART_BYTES.min(input.size());
    for entry in load(input, place)?.chunks_exact(entry_bytes as usize) {
        let (attribute, ids) = entry.split_at(entry.len() - SECTION);
        let ids = load(input, section(&mut Cursor::new(ids, description.order))?)?;
        room = room.checked_sub(ids.len() as u64).ok_or_else(|| invalid("it has too many ids"))?;
        description.add_attribute(attribute, &ids)?;
    }
    if description.attributes.is_empty() { Err(invalid("it describes no event")) } else { Ok(()) }
}

/// Says which of the first 64 features there are.
fn feature_bitmap(cursor: &mut Cursor<&[u8]>) -> io::Result<u64> {
    let bitmap = cursor.number::<8>()?;
    // Its words are a machine's `long`s, and every recording names its host.
    let has_short_words = cursor.order == ByteOrder::Big && bitmap >> features::HOST & 1 == 0;
    Ok(if has_short_words { bitmap.rotate_left(32) } else { bitmap })
}

/// Their sections are listed at `list`. All that can be read are, and the first failure is given.
fn read_features(input: &Input, description: &mut Description, bitmap: u64, list: u64) -> io::Result<()> {
    let mut result = Ok(());
    for id in (0..64).filter(|id| bitmap >> id & 1 == 1) {
        let entry = list.saturating_add(SECTION as u64 * u64::from((bitmap & ((1 << id) - 1)).count_ones()));
        let mut read = || {
            let place = section(&mut Cursor::new(&input.bytes(entry, SECTION)?[..], description.order))?;
            match features::READ.contains(&id) {
                _ if place.is_empty() && id != features::HOST => Ok(()),
                _ if place.start < entry || place.end > input.size() => Err(invalid("it is not within the file")),
                true => take_feature(description, id, &load(input, place)?),
                false => Ok(()),
            }
        };
        result = result.and(read());
    }
    result
}

fn section(cursor: &mut Cursor<&[u8]>) -> io::Result<Range<u64>> {
    let start = cursor.number::<8>()?;
    Ok(start..start.saturating_add(cursor.number::<8>()?))
}

fn load(input: &Input, place: Range<u64>) -> io::Result<Vec<u8>> {
    match place.end - place.start {
        0 => Ok(Vec::new()),
        _ if place.end > input.size() => Err(invalid("it reaches past the end of the file")),
        size @ ..=MAX_PART_BYTES => input.bytes(place.start, size as usize),
        _ => Err(invalid(format_args!("it has over {} bytes", grouped(MAX_PART_BYTES)))),
    }
}
