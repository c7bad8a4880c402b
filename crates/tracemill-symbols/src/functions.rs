//! Functions by their addresses.

use std::ops::Range;

use crate::symbols::Symbols;

/// A function as a symbol table lists it.
pub struct Listed {
    pub address: u64,
    /// Zero if it is not known.
    pub size: u64,
    pub symbol: String,
    pub is_global: bool,
}

#[derive(Default)]
pub struct Functions {
    /// By their starts, which differ.
    extents: Vec<Range<u64>>,
    /// In the same order.
    pub symbols: Symbols,
}

impl Functions {
    /// A function with no size reaches to the next one, but no further than `unsized_reach`.
    pub fn new(mut listed: Vec<Listed>, unsized_reach: u64) -> Self {
        // Of aliases, the public one is that which its callers use.
        listed.sort_by_key(|function| {
            let underscores = function.symbol.bytes().take_while(|&letter| letter == b'_').count();
            (function.address, function.size == 0, !function.is_global, underscores)
        });
        listed.dedup_by_key(|function| function.address);
        let extent = |function: &Listed| {
            let size = if function.size > 0 { function.size } else { unsized_reach };
            function.address..function.address.saturating_add(size)
        };
        let extents = listed.iter().map(extent).collect();
        Self { extents, symbols: Symbols::new(listed.into_iter().map(|function| function.symbol).collect()) }
    }

    /// The index and start of the function that has this address.
    pub fn at(&self, address: u64) -> Option<(usize, u64)> {
        let index = self.extents.partition_point(|extent| extent.start <= address).checked_sub(1)?;
        let extent = &self.extents[index];
        extent.contains(&address).then_some((index, extent.start))
    }
}
