//! The words in which a producer says what its events mean.

use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{EventClass, Layout, Locator, Source};

use super::kind::SpanKind;
use super::names::{NameId, Names};
use crate::engine::field::Access;
use crate::engine::trace::Opened;

/// A tracer, runtime or system whose event names have a meaning. Each method is asked once for each class, and the
/// first producer that answers is right.
pub trait Producer: Sync {
    /// What the class's events tell of threads.
    fn fact(&self, _class: &EventClass) -> Option<Fact> {
        None
    }

    /// What they do to spans.
    fn action(&self, _class: &mut Class<'_>) -> Option<Action> {
        None
    }

    /// Whether its actions are the format's own word, which holds beside the user's rules. Conventions give way.
    fn is_authority(&self) -> bool {
        false
    }

    /// Whose numbers the thread ids of this source are, if it knows.
    fn numbering(&self, _source: &Source, _declared: &Declared) -> Option<Numbering> {
        None
    }
}

/// Whose numbers a source's thread ids are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    /// The kernel's, which are unique on the host.
    Kernel,
    /// The kernel's as a program sees them, perhaps from within a container.
    Program,
    /// The source's own, which mean nothing outside it.
    Private,
}

/// The classes that one source declares, by name.
#[derive(Default)]
pub struct Declared(HashMap<String, Arc<Layout>>);

/// A class that a producer is asked about.
pub struct Class<'a> {
    pub class: &'a EventClass,
    /// The other classes of its source.
    pub declared: &'a Declared,
    pub names: &'a mut Names,
}

/// What an event tells the system model. Ids are the kernel's unless said otherwise.
pub enum Fact {
    /// A CPU goes to a thread.
    Switch {
        /// `None` where the leaving has an event of its own, or none.
        from: Option<ThreadFields>,
        to: ThreadFields,
        /// [`Numbering::Kernel`] or [`Numbering::Private`].
        numbering: Numbering,
    },
    /// A thread leaves its CPU.
    SwitchOut { from: ThreadFields, numbering: Numbering },
    /// A new thread, whose id may be that of an earlier one. It has the name of `parent`, unless it is given one.
    Fork { child: ThreadFields, inner: Option<InnerFields>, parent: Option<Locator> },
    /// A thread runs a new program, and in a threaded process takes over the leader's id.
    Exec { tid: Locator, old_tid: Option<Locator>, file: Option<Locator> },
    /// A thread begins to end. It may still run.
    Exit(Locator),
    /// A thread that has exited is gone.
    Free(Locator),
    /// A thread's name or process, as a state dump or a rename gives it.
    Describe { thread: ThreadFields, inner: Option<InnerFields> },
}

/// The fields that name a thread.
pub struct ThreadFields {
    /// An integer; in private numbering perhaps a text.
    pub id: Access,
    pub pid: Option<Locator>,
    pub name: Option<Access>,
}

/// The fields with a thread's ids in a PID namespace.
pub struct InnerFields {
    /// An integer, or an array of the ids in all its namespaces, outermost first.
    pub tid: Locator,
    pub pid: Option<Locator>,
    pub namespace: Option<Locator>,
    /// How deep the namespace is. The deepest counts.
    pub level: Option<Locator>,
}

/// What an event tells of the binaries in its process. A binary is known by the address at which it starts.
pub enum MappingFact {
    /// A list of all of them follows.
    DumpBegins,
    Loads {
        start: Locator,
        path: Locator,
        mapped: Box<Mapped>,
        is_dumped: bool,
    },
    HasBuildId {
        start: Locator,
        id: Locator,
    },
    Unloads {
        start: Locator,
    },
    /// The program is done with a library, whose destructors are still to run and which others may keep loaded.
    Closes {
        start: Locator,
    },
    /// A thread has a new name, as it has at an exec.
    Renames {
        pid: Locator,
        tid: Locator,
    },
    /// A new process has a copy of its parent's.
    Forks {
        child: Locator,
        parent: Locator,
    },
}

