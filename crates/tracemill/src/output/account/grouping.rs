//! The text of a span's group, from the event that begins it and from fields that are recorded later.

use std::fmt::Write;
use std::sync::Arc;

use tracemill_core::{Event, EventClass, PerClass, Result};

use super::options::AccountOptions;
use crate::analysis::checkpoint::unusable;
use crate::analysis::kind::SpanKind;
use crate::analysis::producers::busy_time;
use crate::analysis::results::Begun;
use crate::analysis::ros::Ros;
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::subjects::{Placement, RunsOn};
use crate::analysis::system::Setup;
use crate::analysis::tracks::TrackId;
use crate::engine::field::{Access, FieldPath, ThreadFacts};
use crate::engine::select::names::{self, Wanted};

/// Stands between the parts of a group's text.
pub const SEPARATOR: char = '\0';
/// Groups by the track, which is mostly a thread's.
const THREAD: &str = "thread";
/// Of the keys, these say where an event happened. Grouping by any other would split nothing or everything, so there a
/// field of the same name goes first.
const PLACES: [&str; 5] = ["stream", "host", "pid", "tid", "cpu"];

/// The checked `--group-by` options.
pub struct Groupings {
    parts: Vec<Part>,
    stream_names: Vec<String>,
}

enum Part {
    Track,
    Field(FieldPath),
    /// What the span's thread is working on, which a further analysis tells; unless its event has a field of the name.
    Subject(Subject, FieldPath),
    /// Where ovni has placed the span's thread; for any other thread, the field.
    Cpu(FieldPath),
    Rank(FieldPath),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Node,
    Topic,
    File,
}

/// One thread's compiled form of them.
pub struct Grouper {
    groupings: Arc<Groupings>,
    accesses: PerClass<Vec<Option<Access>>>,
    /// The same for ends. It is empty for those whose fields are not the span's.
    later_accesses: PerClass<Vec<Option<Access>>>,
}

impl Groupings {
    /// `None` if there are none.
    pub fn new(study: &Study, options: &AccountOptions) -> Result<Option<Arc<Self>>> {
        let (trace, setup) = (study.trace(), study.setup());
        let has_ovni = !study.topology().is_empty();
        let check = |path: FieldPath| names::check(trace, &[Wanted::Field(&path)]).map(|_| Part::Field(path));
        let part = |text: &str| match text {
            THREAD => Ok(Part::Track),
            "cpu" if has_ovni => Ok(Part::Cpu(FieldPath::new(text))),
            "rank" if has_ovni => Ok(Part::Rank(FieldPath::new(text))),
            _ if PLACES.contains(&text) => check(FieldPath::new(text)),
            _ => match Subject::named(text, setup) {
                Some(subject) => Ok(Part::Subject(subject, FieldPath::new(text))),
                None => check(FieldPath::new(text).preferring_field()),
            },
        };
        let parts: Vec<_> = options.groupings().map(part).collect::<Result<_>>()?;
        if options.spans.checkpoint.is_some() && !parts.iter().all(Part::is_track) {
            return Err(unusable("the spans that are open at it have no fields to group by"));
        }
        Ok((!parts.is_empty()).then(|| Arc::new(Self { parts, stream_names: trace.opened.distinct_stream_names() })))
    }

    /// Whether the groups are as few as the threads.
    pub fn are_threads(&self) -> bool {
        self.parts.iter().all(Part::is_track)
    }

    pub fn has_threads(&self) -> bool {
        self.parts.iter().any(Part::is_track)
    }

    pub fn has_subject(&self, subject: Subject) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Subject(own, _) if *own == subject))
    }

    /// A group's text with its tracks named. That is left to the end, since threads are renamed.
    pub fn name_tracks(&self, text: &str, scene: &Scene) -> String {
        let part = |(text, part): (&str, &Part)| match text.parse() {
            Ok(track) if part.is_track() => scene.track_label(TrackId(track)),
            _ => text.into(),
        };
        text.split(SEPARATOR).zip(&self.parts).map(part).collect::<Vec<_>>().join(&SEPARATOR.to_string())
    }
}

impl Part {
    fn is_track(&self) -> bool {
        matches!(self, Self::Track)
    }

    fn of_placement(&self, placement: Placement) -> Option<String> {
        match (self, placement.cpu) {
            (Self::Cpu(_), RunsOn::Cpu(number)) => Some(number.to_string()),
            (Self::Cpu(_), RunsOn::Virtual) => Some("virtual".into()),
            (Self::Cpu(_), RunsOn::Nothing) => Some("(none)".into()),
            (Self::Rank(_), _) => placement.rank.map(|rank| rank.to_string()),
            _ => None,
        }
    }

