//! The account that a parser keeps beside the trace class.

use std::fmt::Display;

use super::flaw::Flaw;
use super::model::{Field, MAX_DEPTH, MAX_FIELDS};

/// What a parser tolerated, and how much of its budget it has used.
#[derive(Default)]
pub struct Ledger {
    pub(super) quirks: Vec<Flaw>,
    /// Where the text stops short, if what came before was kept.
    pub(super) cut: Option<usize>,
    pub(super) fields: usize,
}

impl Ledger {
    const QUIRKS: usize = 100;

    pub fn quirk(&mut self, at: usize, cause: impl Display) {
        if self.quirks.len() < Self::QUIRKS {
            self.quirks.push(Flaw::new(at, cause));
        }
    }

    /// Accounts for `count` more field types, which reach down to `depth`.
    pub fn spend(&mut self, count: usize, depth: usize) -> std::result::Result<(), String> {
        self.fields += count;
        if depth > MAX_DEPTH {
            return Err(format!("types nest deeper than the limit of {MAX_DEPTH}"));
        }
        if self.fields > MAX_FIELDS {
            return Err(format!(
                "with its aliases expanded, the metadata is over the limit of {MAX_FIELDS} field types"
            ));
        }
        Ok(())
    }

    /// A copy of an aliased type, for use at `depth`.
    pub fn expand(&mut self, field: &Field, depth: usize) -> std::result::Result<Field, String> {
        let (size, own_depth) = field.size_and_depth();
        self.spend(size, depth + own_depth)?;
        Ok(field.clone())
    }
}
