//! A number for each task that there has been, in about as many bits as the numbers differ by.
//!
//! A task of nOS-V may run again at any time, and no id may be used twice, so none can be forgotten.
//! Runtimes number tasks in order and mostly use the latest,
//! so pages of neighbours are kept, and the older ones compressed.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

const PAGE: usize = 1024;
/// So many pages are open at most, and so many more for each space.
const OPEN_PAGES: usize = 256;
const OPEN_PAGES_OF_SPACE: usize = 4;

/// A space, and a page within it.
type Key = (usize, u64);

/// Every number is 0 at first.
#[derive(Default, Serialize, Deserialize)]
pub struct Register {
    open: HashMap<Key, Vec<u32>>,
    /// Oldest first.
    opened: VecDeque<Key>,
    spaces: HashSet<usize>,
    packed: HashMap<Key, Box<[u8]>>,
}

impl Register {
    #[inline]
    pub fn entry(&mut self, space: usize, id: u64) -> &mut u32 {
        let key = (space, id / PAGE as u64);
        if !self.open.contains_key(&key) {
            self.open_page(key);
        }
        &mut self.open.entry(key).or_default()[id as usize % PAGE]
    }

    #[cold]
    fn open_page(&mut self, key: Key) {
        self.spaces.insert(key.0);
        if self.opened.len() >= OPEN_PAGES + OPEN_PAGES_OF_SPACE * self.spaces.len()
            && let Some(oldest) = self.opened.pop_front()
            && let Some(page) = self.open.remove(&oldest)
        {
            // Variable-length integers are mostly one byte each, which leaves zstd no zeros to trip over.
            let bytes = postcard::to_stdvec(&page).expect("numbers can be encoded");
            self.packed.insert(oldest, zstd::bulk::compress(&bytes, 1).expect("bytes can be compressed").into());
        }
        let unpack = |packed: Box<[u8]>| postcard::from_bytes(&zstd::bulk::decompress(&packed, 8 * PAGE).ok()?).ok();
        self.open.insert(key, self.packed.remove(&key).and_then(unpack).unwrap_or_else(|| vec![0; PAGE]));
        self.opened.push_back(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_tasks_of_four_types_come_back_and_take_under_half_a_byte_each() {
        let number = |id: u64| 8 * (1 + fastrand::Rng::with_seed(id).u32(..4));
        let mut register = Register::default();
        for id in 0..1_000_000 {
            *register.entry(1, id) = number(id);
        }
        let bytes: usize = register.packed.values().map(|page| page.len()).sum();
        assert!(register.open.len() == OPEN_PAGES + OPEN_PAGES_OF_SPACE && bytes < register.packed.len() * PAGE / 2);
        assert!((0..1_000_000).step_by(997).all(|id| *register.entry(1, id) == number(id)));
        assert_eq!(*register.entry(0, 5), 0);
    }

    #[test]
    fn a_thousand_processes_each_keep_their_page_open() {
        let mut register = Register::default();
        for space in 0..1000 {
            *register.entry(space, 1) = 1;
        }
        assert!(register.packed.is_empty());
    }
}
