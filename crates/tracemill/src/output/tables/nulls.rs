//! Which values of a column are null.

use std::ops::Range;

/// Stretches of nulls, in order. No two touch, and none is empty.
#[derive(Default)]
pub struct Nulls(Vec<Range<usize>>);

impl Nulls {
    /// Adds a stretch that lies after all others.
    #[inline(always)]
    pub fn add(&mut self, rows: Range<usize>) {
        match self.0.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ => self.0.push(rows),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The parts of the stretches that lie within `rows`.
    #[inline]
    pub fn within(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> + Clone {
        let first = self.0.partition_point(|nulls| nulls.end <= rows.start);
        let overlapping = self.0[first..].iter().take_while(move |nulls| nulls.start < rows.end);
        overlapping.map(move |nulls| nulls.start.max(rows.start)..nulls.end.min(rows.end))
    }

    /// The stretches between the nulls, in a column of `len` values. The first and the last may be empty.
    pub fn between(&self, len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        let starts = [0].into_iter().chain(self.0.iter().map(|nulls| nulls.end));
        let ends = self.0.iter().map(|nulls| nulls.start).chain([len]);
        starts.zip(ends).map(|(start, end)| start..end)
    }
}
