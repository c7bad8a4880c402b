//! The names of functions in tables for people: short, unless two would then be the same.

use foldhash::HashMap;
use tracemill_symbols::short_name;

use crate::analysis::kind::SpanKind;

#[derive(Default)]
pub struct ShortNames {
    /// By short name, the one whole name that has it. `None` if several do.
    owners: HashMap<String, Option<String>>,
}

impl ShortNames {
    /// For a name that the table will have.
    pub fn add(&mut self, kind: SpanKind, name: &str) {
        if is_function(kind) {
            let owner = self.owners.entry(short_name(name)).or_insert_with(|| Some(name.into()));
            owner.take_if(|owner| owner != name);
        }
    }

    pub fn of(&self, kind: SpanKind, name: &str) -> String {
        let short = is_function(kind).then(|| short_name(name));
        short.filter(|short| self.owners.get(short).is_some_and(Option::is_some)).unwrap_or_else(|| name.into())
    }
}

pub fn is_function(kind: SpanKind) -> bool {
    matches!(kind, SpanKind::Call | SpanKind::Callback)
}
