//! Gives the selected events to a format's writer.

use std::path::Path;

use foldhash::HashSet;
use tracemill_core::text::grouped;
use tracemill_core::{Error, Event, Kind, Nanos, Note, NoteKind, Omissions, Placement, Result, Sink, StreamId};

use crate::analysis::kind::SpanKind;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Results, Seat};
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::spans::SpanOptions;
use crate::analysis::system::ThreadId;
use crate::analysis::tracks::{Track, TrackId};
use crate::engine::options::Options;
use crate::engine::outcome::Outcome;
use crate::engine::scan::{Events, Job, Needs};
use crate::engine::trace::Trace;

/// Tells a writer where each event belongs. An event stays one event, so it can be half of one span at most.
struct Placer {
    sink: Box<dyn Sink>,
    /// Of the event at hand.
    half: Option<Half>,
    /// The ids of the open spans whose beginning is not written as one.
    unwritten: HashSet<u64>,
    /// How many of those were measured.
    lost_spans: u64,
    failure: Option<Error>,
}

struct Half {
    kind: Kind,
    track: TrackId,
    name: NameId,
}

/// Writes the events, and reports what the format could not keep. Messages call the output `shown`.
pub fn copy(trace: &Trace, mut sink: Box<dyn Sink>, spans: &SpanOptions, shown: &Path) -> Result<Outcome> {
    let job = Job::new(trace, Needs::ORDERED);
    let mut lost_spans = 0;
    let mut outcome = if sink.needs_placements() {
        let placer = Placer { sink, half: None, unwritten: HashSet::default(), lost_spans: 0, failure: None };
        let (analysed, verdict) = Study::new(trace, spans)?.of_selected_events().run(placer)?;
        sink = analysed.results.sink;
        lost_spans = analysed.results.lost_spans;
        verdict.outcome
    } else if let Some(sink) = sink.by_stream().filter(|_| !trace.criteria.needs_merge()) {
        job.fold(|| (), |(), batch, _| sink.batch(batch))?.1
    } else {
        let mut events = Events::new(job);
        while let Some(event) = events.next_with(&mut |stream, note| tell(&mut *sink, stream, note))? {
            sink.event(event)?;
        }
        events.outcome().clone()
    };
    let mut omissions = sink.finish()?;
    omissions.add("spans that begin with the event that ends another, such as a CPU's slices", lost_spans);
    report_omissions(&omissions, shown, trace.options(), &mut outcome)?;
    Ok(outcome)
}

/// What an output could not hold is a warning, and in strict reading an error.
pub fn report_omissions(omissions: &Omissions, shown: &Path, options: &Options, outcome: &mut Outcome) -> Result<()> {
    for (what, count) in omissions.iter() {
        let note = Note::warning(shown, format_args!("not kept: {what} ({})", grouped(count)));
        if options.strict {
            return Err(Error::new(note).about(shown).advise("Without --strict, this is a warning."));
        }
        outcome.record(&note, options)?;
    }
    omissions.remarks.iter().try_for_each(|note| outcome.record(note, options))
}

fn tell(sink: &mut dyn Sink, stream: StreamId, note: &Note) -> Result<()> {
    match note.kind {
        NoteKind::Loss => return sink.loss(stream, note),
        NoteKind::LossEnd => sink.loss_end(stream),
        _ => {}
    }
    Ok(())
}

impl Placer {
    fn keep_failure(&mut self, written: Result<()>) {
        self.failure = self.failure.take().or(written.err());
    }
}

impl Results for Placer {
    fn open(
        &mut self,
        scene: &Scene,
        begun: &Begun,
        seat: Seat<'_>,
        duration: Option<u64>,
        _: Option<Event<'_>>,
    ) -> u32 {
        if self.half.is_some() || matches!(scene.names().kind(begun.name), SpanKind::Cpu | SpanKind::Idle) {
            self.unwritten.insert(begun.id);
        } else if duration.is_none() {
            self.half = Some(Half { kind: Kind::Begin, track: seat.track, name: begun.name });
        }
        // A span may move to another thread's track, and must end where it began.
        seat.track.0
    }

    fn close(&mut self, _: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        let is_unwritten = self.unwritten.remove(&span.begun.id);
        if is_unwritten || (event.is_some() && self.half.is_some()) {
            self.lost_spans += u64::from(span.counts());
        } else if event.is_some() {
            self.half = Some(Half { kind: Kind::End, track: TrackId(span.begun.token), name: span.begun.name });
        }
    }

    fn gap(&mut self, _: &Scene, stream: StreamId, note: &Note, _: Nanos) {
        let told = tell(&mut *self.sink, stream, note);
        self.keep_failure(told);
    }

    fn after_event(&mut self, scene: &mut Scene, thread: ThreadId, event: Event<'_>) {
        let half = self.half.take();
        let own_track = || scene.tables.tracks.id(Track::Thread(thread)).unwrap_or(TrackId::NONE);
        let track = half.as_ref().map(|half| half.track).unwrap_or_else(own_track);
        let facts = scene.threads().facts(thread);
        let is_call_stack = track == scene.tables.tracks.of_thread(thread);
        let is_threads = is_call_stack || scene.track(track).thread().is_some();
        let placement = Placement {
            track: track.0,
            pid: event.pid().or(facts.pid).filter(|_| is_threads),
            tid: event.tid().or(facts.tid).filter(|_| is_call_stack),
            half: half.map(|half| (half.kind, scene.names().text(half.name))),
        };
        let written = self.sink.placed(event, &placement);
        self.keep_failure(written);
    }

    fn flush(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}