    fn path(&self) -> Option<&FieldPath> {
        match self {
            Self::Field(path) | Self::Subject(_, path) | Self::Cpu(path) | Self::Rank(path) => Some(path),
            Self::Track => None,
        }
    }
}

impl Subject {
    /// `None` if the trace has nothing of the sort.
    fn named(text: &str, setup: &Setup) -> Option<Self> {
        match text {
            "node" => Ros::new(setup).map(|_| Self::Node),
            "topic" => Ros::new(setup).map(|_| Self::Topic),
            "file" => setup.source_ids().any(|source| setup.is_kernel(source)).then_some(Self::File),
            _ => None,
        }
    }

    fn of<'a>(self, begun: &Begun, scene: &'a Scene) -> Option<&'a str> {
        let subjects = &scene.tables.subjects;
        let kind = scene.names().kind(begun.name);
        // These only happen to begin while the thread runs.
        if matches!(kind, SpanKind::Interrupt | SpanKind::Cpu | SpanKind::Idle) {
            return None;
        }
        let name = match self {
            Self::Node => subjects.callbacks.get(&begun.thread)?.node,
            Self::Topic => subjects.callbacks.get(&begun.thread)?.topic,
            Self::File => subjects.call(begun.thread).file.filter(|_| kind == SpanKind::Syscall),
        };
        name.map(|name| scene.names().text(name))
    }
}

impl Grouper {
    pub fn new(groupings: &Arc<Groupings>) -> Self {
        Self { groupings: groupings.clone(), accesses: PerClass::default(), later_accesses: PerClass::default() }
    }

    /// Writes what the beginning of a span tells of its group, with an empty part for each track.
    pub fn write_fields(&mut self, text: &mut String, scene: &Scene, begun: &Begun, event: Option<Event<'_>>) {
        let Groupings { parts, stream_names } = &*self.groupings;
        let thread = scene.threads().facts(begun.thread);
        let placement = scene.tables.subjects.placement(begun.thread);
        let compile = |class: &_| parts.iter().map(|part| Access::new(part.path()?, class)).collect();
        let accesses = event.map(|event| &*self.accesses.get(event, compile));
        for (index, part) in parts.iter().enumerate() {
            if index > 0 {
                text.push(SEPARATOR);
            }
            if let Some(placed) = placement.and_then(|placement| part.of_placement(placement)) {
                text.push_str(&placed);
                continue;
            }
            let start = text.len();
            // Writing to a string cannot fail.
            let _ = match (part, event.zip(accesses.and_then(|accesses| accesses[index].as_ref()))) {
                (Part::Track, _) => Ok(()),
                (Part::Subject(subject, _), None) => text.write_str(subject.of(begun, scene).unwrap_or("(none)")),
                (_, Some((event, Access::Stream))) => text.write_str(&stream_names[event.batch().stream_id.index()]),
                (_, Some((event, access))) => match access.value(event, &thread) {
                    Some(value) => write!(text, "{value}"),
                    None => text.write_str("(none)"),
                },
                (_, None) => text.write_str("(none)"),
            };
            spell_out_separators(text, start);
        }
    }

    /// Completes that text with the track on which the span has ended, and the fields that it was given later.
    pub fn write_group(&mut self, text: &mut String, fields: &str, track: TrackId, end: Option<Event<'_>>) {
        let parts = &self.groupings.parts;
        let compile = |class: &EventClass| {
            let is_payload = |access: &Access| matches!(access, Access::Field { locator, .. } if !locator.shared);
            let later = |part: &Part| Access::new(part.path()?, class).filter(is_payload);
            if busy_time(class).is_some() { parts.iter().map(later).collect() } else { Vec::new() }
        };
        let later = end.map_or(&[][..], |end| self.later_accesses.get(end, compile));
        for (index, (known, part)) in fields.split(SEPARATOR).zip(parts).enumerate() {
            if index > 0 {
                text.push(SEPARATOR);
            }
            let start = text.len();
            let _ = match later.get(index).and_then(|access| access.as_ref()?.value(end?, &ThreadFacts::UNKNOWN)) {
                Some(value) => write!(text, "{value}"),
                None if part.is_track() => write!(text, "{}", track.0),
                None => text.write_str(known),
            };
            spell_out_separators(text, start);
        }
    }
}

fn spell_out_separators(text: &mut String, start: usize) {
    if text[start..].contains(SEPARATOR) {
        let spelled_out = text.split_off(start).replace(SEPARATOR, "\\x00");
        text.push_str(&spelled_out);
    }
}
