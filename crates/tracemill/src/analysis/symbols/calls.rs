//! The names of the functions whose entries and exits give their addresses.

use std::ops::Range;

use foldhash::HashMap;
use tracemill_core::{Event, Locator, Nanos};

use super::mappings::Address;
use super::symbolizer::Symbolizer;
use crate::analysis::names::{NameId, Names};

/// Past this many, addresses are resolved anew.
const REMEMBERED_ADDRESSES: usize = 1 << 20;

/// For each address, its name if it has one, and the times at which that holds.
#[derive(Default)]
pub struct CallNamer(HashMap<Address, (Option<NameId>, Range<Nanos>)>);

impl CallNamer {
    pub fn name(
        &mut self,
        field: &Locator,
        event: Event<'_>,
        symbolizer: &Symbolizer,
        names: &mut Names,
    ) -> Option<NameId> {
        let address =
            Address { source: event.batch().source_id, pid: Address::pid_of(event), value: field.slot(event) };
        if let Some((name, _)) = self.0.get(&address).filter(|(_, times)| times.contains(&event.time())) {
            return *name;
        }
        let resolved = symbolizer.resolve(address, event.time(), false);
        let name = resolved.function.map(|function| names.function(&function));
        if self.0.len() == REMEMBERED_ADDRESSES {
            self.0.clear();
        }
        self.0.insert(address, (name, resolved.times));
        name
    }
}
