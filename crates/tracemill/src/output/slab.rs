//! What an output keeps for each open span, under the span's token.

/// The token of a span for which nothing is kept.
pub const NOTHING: u32 = u32::MAX;

/// Items keep their memory when they are given back.
pub struct Slab<T> {
    items: Vec<T>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { items: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    /// How many items are taken.
    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    /// A token, and its item: one that was given back, or a new one.
    pub fn take(&mut self, make: impl FnOnce() -> T) -> (u32, &mut T) {
        let token = self.free.pop().unwrap_or_else(|| {
            self.items.push(make());
            self.items.len() as u32 - 1
        });
        (token, &mut self.items[token as usize])
    }

    pub fn get(&self, token: u32) -> Option<&T> {
        self.items.get(token as usize)
    }

    pub fn get_mut(&mut self, token: u32) -> Option<&mut T> {
        self.items.get_mut(token as usize)
    }

    /// Gives an item back, and shows it a last time.
    pub fn give_back(&mut self, token: u32) -> Option<&T> {
        let item = self.items.get(token as usize)?;
        self.free.push(token);
        Some(item)
    }
}
