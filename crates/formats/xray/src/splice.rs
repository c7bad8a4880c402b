//! Finds where an FDR buffer whose size is wrong lost or gained bytes. Its records often decode all the same.
//!
//! - The high bytes of ids and deltas are zeros. Read a few bytes off its edge, a record mostly starts with one of
//!   those: it is an entry of a function whose id is a multiple of 16, and so is every record after it.
//! - If whole records were lost, all later times lack their deltas. That shows when an exit is not that of the function
//!   which was entered last.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use tracemill_core::{Input, Window};

use crate::header::{Header, action};
use crate::record::{self, Item, Stop};
use crate::thread::Stretch;

/// This many records in a row that look shifted are taken to be, and as many items before them are given up too.
const SHIFTED_RUN: usize = 3;
const USUAL_ITEM_BYTES: usize = 4 << 10;

/// A function that was entered and has not returned.
struct Call {
    id: u32,
    offset: u64,
}

/// The offset from which on the stretch's records cannot be trusted, if there is a sign of one. `is_short` says that
/// the buffer has fewer bytes than it should.
pub fn find(input: &Arc<Input>, header: Header, stretch: Stretch, is_short: bool) -> io::Result<Option<u64>> {
    let mut window = Window::new(input.clone(), 64 << 10);
    let mut calls: Vec<Call> = Vec::new();
    // A function that has returned is a true one, whatever its id.
    let mut returned = HashSet::default();
    // The length of the last run of records that look shifted, and the starts of the last items before it.
    let mut run = 0;
    let mut starts = VecDeque::from([stretch.start]);
    let mut offset = stretch.start;
    let mut wanted = USUAL_ITEM_BYTES;
    while offset < stretch.end {
        let left = stretch.end - offset;
        let bytes = window.at(offset, wanted)?;
        let (item, size) = match record::parse(header, &bytes[..left.min(bytes.len() as u64) as usize]) {
            Ok(parsed) => parsed,
            Err(Stop::Short(size)) if size > wanted && size as u64 <= left => {
                wanted = size.max(2 * wanted);
                continue;
            }
            Err(_) => break,
        };
        let mut looks_shifted = false;
        match item {
            Item::Function(function, _) if function.is_exit() => {
                returned.insert(function.id);
                if let Some(call) = calls.pop().filter(|call| is_short && call.id != function.id) {
                    return Ok(Some(call.offset));
                }
            }
            Item::Function(function, _) => {
                calls.push(Call { id: function.id, offset });
                looks_shifted =
                    function.action == action::ENTRY && function.id % 16 == 0 && !returned.contains(&function.id);
            }
            _ => {}
        }
        if looks_shifted {
            run += 1;
        } else {
            run = 0;
            starts.push_back(offset);
            if starts.len() > SHIFTED_RUN {
                starts.pop_front();
            }
        }
        offset += size as u64;
        wanted = USUAL_ITEM_BYTES;
    }
    Ok(starts.front().copied().filter(|_| run >= SHIFTED_RUN))
}
