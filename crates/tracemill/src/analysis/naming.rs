//! The names that depend on an event's values, or on what earlier events defined.

use std::hash::BuildHasher;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, Locator, SourceId, Type, Value};

use crate::analysis::meaning::{Naming, Table};
use crate::analysis::names::{NameId, Names};

/// A definition is forgotten once so many others have been made or used since it was.
const RECENT_DEFINITIONS: usize = 1 << 22;
/// Past this many, the names of numbers are made anew.
const REMEMBERED_NUMBERS: usize = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Namer {
    recent: HashMap<Definition, NameId>,
    older: HashMap<Definition, NameId>,
    /// Spares formatting.
    #[serde(skip)]
    numbered: HashMap<Numbered, NameId>,
}

/// A key of a table, in the process that recorded it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Definition {
    table: NameId,
    source: SourceId,
    /// A hash of the host's name, in a source that has several.
    host: u64,
    pid: Option<u64>,
    key: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct Numbered {
    prefix: NameId,
    source: SourceId,
    numbers: [u64; 2],
}

impl Namer {
    pub fn name(&mut self, naming: &Naming, event: Event<'_>, names: &mut Names) -> NameId {
        match naming {
            Naming::Fixed(name) => *name,
            Naming::Innermost(kind) => names.id(*kind, event.name()),
            Naming::Field { prefix, field } | Naming::Function { prefix, field } => {
                self.after(*prefix, "", field, event, names)
            }
            Naming::Lookup { table, key, otherwise } => {
                self.look_up(Definition::new(*table, key, event)).unwrap_or_else(|| match otherwise {
                    Some(naming) => self.name(naming, event, names),
                    None => self.after(table.name, " ", key, event, names),
                })
            }
            Naming::Labelled { prefix, number, label } => {
                let number = number.slot(event);
                let label = if let Value::Text(text) = label.value(event) { text } else { &[] };
                let spell = || {
                    let text = format!("{}{number} ({})", names.text(*prefix), String::from_utf8_lossy(label));
                    names.id(names.kind(*prefix), &text)
                };
                self.numbered(*prefix, [number, hash(label)], event, spell)
            }
            Naming::Computed { id, fields, text } => {
                let numbers = [fields[0].slot(event), fields[1].slot(event)];
                self.numbered(*id, numbers, event, || names.id(names.kind(*id), &text(numbers.map(|slot| slot as i64))))
            }
        }
    }

    pub fn define(&mut self, table: Table, key: &Locator, name: NameId, event: Event<'_>) {
        self.remember(Definition::new(table, key, event), name);
    }

    fn look_up(&mut self, definition: Definition) -> Option<NameId> {
        if let Some(&name) = self.recent.get(&definition) {
            return Some(name);
        }
        let name = self.older.remove(&definition)?;
        self.remember(definition, name);
        Some(name)
    }

    fn remember(&mut self, definition: Definition, name: NameId) {
        if self.recent.len() == RECENT_DEFINITIONS {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(definition, name);
    }

    /// The prefix, the space, and then the field's value.
    fn after(&mut self, prefix: NameId, space: &str, field: &Locator, event: Event<'_>, names: &mut Names) -> NameId {
        let kind = names.kind(prefix);
        let mut spell = || match (&field.ty, field.value(event)) {
            (_, Value::Text(text)) if names.text(prefix).is_empty() => names.id(kind, &String::from_utf8_lossy(text)),
            (Type::Int(int), _) if int.base == 16 => {
                names.id(kind, &format!("{}{space}{:#x}", names.text(prefix), field.slot(event)))
            }
            (_, value) => names.id(kind, &format!("{}{space}{value}", names.text(prefix))),
        };
        if field.is_integer() { self.numbered(prefix, [field.slot(event), 0], event, spell) } else { spell() }
    }

    fn numbered(
        &mut self,
        prefix: NameId,
        numbers: [u64; 2],
        event: Event<'_>,
        spell: impl FnOnce() -> NameId,
    ) -> NameId {
        if self.numbered.len() == REMEMBERED_NUMBERS {
            self.numbered.clear();
        }
        *self.numbered.entry(Numbered { prefix, source: event.batch().source_id, numbers }).or_insert_with(spell)
    }
}

impl Definition {
    fn new(table: Table, key: &Locator, event: Event<'_>) -> Self {
        let host = event.class().layout.keys.host.as_ref().map(|host| host.slots(event).text(true));
        let pid = event.pid().filter(|_| table.is_of_process);
        Self {
            table: table.name,
            source: event.batch().source_id,
            host: host.map_or(0, hash),
            pid,
            key: key.slot(event),
        }
    }
}

fn hash(text: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(text)
}
