//! The names of the functions whose entries and exits give their addresses.

use tracemill_core::{Event, Locator};

use super::mappings::Address;
use super::remembered::Remembered;
use super::symbolizer::Symbolizer;
use crate::analysis::names::{NameId, Names};

/// For each address, its name if it has one.
#[derive(Default)]
pub struct CallNamer(Remembered<Option<NameId>>);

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
        if let Some(name) = self.0.get(address, event.time()) {
            return *name;
        }
        let resolved = symbolizer.resolve(address, event.time(), false);
        let name = resolved.function.map(|function| names.function(&function));
        self.0.insert(address, name, resolved.times);
        name
    }
}
