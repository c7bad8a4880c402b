//! Text that is kept to be written again.

use super::out::Literal;

/// The texts of the keys met lately. A key pushes out any other with the same hash.
pub struct Memo<K>(Vec<Option<(K, Literal)>>);

impl<K> Default for Memo<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq> Memo<K> {
    const SIZE: usize = 64;

    #[inline(always)]
    pub fn get(&self, hash: u64, key: K) -> Option<&Literal> {
        self.0.get(hash as usize % Self::SIZE)?.as_ref().filter(|entry| entry.0 == key).map(|entry| &entry.1)
    }

    pub fn insert(&mut self, hash: u64, key: K, text: &[u8]) {
        let index = hash as usize % Self::SIZE;
        self.0.resize_with(self.0.len().max(index + 1), || None);
        self.0[index] = Some((key, Literal::new(text)));
    }
}
