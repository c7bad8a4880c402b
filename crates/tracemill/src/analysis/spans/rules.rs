//! What each class does to spans: the user's rules first, and then the producers'.

use std::sync::Arc;

use tracemill_core::{EventClass, Locator, Note, Result, Scope, SourceId};

use super::options::{PairRule, SpanOptions};
use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::{Action, Class, Half, Naming, Place};
use crate::analysis::names::{NameId, Names};
use crate::analysis::ovni::{Operation, Topology, is_ovni_class};
use crate::analysis::producers;
use crate::analysis::symbols::Symbolizer;
use crate::analysis::system::Setup;
use crate::engine::field::{Access, FieldPath};
use crate::engine::select::Pattern;
use crate::engine::select::names::{self, Wanted};
use crate::engine::trace::Trace;

#[derive(Clone)]
pub struct Rules {
    pub symbolizer: Arc<Symbolizer>,
    pub topology: Arc<Topology>,
    /// Whether ovni's events are replayed. If not, they are paired as any others are, each in at most one span.
    emulates: bool,
    pub(super) is_strict: bool,
    pairs: Vec<Pair>,
    kinds: Vec<SpanKind>,
    /// Whether only what programs mark is wanted. The spans of CPUs and disks, which change no other, are then not made.
    is_for_programs: bool,
    /// By stream, whether it may hold an event of one of the user's pairs.
    streams_of_pairs: Vec<bool>,
}

#[derive(Clone)]
struct Pair {
    name: String,
    begin: End,
    end: End,
}

#[derive(Clone)]
struct End {
    events: Pattern,
    keys: Vec<FieldPath>,
}

/// What the events of one class do.
pub struct Plan {
    /// The usual case, which has a path of its own.
    pub plain: Option<PlainHalf>,
    /// So have system calls, and whole spans.
    pub system_call: Option<PlainHalf>,
    pub whole: Option<PlainWhole>,
    pub actions: Vec<Action>,
    /// Whether they are the user's, whose halves may be in different sources.
    pub is_users: bool,
    /// Of an event of ovni, which has no actions but the user's.
    pub operation: Option<Operation>,
}

/// Half a span of a fixed name, on the thread's call stack.
#[derive(Clone, Copy)]
pub struct PlainHalf {
    pub name: NameId,
    pub opens: bool,
    pub is_wanted: bool,
}

pub struct PlainWhole {
    pub name: NameId,
    pub duration: Locator,
    pub is_wanted: bool,
}

impl Rules {
    pub fn new(trace: &Trace, setup: &Setup, options: &SpanOptions, notes: &mut Vec<Note>) -> Result<Arc<Self>> {
        let pairs: Vec<_> = options.rules.iter().map(Pair::new).collect();
        let ends = || pairs.iter().flat_map(|pair| [&pair.begin, &pair.end]);
        let mut wanted = Vec::new();
        for end in ends() {
            wanted.push(Wanted::Event(&end.events));
            wanted.extend(end.keys.iter().map(|key| Wanted::FieldOf(&end.events, key)));
        }
        notes.extend(names::check(trace, &wanted)?);

        let opened = &trace.opened;
        let mut streams_of_pairs = Vec::new();
        for source in &opened.sources {
            let paired = opened.declared(source).filter(|class| ends().any(|end| end.events.matches(&class.name)));
            let groups: Vec<_> = paired.map(|class| class.group).collect();
            let may_hold = |group| source.classes.is_none() || groups.contains(&group);
            streams_of_pairs.extend(source.streams.iter().map(|stream| may_hold(stream.info().group)));
        }
        let symbolizer = Arc::new(Symbolizer::new(trace, setup));
        let topology = Arc::new(Topology::new(opened));
        if !topology.is_empty() && trace.criteria.fields().iter().any(|field| field.to_string() == "cpu") {
            let reason = "in --where, `cpu` is a field of a few of ovni's events, and not where a span ran";
            notes.push(Note::warning("".as_ref(), reason).advise("`account --group-by cpu` tells that."));
        }
        Ok(Arc::new(Self {
            symbolizer,
            topology,
            emulates: true,
            is_strict: trace.options().strict,
            pairs,
            kinds: options.kinds.clone(),
            is_for_programs: false,
            streams_of_pairs,
        }))
    }

    /// The same rules, for a copy in which each event stays one event.
    pub fn event_by_event(&self) -> Arc<Self> {
        Arc::new(Self { emulates: false, ..self.clone() })
    }

    pub(super) fn emulates(&self, class: &EventClass) -> bool {
        self.emulates && is_ovni_class(class)
    }

    /// Whether both halves of every span are in one stream, where each thread has a stream. The user's need not be.
    pub fn stay_in_their_stream(&self) -> bool {
        self.pairs.is_empty()
    }

