//! What a field's name means for the events of one class.

use tracemill_core::{Event, EventClass, Kind, Layout, Locator, Scope, Slots, Type, Value};

use super::path::FieldPath;

/// The keys that an event may have, beside its fields.
pub const KEYS: [&str; 10] = ["ts", "cycles", "name", "stream", "kind", "dur", "host", "pid", "tid", "cpu"];
pub const THREAD_KEYS: [&str; 4] = ["thread.tid", "thread.pid", "thread.name", "thread.process"];

/// The way to one value in each event of a class.
#[derive(Clone)]
pub enum Access {
    Field {
        locator: Locator,
        /// The rest of the way, through arrays, variants and optional fields, where it depends on the event.
        rest: Vec<String>,
    },
    Time,
    Cycles,
    Stream,
    /// The same for the whole class.
    Text(String),
    Thread(ThreadKey),
}

#[derive(Clone, Copy)]
pub enum ThreadKey {
    Tid,
    Pid,
    Name,
    Process,
}

/// What is known of the thread that an event ran in. Only an analysis can tell it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ThreadFacts<'a> {
    pub tid: Option<u64>,
    pub pid: Option<u64>,
    pub name: Option<&'a str>,
    /// The name of its process.
    pub process: Option<&'a str>,
}

/// The same, to outlast what told it.
pub struct OwnedThreadFacts {
    tid: Option<u64>,
    pid: Option<u64>,
    name: Option<Box<str>>,
    process: Option<Box<str>>,
}

impl OwnedThreadFacts {
    pub fn new(facts: ThreadFacts<'_>) -> Self {
        Self {
            tid: facts.tid,
            pid: facts.pid,
            name: facts.name.map(Into::into),
            process: facts.process.map(Into::into),
        }
    }

    pub fn facts(&self) -> ThreadFacts<'_> {
        ThreadFacts { tid: self.tid, pid: self.pid, name: self.name.as_deref(), process: self.process.as_deref() }
    }
}

impl ThreadFacts<'_> {
    pub const UNKNOWN: Self = Self { tid: None, pid: None, name: None, process: None };
}

impl FieldPath {
    /// Whether it may mean one of the [`THREAD_KEYS`].
    pub fn is_of_thread(&self) -> bool {
        thread_key(self).is_some()
    }
}

impl Access {
    /// `None` if the class has no such key or field.
    pub fn new(path: &FieldPath, class: &EventClass) -> Option<Self> {
        let steps: Vec<_> = path.steps().iter().map(String::as_str).collect();
        let layout = &*class.layout;
        let bare = || Self::follow(&steps, |steps| layout.field(steps));
        let qualified = || match steps[..] {
            [key] => Self::key(key, class),
            ["fields", ref rest @ ..] => Self::follow(rest, |steps| layout.locate(Scope::Payload, steps)),
            ["context", ref rest @ ..] => Self::follow(rest, |steps| layout.context(steps)),
            _ => None,
        };
        let own = if path.prefers_field() { bare().or_else(qualified) } else { qualified().or_else(bare) };
        own.or_else(|| thread_key(path).map(Self::Thread))
    }

    /// One of the [`KEYS`], if it applies to the class.
    pub fn key(key: &str, class: &EventClass) -> Option<Self> {
        let Layout { keys, .. } = &*class.layout;
        let text = |text: &str| Some(Self::Text(text.into()));
        let field = |key: &Option<Locator>| Some(Self::Field { locator: key.clone()?, rest: Vec::new() });
        match key {
            "ts" => Some(Self::Time),
            "cycles" => Some(Self::Cycles),
            "stream" => Some(Self::Stream),
            "name" => text(&class.name),
            "kind" => text(class.kind.as_str()),
            "host" => class.trace.env_text("hostname").and_then(text).or_else(|| field(&keys.host)),
            "dur" if class.kind == Kind::Span => field(&keys.dur),
            "pid" => field(&keys.pid),
            "tid" => field(&keys.tid),
            "cpu" => field(&keys.cpu),
            _ => None,
        }
    }

    /// `None` if this event lacks it. So does one whose time does not fit 64 bits.
    pub fn value<'a>(&'a self, event: Event<'a>, thread: &ThreadFacts<'a>) -> Option<Value<'a>> {
        let text = |text: &'a str| Value::Text(text.as_bytes());
        match self {
            Self::Field { locator, rest } => {
                let (ty, slots) = descend(&locator.ty, locator.slots(event), rest)?;
                Some(Value::read(ty, slots))
            }
            Self::Time => event.ts()?.try_into().ok().map(Value::Signed),
            Self::Cycles => event.cycles().map(Value::Unsigned),
            Self::Stream => Some(text(event.stream())),
            Self::Text(own) => Some(text(own)),
            Self::Thread(ThreadKey::Tid) => thread.tid.map(Value::Unsigned),
            Self::Thread(ThreadKey::Pid) => thread.pid.map(Value::Unsigned),
            Self::Thread(ThreadKey::Name) => thread.name.map(text),
            Self::Thread(ThreadKey::Process) => thread.process.map(text),
        }
    }

    /// Goes as far as `find` can for all events of the class.
    fn follow(steps: &[&str], find: impl Fn(&[&str]) -> Option<Locator>) -> Option<Self> {
        let (known, locator) = (1..=steps.len()).rev().find_map(|known| Some((known, find(&steps[..known])?)))?;
        let rest: Vec<_> = steps[known..].iter().map(|&step| step.into()).collect();
        let can_go_on = matches!(locator.ty, Type::Array(_) | Type::Variant(_) | Type::Optional(_));
        (rest.is_empty() || can_go_on).then_some(Self::Field { locator, rest })
    }
}

/// The type and place of what `path` leads to within the value of type `ty` at `slots`.
pub fn descend<'a>(ty: &'a Type, mut slots: Slots<'a>, path: &[String]) -> Option<(&'a Type, Slots<'a>)> {
    match (ty, path) {
        (Type::Variant(variant), _) => descend(&variant.choices[slots.take() as usize].ty, slots, path),
        (Type::Optional(content), _) => descend(if slots.take() != 0 { content } else { &Type::Null }, slots, path),
        (Type::Struct(members), [name, rest @ ..]) => {
            let index = members.iter().position(|member| member.name == *name)?;
            for member in &members[..index] {
                slots.skip(&member.ty);
            }
            descend(&members[index].ty, slots, rest)
        }
        (Type::Array(array), [index, rest @ ..]) => {
            let length = array.length.unwrap_or_else(|| slots.take());
            for _ in 0..index.parse().ok().filter(|&index: &u64| index < length)? {
                slots.skip(&array.element);
            }
            descend(&array.element, slots, rest)
        }
        (_, [_, ..]) => None,
        (_, []) => Some((ty, slots)),
    }
}

fn thread_key(path: &FieldPath) -> Option<ThreadKey> {
    let [owner, key] = path.steps() else { return None };
    match (owner.as_str(), key.as_str()) {
        ("thread", "tid") => Some(ThreadKey::Tid),
        ("thread", "pid") => Some(ThreadKey::Pid),
        ("thread", "name") => Some(ThreadKey::Name),
        ("thread", "process") => Some(ThreadKey::Process),
        _ => None,
    }
}
