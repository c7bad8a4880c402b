//! What the parser knows from the fragments so far.

use foldhash::{HashMap, HashSet};

use crate::metadata::ledger::Ledger;
use crate::metadata::model::{Field, TraceClass};

pub struct Parser<'l> {
    pub ledger: &'l mut Ledger,
    /// Where the current fragment starts.
    pub at: usize,
    pub aliases: HashMap<String, Field>,
    pub class: TraceClass,
    pub has_trace: bool,
    pub has_default_order: bool,
    pub uses_default_order: bool,
    /// The roots in scope that were no structure, and so were put in one.
    pub wrapped: [bool; 6],
    pub event_ids: HashSet<(u64, u64)>,
}

impl Parser<'_> {
    pub fn quirk(&mut self, cause: impl std::fmt::Display) {
        self.ledger.quirk(self.at, cause);
    }
}