/// What of a binary is mapped.
pub enum Mapped {
    /// With no field that says otherwise, it is relocated.
    Whole { size: Locator, is_relocated: Option<Locator> },
    /// Its code, in the process that this field names.
    Code { pid: Locator },
    /// The same, where the bytes of its file are known. An empty build id is none.
    Part { pid: Locator, size: Locator, offset: Locator, build_id: Locator },
}

/// The fields of an event that is a sample of a call stack.
pub struct CallChain {
    /// Each is an address or a list of them, and the innermost is first.
    pub parts: Vec<Locator>,
    /// The sample's own address, for a chain that is empty.
    pub address: Option<Locator>,
    /// Where the process is not the event's own key.
    pub pid: Option<Locator>,
    /// How much the sample stands for, if that is more than one event.
    pub weight: Option<Locator>,
    pub is_in_nanos: bool,
}

/// What an event does to spans.
pub enum Action {
    Open(Half),
    /// Closes the innermost open span that matches.
    Close(Half),
    /// A span of which only the beginning is recorded, and which so takes no time.
    Touch(Half),
    /// Closes whatever is open on the track, then opens the named span, if any.
    Replace {
        place: Place,
        name: Option<Naming>,
    },
    /// Records that the integer `key` stands for `name` in `table`.
    Define {
        table: Table,
        key: Locator,
        name: Naming,
    },
    /// The event is a whole span, unless it has no duration and `half` says `begin` or `end`. That is how a format
    /// with whole spans alone holds another's halves, which are then named by `half_name`.
    Whole {
        name: NameId,
        duration: Locator,
        half: Option<Locator>,
        half_name: Naming,
    },
    Async(AsyncAction),
}

/// What an event does to spans that need not stay on one thread, nor end in order. `id` tells such a span from the
/// others of its process.
pub enum AsyncAction {
    /// A span begins. If its kind is [`SpanKind::Task`] it gets a track of its own.
    Create {
        name: NameId,
        id: Locator,
        parent: Locator,
    },
    Close {
        name: NameId,
        id: Locator,
    },
    /// The thread works on the span until it exits it.
    Enter {
        id: Locator,
    },
    Exit {
        id: Locator,
    },
    /// The span comes of another, which is not its parent.
    Follow {
        id: Locator,
        from: Locator,
    },
    /// A span with no id begins, within the task that the thread works on.
    Begin {
        name: NameId,
    },
    /// The thread's innermost such span of this name ends, or else the one that has been open for so long.
    End {
        name: NameId,
        open_for: Option<Locator>,
    },
}

/// One end of a span.
#[derive(Clone)]
pub struct Half {
    pub place: Place,
    pub name: Naming,
    /// An integer that must be the same at both ends, where spans of one name overlap.
    pub tag: Option<Locator>,
}

/// The track of a span. Spans nest within a track, and tracks are independent.
#[derive(Clone)]
pub enum Place {
    /// The thread's call stack.
    Thread,
    /// A further track of the thread; one for each value of the integer, if there is one.
    Aside { title: NameId, number: Option<Locator> },
    /// A track of the CPU.
    Cpu { title: NameId },
    /// A track for each value of these keys, whatever the thread.
    Keyed(Vec<Access>),
    /// The same with a key that is made of three integers. An event for which that gives none is no half.
    Derived { fields: Box<[Locator; 3]>, key: fn([u64; 3]) -> Option<[u64; 2]> },
}

/// Names that some events define and others use.
#[derive(Clone, Copy)]
pub struct Table {
    pub name: NameId,
    /// Whether each process has its own. Otherwise each source has.
    pub is_of_process: bool,
}