    fn has_conventions(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The same rules, for a job that wants only the spans of programs and does not show their ids.
    pub fn for_programs(&self) -> Arc<Self> {
        let kinds = SpanKind::ALL.iter().copied().filter(|kind| kind.is_of_programs()).collect();
        Arc::new(Self { kinds, is_for_programs: true, ..self.clone() })
    }

    pub(super) fn has_cpu_slices(&self) -> bool {
        self.has_conventions() && !self.is_for_programs
    }

    pub(super) fn wants(&self, kind: SpanKind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }

    pub(super) fn may_hold_pairs(&self, stream: tracemill_core::StreamId) -> bool {
        self.streams_of_pairs[stream.index()]
    }

    pub fn plan(&self, class: &EventClass, source: SourceId, setup: &Setup, names: &mut Names) -> Option<Plan> {
        // An event that both ends and begins a span does so in that order.
        let closes = self.pairs.iter().filter_map(|pair| pair.half(&pair.end, class, names)).map(Action::Close);
        let mut actions: Vec<_> = closes.collect();
        actions.extend(self.pairs.iter().filter_map(|pair| pair.half(&pair.begin, class, names)).map(Action::Open));
        if !actions.is_empty() || self.emulates(class) {
            return Some(Plan {
                plain: None,
                system_call: None,
                whole: None,
                actions,
                is_users: true,
                operation: None,
            });
        }
        // A switch's spans come from the system model.
        let with_conventions = self.has_conventions() && setup.fact(class).is_none();
        let action =
            producers::action(&mut Class { class, declared: setup.declared(source), names }, with_conventions)?;
        if self.is_for_programs && !action.is_for_threads() {
            return None;
        }
        let half = match action {
            Action::Open(Half { place: Place::Thread, name: Naming::Fixed(name), tag: None })
            | Action::Close(Half { place: Place::Thread, name: Naming::Fixed(name), tag: None }) => {
                let opens = matches!(action, Action::Open(_));
                Some(PlainHalf { name, opens, is_wanted: self.wants(names.kind(name)) })
            }
            _ => None,
        };
        let system_call = half.filter(|half| names.kind(half.name) == SpanKind::Syscall);
        let plain = half.filter(|_| system_call.is_none());
        let whole = match action {
            Action::Whole { name, ref duration, half: None, .. } => {
                Some(PlainWhole { name, duration: duration.clone(), is_wanted: self.wants(names.kind(name)) })
            }
            _ => None,
        };
        Some(Plan { plain, system_call, whole, actions: vec![action], is_users: false, operation: None })
    }
}

impl Pair {
    fn new(rule: &PairRule) -> Self {
        let key = |text: &str| FieldPath::new(text).preferring_field();
        Self {
            name: format!("{}..{}", rule.begin, rule.end),
            begin: End {
                events: Pattern::new(&rule.begin),
                keys: rule.keys.iter().map(|rule| key(&rule.at_begin)).collect(),
            },
            end: End {
                events: Pattern::new(&rule.end),
                keys: rule.keys.iter().map(|rule| key(&rule.at_end)).collect(),
            },
        }
    }

    /// `None` if the class is not of this end, or lacks a key.
    fn half(&self, end: &End, class: &EventClass, names: &mut Names) -> Option<Half> {
        if !end.events.matches(&class.name) {
            return None;
        }
        let keys: Vec<_> = end.keys.iter().map(|key| Access::new(key, class)).collect::<Option<_>>()?;
        let place = if keys.is_empty() { Place::Thread } else { Place::Keyed(keys) };
        Some(Half { place, name: Naming::Fixed(names.id(SpanKind::Region, &self.name)), tag: None })
    }
}

/// The warning for a trace with no spans, with a rule that fits its events.
pub fn advise_rules(trace: &Trace) -> Note {
    let mut classes: Vec<_> = trace.opened.catalog.iter().filter(|class| !class.is_of_side_band()).collect();
    if classes.iter().all(|class| producers::call_chain(class).is_some()) && !classes.is_empty() {
        return Note::warning("".as_ref(), "the trace has no spans").advise("`stacks` sums up its samples.");
    }
    classes.sort_by_key(|class| &class.name);
    let with_key = classes.windows(2).find_map(|pair| {
        let [begin, end] = [pair[0], pair[1]].map(|class| class.layout.members(Scope::Payload));
        let key = &begin.iter().find(|member| end.contains(member))?.name;
        let rule = format!("{},{}", pair[0].name, pair[1].name);
        Some(format!("--span '{rule}' within a thread, or --span '{rule},{key}' across threads"))
    });
    let example = with_key.unwrap_or_else(|| match classes[..] {
        [first, .., last] | [first @ last] => format!("--span '{},{}'", first.name, last.name),
        [] => "--span 'BEGIN,END'".into(),
    });
    Note::warning("".as_ref(), "the trace has no spans")
        .advise(format_args!("Say which events begin and end one, such as {example}."))
}
