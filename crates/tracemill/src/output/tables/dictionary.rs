//! Distinct texts, each with a small number as its code.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Codes count from zero, in the order in which the texts came.
#[derive(Default)]
pub struct Dictionary {
    texts: Vec<Box<[u8]>>,
    codes: HashTable<usize>,
    hasher: RandomState,
    /// The texts' lengths together.
    pub bytes: usize,
}

impl Dictionary {
    #[inline]
    pub fn code(&mut self, text: &[u8]) -> usize {
        let hash = self.hasher.hash_one(text);
        if let Some(&code) = self.codes.find(hash, |&code| *self.texts[code] == *text) {
            return code;
        }
        let code = self.texts.len();
        self.texts.push(text.into());
        self.bytes += text.len();
        self.codes.insert_unique(hash, code, |&code| self.hasher.hash_one(&*self.texts[code]));
        code
    }

    /// By code.
    pub fn texts(&self) -> &[Box<[u8]>] {
        &self.texts
    }

    pub fn clear(&mut self) {
        self.texts.clear();
        self.codes.clear();
        self.bytes = 0;
    }
}
