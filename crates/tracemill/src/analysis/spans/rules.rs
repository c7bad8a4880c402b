//! A class's part in spans, compiled; and the names that spans get.

use foldhash::HashMap;
use tracemill_core::{Event, EventClass, Kind, Lane, Locator, Pairing, SpanName, Type, Value};

use super::conventions::Conventions;

pub type NameId = u32;

#[derive(Default)]
pub struct Names {
    texts: Vec<String>,
    ids: HashMap<String, NameId>,
    /// By prefix and number, to spare formatting.
    numbered: HashMap<(usize, u64), NameId>,
    /// By table, process and key.
    defined: HashMap<(&'static str, u32, u64), NameId>,
}

pub struct Rule {
    /// The usual case: half a call with a fixed name, and whether it is the first half.
    pub call: Option<(NameId, bool)>,
    pub actions: Vec<Action>,
    /// The event's own name.
    pub name: NameId,
    /// Where the event has the thread's id, its name, and the process's id.
    pub tid: Option<Locator>,
    pub label: Option<Locator>,
    pub pid: Option<Locator>,
    /// For `sched_switch`: the threads that leave and get the CPU, each with its name.
    pub switch: Option<[Locator; 4]>,
}

pub enum Action {
    Open(Place, Naming),
    /// With no name, closes the innermost span. With the flag, spans within it that are still open never end.
    Close(Place, Option<Naming>, bool),
    Switch(Place, Option<Naming>),
    Define(&'static str, Locator, Naming),
    /// A whole span, and its duration.
    Whole(Locator),
}

pub enum Place {
    Thread,
    Aside(&'static str, Option<Locator>),
    Cpu(&'static str),
    /// Paired by this field's value, whatever the thread.
    Keyed(Locator),
}

pub enum Naming {
    Fixed(NameId),
    Field(&'static str, Locator),
    Lookup(&'static str, Locator),
}

impl Names {
    pub fn id(&mut self, text: &str) -> NameId {
        self.ids.get(text).copied().unwrap_or_else(|| {
            self.texts.push(text.into());
            *self.ids.entry(text.into()).or_insert(self.texts.len() as NameId - 1)
        })
    }

    pub fn text(&self, id: NameId) -> &str {
        &self.texts[id as usize]
    }

    /// In the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(String::as_str)
    }

    #[inline]
    pub fn of(&mut self, naming: &Naming, event: Event<'_>, process: u32) -> NameId {
        match naming {
            Naming::Fixed(id) => *id,
            Naming::Field(prefix, field) => self.of_field(prefix, "", field, event),
            Naming::Lookup(table, key) => {
                let defined = self.defined.get(&(*table, process, key.slot(event))).copied();
                defined.unwrap_or_else(|| self.of_field(table, " ", key, event))
            }
        }
    }

    pub fn define(&mut self, table: &'static str, process: u32, key: u64, name: NameId) {
        self.defined.insert((table, process, key), name);
    }

    fn of_field(&mut self, prefix: &'static str, space: &str, field: &Locator, event: Event<'_>) -> NameId {
        let Type::Int(int) = &field.ty else {
            return match field.value(event) {
                Value::Text(text) if prefix.is_empty() => self.id(&String::from_utf8_lossy(text)),
                value => self.id(&format!("{prefix}{space}{value}")),
            };
        };
        let key = (prefix.as_ptr().addr(), field.slot(event));
        self.numbered.get(&key).copied().unwrap_or_else(|| {
            let id = self.id(&if int.base == 16 {
                format!("{prefix}{space}{:#x}", key.1)
            } else {
                format!("{prefix}{space}{}", field.value(event))
            });
            *self.numbered.entry(key).or_insert(id)
        })
    }
}

impl Rule {
    pub fn new(class: &EventClass, conventions: &Conventions, names: &mut Names) -> Self {
        let layout = &class.layout;
        let int = |name: &str| layout.field(&[name]).filter(|found| matches!(found.ty, Type::Int(_)));
        let mut actions = Self::by_pairs(class, conventions, names);
        let is_custom = !actions.is_empty();
        if !is_custom {
            actions.extend(
                conventions.pairing(class).and_then(|(pairing, nests)| Action::new(pairing, nests, class, names)),
            );
            actions.extend(layout.keys.dur.clone().filter(|_| class.kind == Kind::Span).map(Action::Whole));
        }
        let switch = || {
            Some([
                int("prev_tid").or(int("prev_pid"))?,
                layout.field(&["prev_comm"])?,
                int("next_tid").or(int("next_pid"))?,
                layout.field(&["next_comm"])?,
            ])
        };
        Self {
            call: match actions[..] {
                [Action::Open(Place::Thread, Naming::Fixed(name))] => Some((name, true)),
                [Action::Close(Place::Thread, Some(Naming::Fixed(name)), _)] => Some((name, false)),
                _ => None,
            },
            actions,
            name: names.id(&class.name),
            tid: layout.keys.tid.clone().or_else(|| int("perf_tid")),
            label: layout.context(&["procname"]),
            pid: layout.keys.pid.clone().or_else(|| int("perf_pid")),
            switch: class.name.ends_with("sched_switch").then(switch).flatten(),
        }
    }

    /// The user's own pairs. An event that both ends and begins one does so in that order.
    fn by_pairs(class: &EventClass, conventions: &Conventions, names: &mut Names) -> Vec<Action> {
        let is = |pattern: &String| *pattern == class.name || wildmatch::WildMatch::new(pattern).matches(&class.name);
        let (mut closes, mut opens) = (Vec::new(), Vec::new());
        for pair in &conventions.pairs {
            let place = || match &pair.key {
                Some(key) => class.layout.field(&key.split('.').collect::<Vec<_>>()).map(Place::Keyed),
                None => Some(Place::Thread),
            };
            let name = names.id(&format!("{}..{}", pair.begin, pair.end));
            closes.extend(
                place().filter(|_| is(&pair.end)).map(|place| Action::Close(place, Some(Naming::Fixed(name)), false)),
            );
            opens.extend(place().filter(|_| is(&pair.begin)).map(|place| Action::Open(place, Naming::Fixed(name))));
        }
        closes.append(&mut opens);
        closes
    }
}

impl Action {
    /// `None` if the class lacks a field that the pairing needs.
    fn new(pairing: Pairing, nests: bool, class: &EventClass, names: &mut Names) -> Option<Self> {
        let int = |name: &str| class.layout.field(&[name]).filter(|found| matches!(found.ty, Type::Int(_)));
        let place = |lane| match lane {
            Lane::Thread => Place::Thread,
            Lane::Aside(title, key) => Place::Aside(title, key.and_then(int)),
            Lane::Cpu(title) => Place::Cpu(title),
        };
        let mut naming = |name| match name {
            SpanName::Fixed(text) => Some(Naming::Fixed(names.id(&text))),
            SpanName::Field(prefix, field) => Some(Naming::Field(prefix, class.layout.field(&[field])?)),
            SpanName::Lookup { table, key } => Some(Naming::Lookup(table, int(key)?)),
        };
        Some(match pairing {
            Pairing::Open(lane, name) => Self::Open(place(lane), naming(name)?),
            Pairing::Close(lane, name) => Self::Close(place(lane), naming(name), nests),
            Pairing::Switch(lane, name) => Self::Switch(place(lane), name.and_then(naming)),
            Pairing::Define { table, key, name } => Self::Define(table, int(key)?, naming(name)?),
        })
    }
}