#[derive(Clone)]
pub enum Naming {
    Fixed(NameId),
    /// The prefix, whose kind the name gets, and then a field's value.
    Field {
        prefix: NameId,
        field: Locator,
    },
    /// The function at the field's address, or failing that the same as `Field`.
    Function {
        prefix: NameId,
        field: Locator,
    },
    /// What the integer `key` was defined to stand for in `table`; failing that, `otherwise`, or the table's name
    /// and the value.
    Lookup {
        table: Table,
        key: Locator,
        otherwise: Option<Box<Naming>>,
    },
    /// The prefix, whose kind the name gets, a number, and in brackets a text.
    Labelled {
        prefix: NameId,
        number: Locator,
        label: Locator,
    },
    /// A function of two integers, which `id` tells from other such functions.
    Computed {
        id: NameId,
        fields: [Locator; 2],
        text: Arc<dyn Fn([i64; 2]) -> String + Send + Sync>,
    },
    /// For an end that does not say which span it closes: the innermost of this kind.
    Innermost(SpanKind),
}

impl Declared {
    pub(crate) fn of(opened: &Opened, source: &Source) -> Self {
        Self(opened.declared(source).map(|class| (class.name.clone(), class.layout.clone())).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Layout> {
        self.0.get(name).map(|layout| &**layout)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl<'a> Class<'a> {
    pub fn name(&self) -> &'a str {
        &self.class.name
    }

    pub fn fixed(&mut self, kind: SpanKind, text: &str) -> Naming {
        Naming::Fixed(self.names.id(kind, text))
    }

    /// `None` if the class lacks the field.
    pub fn by_field(&mut self, kind: SpanKind, prefix: &str, field: &str) -> Option<Naming> {
        Some(Naming::Field { field: self.class.layout.field(&[field])?, prefix: self.names.id(kind, prefix) })
    }

    pub fn by_lookup(&mut self, kind: SpanKind, table: &str, key: &str) -> Option<Naming> {
        let table = Table { name: self.names.id(kind, table), is_of_process: true };
        Some(Naming::Lookup { key: integer(self.class, &[key])?, table, otherwise: None })
    }

    pub fn define(&mut self, kind: SpanKind, table: &str, key: &str, name: Naming) -> Option<Action> {
        let table = Table { name: self.names.id(kind, table), is_of_process: true };
        Some(Action::Define { key: integer(self.class, &[key])?, table, name })
    }

    pub fn aside(&mut self, title: &str, number: Option<Locator>) -> Place {
        Place::Aside { title: self.names.label(title), number }
    }

    pub fn interrupts(&mut self) -> Place {
        Place::Cpu { title: self.names.label("interrupts") }
    }
}

impl Action {
    /// Whether it is anything but half a span of a CPU or a device.
    pub fn is_for_threads(&self) -> bool {
        !matches!(self, Self::Open(half) | Self::Close(half) if matches!(half.place, Place::Cpu { .. } | Place::Derived { .. }))
    }

    pub fn half(opens: bool, place: Place, name: Naming) -> Self {
        Half { place, name, tag: None }.action(opens)
    }
}

impl Half {
    pub fn action(self, opens: bool) -> Action {
        if opens { Action::Open(self) } else { Action::Close(self) }
    }
}

impl ThreadFields {
    /// By the first of the names that the payload has for each. `None` if it has no id.
    pub fn find(class: &EventClass, ids: &[&str], pids: &[&str], names: &[&str]) -> Option<Self> {
        let access = |locator| Access::Field { locator, rest: Vec::new() };
        Some(Self {
            id: access(integer(class, ids)?),
            pid: integer(class, pids),
            name: names.iter().find_map(|name| payload(class, name)).map(access),
        })
    }
}

/// An event's name without its provider, as in `sched:sched_switch`.
pub fn short_name(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}

pub fn payload(class: &EventClass, name: &str) -> Option<Locator> {
    class.layout.locate(tracemill_core::Scope::Payload, &[name])
}

/// The first of these that is an integer of the payload.
pub fn integer(class: &EventClass, names: &[&str]) -> Option<Locator> {
    names.iter().find_map(|name| payload(class, name).filter(Locator::is_integer))
}
