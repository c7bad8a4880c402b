//! Numbers for millions of short texts, at about 25 bytes each beyond the text.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Numbers each pair of a tag and a text, from zero and in the order in which they are added.
#[derive(Clone, Default)]
pub struct Interner {
    /// All texts, one after the other.
    texts: String,
    entries: Vec<Entry>,
    numbers: HashTable<u32>,
    hasher: RandomState,
}

#[derive(Clone)]
struct Entry {
    tag: u32,
    /// Where its text ends, and the next one's starts.
    end: usize,
}

impl Interner {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.texts.len()
    }

    pub fn find(&self, tag: u32, text: &str) -> Option<u32> {
        let is_it = |&number: &u32| self.tag(number) == tag && self.text(number) == text;
        self.numbers.find(self.hasher.hash_one((tag, text)), is_it).copied()
    }

    pub fn intern(&mut self, tag: u32, text: &str) -> u32 {
        self.find(tag, text).unwrap_or_else(|| self.add(tag, text))
    }

    /// For a pair that it does not have.
    pub fn add(&mut self, tag: u32, text: &str) -> u32 {
        let number = self.entries.len() as u32;
        self.texts.push_str(text);
        self.entries.push(Entry { tag, end: self.texts.len() });
        let mut numbers = std::mem::take(&mut self.numbers);
        let hash = |&number: &u32| self.hasher.hash_one((self.tag(number), self.text(number)));
        numbers.insert_unique(hash(&number), number, hash);
        self.numbers = numbers;
        number
    }

    #[inline]
    pub fn tag(&self, number: u32) -> u32 {
        self.entries[number as usize].tag
    }

    pub fn text(&self, number: u32) -> &str {
        let start = number.checked_sub(1).map_or(0, |before| self.entries[before as usize].end);
        &self.texts[start..self.entries[number as usize].end]
    }
}

impl Serialize for Interner {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.len() as u32).map(|number| (self.tag(number), self.text(number))))
    }
}

impl<'de> Deserialize<'de> for Interner {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut interner = Self::default();
        for (tag, text) in Vec::<(u32, &str)>::deserialize(deserializer)? {
            interner.add(tag, text);
        }
        Ok(interner)
    }
}
