//! What the parser knows from the fragments so far.

use foldhash::{HashMap, HashSet};

use crate::metadata::json::{self, Checked, Object};
use crate::metadata::ledger::Ledger;
use crate::metadata::model::{Field, TraceClass};

pub struct Parser<'l> {
    pub ledger: &'l mut Ledger,
    /// Where the current fragment starts.
    pub at: usize,
    pub aliases: HashMap<String, Field>,
    pub class: TraceClass,
    pub has_trace: bool,
    pub is_draft: bool,
    pub event_ids: HashSet<(u64, u64)>,
}

impl Parser<'_> {
    pub fn quirk(&mut self, cause: impl std::fmt::Display) {
        self.ledger.quirk(self.at, cause);
    }

    pub fn draft(&mut self) {
        if !std::mem::replace(&mut self.is_draft, true) {
            self.quirk("the metadata follows a draft of CTF 2, not CTF2-SPEC-2.0");
        }
    }

    /// Checks the properties that any object may have, and that it has no others.
    pub fn close(&mut self, object: &Object<'_>) -> Checked<()> {
        object.get("attributes", json::map)?;
        if object.get("user-attributes", json::map)?.is_some() {
            self.draft();
        }
        for (namespace, names) in object.get("extensions", json::map)?.into_iter().flatten() {
            let name = names.as_object().and_then(|names| names.keys().next()).map_or("", String::as_str);
            if names.as_object().is_none_or(|names| !names.is_empty()) {
                return Err(format!(
                    "the extension `{name}` of `{namespace}` is needed to decode the trace, and is not supported"
                ));
            }
        }
        if let Some(key) = object.unknown() {
            self.quirk(format_args!("the property `{key:.60}` is unknown, and is ignored"));
        }
        Ok(())
    }
}
