//! What the timeline formats share: slices that nest on every track, whatever the spans do.

pub mod chrome;
pub mod perfetto;
mod spool;

use std::path::Path;
use std::sync::Arc;

use tracemill_core::{
    Event, EventClass, Locator, Material, Nanos, Note, Omissions, PerClass, Result, Scope, Shown, Sink, StreamInfo,
    Type,
};

use self::spool::Spool;
use crate::analysis::spans::SpanOptions;
use crate::analysis::spans::builder::{Builder, NameId, Scene, Span, Watcher};
use crate::analysis::spans::conventions::Conventions;
use crate::analysis::spans::tracks::{Frame, TrackId};
use crate::output::print::out::Out;

/// A track as it is written: whole spans that overlap without nesting go to further rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub track: TrackId,
    pub index: u32,
}

pub enum Slice<'a> {
    /// It has no event if that has nothing to show, or if a span goes on after one that it began within has ended.
    Begin(NameId, Option<Event<'a>>),
    End(Option<Event<'a>>),
    /// An end that the trace does not have.
    Unended,
    Whole(NameId, u64, Event<'a>),
    Moment(NameId, Event<'a>),
}

/// A timeline format.
pub trait Encoding: Send {
    fn slice(&mut self, out: &mut Out, scene: &Scene, row: Row, time: Nanos, slice: Slice<'_>);

    /// Marks loss or damage.
    fn gap(&mut self, out: &mut Out, time: Nanos, text: &str);

    fn finish(&mut self, out: &mut Out, scene: &Scene, omissions: &mut Omissions);
}

pub struct Export<E> {
    file: Spool,
    builder: Builder<Slicer<E>>,
    /// Loss and damage, which are shown at the next event unless they have a time.
    gaps: Vec<(Option<Nanos>, String)>,
    last: Nanos,
}

struct Slicer<E> {
    encoding: E,
    out: Out,
    /// For each track and row, the ends of the whole spans that are open.
    ends: Vec<Vec<Vec<Nanos>>>,
    /// For a class whose fields may say nothing: the one field that is then false or empty.
    details: PerClass<Option<Locator>>,
}

impl<E: Encoding> Export<E> {
    pub fn new(path: &Path, encoding: E, options: &SpanOptions, material: &Material<'_>) -> Self {
        let builder = Builder::new(
            Conventions::new(options, material),
            Slicer { encoding, out: Out::default(), ends: Vec::new(), details: PerClass::default() },
        );
        Self { file: Spool::new(path), builder, gaps: Vec::new(), last: 0 }
    }

    fn show_gaps(&mut self) {
        let Slicer { encoding, out, .. } = &mut self.builder.state.watcher;
        self.gaps.drain(..).for_each(|(time, text)| encoding.gap(out, time.unwrap_or(self.last), &text));
    }
}

impl<E: Encoding> Sink for Export<E> {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        self.last = event.time();
        if !self.gaps.is_empty() {
            self.show_gaps();
        }
        self.builder.event(event);
        let out = &mut self.builder.state.watcher.out;
        if out.len() >= 512 << 10 {
            self.file.take(out)?;
        }
        Ok(())
    }

    fn loss(&mut self, stream: &Arc<StreamInfo>, note: &Note) -> Result<()> {
        self.gaps.push((note.time, format!("{} in {}", note.reason, stream.name)));
        Ok(())
    }

    fn damage(&mut self, stream: &Arc<StreamInfo>, note: &Note) {
        self.gaps.push((None, format!("damage in {}: {}", stream.name, note.reason)));
    }

    fn finish(mut self: Box<Self>) -> Result<Omissions> {
        self.show_gaps();
        let mut omissions = Omissions::default();
        let advice = "A slice with no end is drawn to where that became clear, and marked `unmatched`; an end with no begin is a moment.";
        omissions.remarks.extend(self.builder.finish().note().map(|note| note.advise(advice)));
        let state = &mut self.builder.state;
        state.watcher.encoding.finish(&mut state.watcher.out, &state.scene, &mut omissions);
        self.file.take(&mut state.watcher.out)?;
        self.file.finish().map(|()| omissions)
    }
}

impl<E: Encoding> Slicer<E> {
    #[inline(always)]
    fn put(&mut self, scene: &Scene, track: TrackId, time: Nanos, slice: Slice<'_>) {
        self.encoding.slice(&mut self.out, scene, Row { track, index: 0 }, time, slice);
    }

    /// The event, if its fields say more than its name does. Most of a call graph's do not, and would double its size.
    #[inline(always)]
    fn telling<'a>(&mut self, event: Event<'a>) -> Option<Event<'a>> {
        let detail = |class: &EventClass| match class.layout.members(Scope::Payload) {
            [name, other] if name.shown == Shown::AsName => {
                let may_be_blank = matches!(&other.ty, Type::Bool)
                    || matches!(&other.ty, Type::Array(array) if array.length.is_none());
                class.layout.locate(Scope::Payload, &[&other.name]).filter(|_| may_be_blank)
            }
            _ => None,
        };
        self.details.get(event, detail).as_ref().is_none_or(|detail| detail.slot(event) != 0).then_some(event)
    }

    /// The first row of a track on which a whole span nests.
    fn row(&mut self, track: TrackId, start: Nanos, end: Nanos) -> Row {
        if self.ends.len() <= track as usize {
            self.ends.resize_with(track as usize + 1, Vec::new);
        }
        let rows = &mut self.ends[track as usize];
        let nests = |ends: &mut Vec<Nanos>| {
            while ends.pop_if(|open| *open <= start).is_some() {}
            ends.last().is_none_or(|&open| end <= open)
        };
        let index = rows.iter_mut().position(nests).unwrap_or_else(|| {
            rows.push(Vec::new());
            rows.len() - 1
        });
        rows[index].push(end);
        Row { track, index: index as u32 }
    }
}

impl<E: Encoding> Watcher for Slicer<E> {
    const MOMENTS: bool = true;

    #[inline(always)]
    fn open(&mut self, scene: &Scene, track: TrackId, frame: &Frame, event: Event<'_>) -> u32 {
        if let Some((duration, _)) = frame.whole {
            let row = self.row(track, frame.start, frame.start + Nanos::from(duration));
            self.encoding.slice(&mut self.out, scene, row, frame.start, Slice::Whole(frame.name, duration, event));
        } else {
            let event = self.telling(event);
            self.put(scene, track, frame.start, Slice::Begin(frame.name, event));
        }
        0
    }

    #[inline(always)]
    fn close(&mut self, scene: &Scene, span: &Span, event: Option<Event<'_>>) {
        if let Some(event) = event {
            let event = self.telling(event);
            let (within, end) = (
                &scene.tracks.all[span.track as usize].stack[span.depth..],
                span.frame.start + Nanos::from(span.duration),
            );
            within.iter().for_each(|_| self.put(scene, span.track, end, Slice::End(None)));
            self.put(scene, span.track, end, Slice::End(event));
            within.iter().for_each(|frame| self.put(scene, span.track, end, Slice::Begin(frame.name, None)));
        }
    }

    fn abandon(&mut self, scene: &Scene, track: TrackId, _: &Frame, time: Nanos) {
        self.put(scene, track, time, Slice::Unended);
    }

    fn moment(&mut self, scene: &Scene, track: TrackId, name: NameId, event: Event<'_>) {
        self.put(scene, track, event.time(), Slice::Moment(name, event));
    }
}

/// The process and thread ids to write for rows: the trace's own where they fit 31 bits and are not taken.
#[derive(Default)]
pub struct Numbers {
    pids: foldhash::HashMap<u32, u32>,
    /// Each row in the order in which it was met, with its ids.
    pub rows: Vec<(Row, u32, u32)>,
    taken: foldhash::HashSet<(u32, u32)>,
}

impl Numbers {
    /// Made-up ids start above Linux's own.
    const MADE_UP: u32 = 1 << 23;

    pub fn add(&mut self, scene: &Scene, row: Row) -> (u32, u32) {
        let track = &scene.tracks.all[row.track as usize];
        let mut claim = |scope: u32, own: Option<u64>| {
            // Perfetto takes 0 for the idle task, or for a process's main thread, and drops the slices that then overlap.
            let own = own.and_then(|own| u32::try_from(own).ok()).filter(|own| (1..=i32::MAX as u32).contains(own));
            own.into_iter()
                .chain(Self::MADE_UP + self.taken.len() as u32..)
                .find(|&id| self.taken.insert((scope, id)))
                .unwrap_or(0)
        };
        let pid = *self
            .pids
            .entry(track.process)
            .or_insert_with(|| claim(u32::MAX, scene.tracks.processes[track.process as usize].pid));
        let tid = claim(pid, track.tid.filter(|_| track.title.is_none() && row.index == 0));
        self.rows.push((row, pid, tid));
        (pid, tid)
    }
}
