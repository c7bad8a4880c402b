//! The text of a span's group, from the event that begins it.

use std::fmt::Write;
use std::sync::Arc;

use tracemill_core::{Event, PerClass, Result};

use super::options::AccountOptions;
use crate::analysis::checkpoint::unusable;
use crate::analysis::results::Begun;
use crate::analysis::scene::Scene;
use crate::analysis::tracks::TrackId;
use crate::engine::field::{Access, FieldPath};
use crate::engine::select::names::{self, Wanted};
use crate::engine::trace::Trace;

/// Stands between the parts of a group's text.
pub const SEPARATOR: char = '\0';
/// Groups by the track, which is mostly a thread's.
const THREAD: &str = "thread";
/// Of the keys, these say where an event happened. Grouping by any other would split nothing or everything, so there a
/// field of the same name goes first.
const PLACES: [&str; 5] = ["stream", "host", "pid", "tid", "cpu"];

/// The checked `--group-by` options.
pub struct Groupings {
    /// `None` for [`THREAD`].
    paths: Vec<Option<FieldPath>>,
    stream_names: Vec<String>,
}

/// One thread's compiled form of them.
pub struct Grouper {
    groupings: Arc<Groupings>,
    accesses: PerClass<Vec<Option<Access>>>,
}

impl Groupings {
    /// `None` if there are none.
    pub fn new(trace: &Trace, options: &AccountOptions) -> Result<Option<Arc<Self>>> {
        let path = |text: &str| match text {
            THREAD => None,
            _ if PLACES.contains(&text) => Some(FieldPath::new(text)),
            _ => Some(FieldPath::new(text).preferring_field()),
        };
        let paths: Vec<_> = options.groupings().map(path).collect();
        if options.spans.checkpoint.is_some() && paths.iter().any(Option::is_some) {
            return Err(unusable("the spans that are open at it have no fields to group by"));
        }
        names::check(trace, &paths.iter().flatten().map(Wanted::Field).collect::<Vec<_>>())?;
        Ok((!paths.is_empty()).then(|| Arc::new(Self { paths, stream_names: trace.opened.distinct_stream_names() })))
    }

    /// Whether the groups are as few as the threads.
    pub fn are_threads(&self) -> bool {
        self.paths.iter().all(Option::is_none)
    }

    pub fn has_threads(&self) -> bool {
        self.paths.iter().any(Option::is_none)
    }

    /// A group's text with its tracks named. That is left to the end, since threads are renamed.
    pub fn name_tracks(&self, text: &str, scene: &Scene) -> String {
        let part = |(part, path): (&str, &Option<FieldPath>)| match part.parse() {
            Ok(track) if path.is_none() => scene.track_label(TrackId(track)),
            _ => part.into(),
        };
        text.split(SEPARATOR).zip(&self.paths).map(part).collect::<Vec<_>>().join(&SEPARATOR.to_string())
    }
}

impl Grouper {
    pub fn new(groupings: &Arc<Groupings>) -> Self {
        Self { groupings: groupings.clone(), accesses: PerClass::default() }
    }

    /// Writes what the beginning of a span tells of its group, with an empty part for each track.
    pub fn write_fields(&mut self, text: &mut String, scene: &Scene, begun: &Begun, event: Option<Event<'_>>) {
        let Groupings { paths, stream_names } = &*self.groupings;
        let thread = scene.threads().facts(begun.thread);
        let compile = |class: &_| paths.iter().map(|path| Access::new(path.as_ref()?, class)).collect();
        let accesses = event.map(|event| &*self.accesses.get(event, compile));
        for (index, path) in paths.iter().enumerate() {
            if index > 0 {
                text.push(SEPARATOR);
            }
            let start = text.len();
            // Writing to a string cannot fail.
            let _ = match event.zip(accesses.and_then(|accesses| accesses[index].as_ref())) {
                _ if path.is_none() => Ok(()),
                Some((event, Access::Stream)) => text.write_str(&stream_names[event.batch().stream_id.index()]),
                Some((event, access)) => match access.value(event, &thread) {
                    Some(value) => write!(text, "{value}"),
                    None => text.write_str("(none)"),
                },
                None => text.write_str("(none)"),
            };
            if text[start..].contains(SEPARATOR) {
                let spelled_out = text.split_off(start).replace(SEPARATOR, "\\x00");
                text.push_str(&spelled_out);
            }
        }
    }

    /// Completes that text with the track on which the span has ended.
    pub fn write_group(&self, text: &mut String, fields: &str, track: TrackId) {
        for (index, (part, path)) in fields.split(SEPARATOR).zip(&self.groupings.paths).enumerate() {
            if index > 0 {
                text.push(SEPARATOR);
            }
            let _ = if path.is_none() { write!(text, "{}", track.0) } else { text.write_str(part) };
        }
    }
}
