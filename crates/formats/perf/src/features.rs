//! The optional parts of a recording's description. A file has them after its records, and a pipe as records.

use std::io;

use tracemill_tracefs::{Cursor, Preamble, TracingData, invalid, until_nul};

use crate::description::Description;
use crate::record::{HAS_SIZE, Header};

pub const TRACING_DATA: u64 = 1;
const BUILD_IDS: u64 = 2;
pub const HOST: u64 = 3;
const RELEASE: u64 = 4;
const VERSION: u64 = 5;
const MACHINE: u64 = 6;
const EVENTS: u64 = 12;
const FOLDER: u64 = 24;
const CLOCK_DATA: u64 = 29;
pub const READ: [u64; 9] = [TRACING_DATA, BUILD_IDS, HOST, RELEASE, VERSION, MACHINE, EVENTS, FOLDER, CLOCK_DATA];

const MAX_TEXT: u64 = 1 << 16;
/// In the record of a build id.
const BUILD_ID_AT: usize = 12;
const BUILD_ID_BYTES: usize = 20;
const PATH_AT: usize = 36;

pub fn take_feature(description: &mut Description, id: u64, bytes: &[u8]) -> io::Result<()> {
    let cursor = &mut Cursor::new(bytes, description.order);
    match id {
        TRACING_DATA => {
            let mut tracing = TracingData::new(&Preamble::read(cursor)?);
            let read = tracing.read_all(cursor);
            description.tracing = Some(tracing);
            read?;
        }
        BUILD_IDS => {
            let mut rest = bytes;
            while let Some(header) = Header::read(rest, description.order) {
                let record = rest.split_off(..header.size).filter(|record| record.len() >= PATH_AT);
                take_build_id(description, header, record.ok_or_else(|| invalid("a build id has a wrong size"))?);
            }
        }
        HOST..=MACHINE => {
            let name = ["host", "release", "version", "machine"][(id - HOST) as usize];
            description.machine.retain(|(known, _)| *known != name);
            description.machine.push((name, text(cursor)?));
        }
        EVENTS => take_names(description, cursor)?,
        FOLDER => description.is_in_folder = true,
        CLOCK_DATA => {
            cursor.number::<8>()?;
            let unix = cursor.number::<8>()?;
            description.unix_zero = Some(i128::from(cursor.number::<8>()?) - i128::from(unix));
        }
        _ => {}
    }
    Ok(())
}

pub fn take_build_id(description: &mut Description, header: Header, record: &[u8]) {
    let Some(path) = record.get(PATH_AT..).map(until_nul) else { return };
    let id = &record[BUILD_ID_AT..][..BUILD_ID_BYTES];
    let size =
        if header.has_flag(HAS_SIZE) { usize::from(record[BUILD_ID_AT + BUILD_ID_BYTES]) } else { BUILD_ID_BYTES };
    description.build_ids.insert(path.into(), id[..size.min(BUILD_ID_BYTES)].into());
}

/// Each attribute again, in the same order, with its name.
fn take_names(description: &mut Description, cursor: &mut Cursor<&[u8]>) -> io::Result<()> {
    let count = cursor.number::<4>()?;
    let attribute_bytes = cursor.number::<4>()?;
    for attribute in description.attributes.iter_mut().take(count as usize) {
        cursor.bytes(attribute_bytes)?;
        let ids = cursor.number::<4>()?;
        attribute.name = Some(text(cursor)?).filter(|name| !name.is_empty());
        cursor.bytes(8 * ids)?;
    }
    Ok(())
}

fn text(cursor: &mut Cursor<&[u8]>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(until_nul(&cursor.block::<4>(MAX_TEXT)?)).into())
}
