//! The table of spans, in the order in which they close.

use arrow_schema::DataType::{Boolean, UInt64, Utf8};
use arrow_schema::SchemaRef;
use tracemill_core::{Event, PerClass};

use super::column::{Column, Rows};
use super::records::Gathering;
use super::types::{schema, thread_type, time_type};
use crate::analysis::results::{Begun, Closed, Ending, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::tracks::TrackId;
use crate::output::print::json;
use crate::output::print::out::Out;
use crate::output::print::template::{Builder, Template};
use crate::output::slab::{NOTHING, Slab};

pub struct SpanTable {
    rows: Rows,
    templates: PerClass<Template>,
    /// The fields of each open span's first event, as JSON.
    begins: Slab<Vec<u8>>,
    json: Out,
    /// By track: its name, and its thread's revision when that was made.
    track_names: Vec<Option<(u32, String)>>,
}

pub fn span_schema(has_wide_times: bool) -> SchemaRef {
    let columns = [
        ("ts", time_type(has_wide_times)),
        ("name", Utf8),
        ("track", Utf8),
        ("host", Utf8),
        ("dur", UInt64),
        ("self", UInt64),
        ("depth", UInt64),
        ("pid", UInt64),
        ("tid", UInt64),
        ("cpu", UInt64),
        ("id", UInt64),
        ("parent", UInt64),
        ("kind", Utf8),
        ("unwound", Boolean),
        ("dur_in_range", UInt64),
        ("begin_fields", Utf8),
        ("end_fields", Utf8),
        ("thread", thread_type()),
        ("source", Utf8),
    ];
    schema(columns.into_iter().map(|(name, ty)| (name.into(), ty)))
}

impl SpanTable {
    pub fn new(schema: SchemaRef) -> Self {
        let rows = Rows::new(schema);
        Self {
            rows,
            templates: PerClass::default(),
            begins: Slab::default(),
            json: Out::default(),
            track_names: Vec::new(),
        }
    }

    fn write_fields(&mut self, event: Event<'_>) {
        self.json.truncate(0);
        self.templates
            .get(event, |class| Builder::build(|text| json::fields(text, class)))
            .write(&mut self.json, event);
    }

    fn update_track_name(&mut self, scene: &Scene, track: TrackId) {
        let revision = scene.track(track).thread().map_or(0, |thread| scene.threads().get(thread).revision);
        self.track_names.resize(self.track_names.len().max(track.index() + 1), None);
        let known = &mut self.track_names[track.index()];
        if known.as_ref().is_none_or(|(made_at, _)| *made_at != revision) {
            *known = Some((revision, scene.track_name(track)));
        }
    }
}

impl Gathering for SpanTable {
    fn rows(&mut self) -> &mut Rows {
        &mut self.rows
    }
}

impl Results for SpanTable {
    fn open(&mut self, _: &Scene, begun: &Begun, _: Seat<'_>, _: Option<u64>, event: Option<Event<'_>>) -> u32 {
        let Some(event) = event.filter(|_| begun.is_picked) else { return NOTHING };
        self.write_fields(event);
        let (token, fields) = self.begins.take(Vec::new);
        fields.clear();
        fields.extend_from_slice(self.json.as_bytes());
        token
    }

    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        if !span.counts() {
            self.begins.give_back(span.begun.token);
            return;
        }
        let track = span.seat.track;
        self.update_track_name(scene, track);
        if let Some(event) = event {
            self.write_fields(event);
        }
        let threads = scene.threads();
        let process = scene.process_of(track);
        // Like an event's, these two are the ids that a program sees.
        let owner = scene.track(track).thread().map(|thread| threads.get(thread));
        let inner = owner.and_then(|owner| owner.inner.as_deref());
        let thread = threads.facts(span.begun.thread);

        let mut columns = self.rows.columns.iter_mut();
        let mut next = || columns.next().expect("the schema has a column for each value");
        next().time(span.begun.start);
        text(next(), Some(scene.names().text(span.begun.name)));
        text(next(), self.track_names[track.index()].as_ref().map(|(_, name)| name));
        text(next(), threads.host_name(process));
        next().word(span.duration);
        next().word(span.own);
        next().word(span.seat.depth as u64);
        number(next(), inner.and_then(|inner| inner.pid).or(threads.process(process).pid));
        number(next(), inner.map(|inner| inner.tid).or(owner.and_then(|owner| owner.tid)));
        number(
            next(),
            scene.cpu_of(track).or_else(|| scene.tables.subjects.placement(span.begun.thread)?.cpu.number()),
        );
        next().word(span.begun.id);
        number(next(), span.seat.parent.map(|parent| parent.id));
        text(next(), Some(scene.names().kind(span.begun.name).as_str()));
        next().word((span.ending == Ending::Unwound).into());
        next().word(span.inside);
        text(next(), self.begins.give_back(span.begun.token));
        text(next(), event.map(|_| self.json.as_bytes()));
        next().thread(&thread);
        text(next(), scene.names().source(span.begun.name));
        self.rows.count += 1;
    }
}

fn text(column: &mut Column, text: Option<impl AsRef<[u8]>>) {
    if let Some(text) = text { column.bytes(text.as_ref()) } else { column.null() }
}

fn number(column: &mut Column, number: Option<u64>) {
    if let Some(number) = number { column.word(number) } else { column.null() }
}
