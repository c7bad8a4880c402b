//! What has been made of addresses, so that each is resolved once.

use std::ops::Range;

use foldhash::HashMap;
use tracemill_core::Nanos;

use super::mappings::Address;

/// Past this many, addresses are resolved anew.
const MAX_ADDRESSES: usize = 1 << 20;

/// For each address, its last answer and the times at which that holds.
#[derive(Default)]
pub struct Remembered<T>(HashMap<Address, (T, Range<Nanos>)>);

impl<T> Remembered<T> {
    #[inline]
    pub fn get(&self, address: Address, time: Nanos) -> Option<&T> {
        self.0.get(&address).filter(|(_, times)| times.contains(&time)).map(|(answer, _)| answer)
    }

    pub fn insert(&mut self, address: Address, answer: T, times: Range<Nanos>) {
        if self.0.len() == MAX_ADDRESSES {
            self.0.clear();
        }
        self.0.insert(address, (answer, times));
    }
}
