//! Reads a trace once, and cuts it into chapters. Another thread files them meanwhile.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use tracemill_core::{Error, Nanos, Note, Result, TimeRange};

use super::analyses::{Analyses, analyses};
use super::cache::stamp_of_files;
use super::chapters::Extent;
use super::contents::Index;
use super::facts::{Facts, RATE_STEPS, StoredNote};
use super::filing::{Draft, Filing};
use super::item::{Item, Time, time};
use super::items::{NO_TIMES, Recorder};
use crate::analysis::checkpoint::encode;
use crate::analysis::driver::Driver;
use crate::analysis::findings::Census;
use crate::analysis::names::Names;
use crate::analysis::run::Study;
use crate::analysis::states::Recorded;
use crate::analysis::step::Analysis;
use crate::engine::control::JobControl;
use crate::engine::outcome::Outcome;
use crate::engine::paths::absolute;
use crate::engine::scan::{Bookmark, Needs};
use crate::output::stats::Histogram;

/// The events between two bookmarks, and how many such strides a chapter has at least.
const STRIDE: u64 = 1 << 15;
const LEAST_STRIDES: u64 = 4;
/// Saving takes time, so a chapter has an event for every so many bytes of state.
const STATE_BYTES_PER_EVENT: u64 = 24;
/// Where checkpoints have taken more than this share of the trace's size, chapters are that many times as long, up to so
/// many strides. The first have the whole state and not only its changes, so they get some room beyond that.
const CHECKPOINT_SHARE: f64 = 0.02;
const FIRST_ROOM: f64 = 2e6;
const MOST_STRIDES: u64 = 16;
const FACTS_INTERVAL: Duration = Duration::from_millis(100);

/// Why there is no index.
pub enum Failure {
    Reading(Error),
    Writing(io::Error),
}

/// The reading side.
struct Cutter<'a> {
    study: &'a Study,
    control: &'a JobControl,
    checkpoint_bytes: &'a AtomicU64,
    driver: Driver<Analyses, Recorder>,
    drafts: SyncSender<Draft>,
    spare_lists: Receiver<Vec<Item>>,
    stride: u64,
    rate: Histogram,
    /// Of the chapter at hand.
    first_event: u64,
    times: TimeRange,
    state_bytes: u64,
    filed_names: usize,
    facts_due: Instant,
}

/// Fills an empty index. The study selects nothing, and its jobs report to `control`.
pub fn build(index: &Index, study: &Study, control: &JobControl) -> Result<Outcome, Failure> {
    let stride = study.trace().options().run_events.map_or(STRIDE, |events| events as u64);
    index.write().head.stride = stride;
    let checkpoint_bytes = AtomicU64::new(0);
    let (drafts, received) = sync_channel(1);
    let (spare, spare_lists) = channel();
    let cutter = Cutter {
        study,
        control,
        checkpoint_bytes: &checkpoint_bytes,
        driver: study.driver(analyses(study).map_err(Failure::Reading)?, Recorder::new(study.setup(), false)),
        drafts,
        spare_lists,
        stride,
        rate: Histogram::new(RATE_STEPS),
        first_event: 0,
        times: NO_TIMES,
        state_bytes: 0,
        filed_names: 0,
        facts_due: Instant::now(),
    };
    let mut filing = Filing::new(index, &checkpoint_bytes);
    std::thread::scope(|scope| {
        let filer = scope.spawn(move || {
            for draft in received {
                let _ = spare.send(filing.file(draft)?);
            }
            Ok(())
        });
        let outcome = cutter.run();
        filer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Failure::Writing)?;
        outcome.map_err(Failure::Reading)
    })
}

/// The warnings of a timeline, beside those of its spans.
pub fn further_warnings(study: &Study, times: Option<TimeRange>) -> Vec<Note> {
    let mut notes = Recorded::new(study.setup()).warnings_on_states();
    if times.is_some_and(|times| [times.begin, times.end].iter().any(|&nanos| Nanos::from(time(nanos)) != nanos)) {
        let reason = "times more than 292 years from the clock's origin are drawn at that limit";
        notes.push(Note::warning("".as_ref(), reason).advise("Move them with --clock-offset or --shift."));
    }
    notes
}

impl Cutter<'_> {
    fn run(mut self) -> Result<Outcome> {
        let mut events = self.study.events(Needs { bookmark_every: Some(self.stride), ..Needs::ORDERED });
        while let Some(run) = events.next_run()? {
            self.driver.run(&run)?;
            let times = std::mem::replace(&mut self.driver.results.times, NO_TIMES);
            if run.len() > 0 {
                self.rate.add_run(&run, times);
                self.times = self.times.union(times);
            }
            let outcome = events.outcome();
            if let Some(bookmark) = run.bookmark.as_ref().filter(|_| self.is_long_enough(outcome.events)) {
                let facts = (Instant::now() >= self.facts_due).then(|| self.facts(outcome));
                self.end_chapter(outcome.events, Some(bookmark), facts)?;
            }
        }
        self.driver.finish()?;

        let read = events.outcome();
        let mut outcome = self.study.judge(&[&self.driver], read.clone())?.outcome;
        self.study.warn(&mut outcome, further_warnings(self.study, self.rate.range), &self.driver.scene)?;
        let inputs = &self.study.trace().opened.paths;
        let symbol_files: Vec<_> =
            self.study.symbolizer().tried_files().iter().map(|path| absolute(path).into()).collect();
        let facts = Facts {
            symbol_stamp: stamp_of_files(&symbol_files),
            symbol_files,
            symbol_notes: StoredNote::all(&self.study.symbolizer().warnings()?, inputs),
            later_notes: StoredNote::all(&outcome.notes[read.notes.len()..], inputs),
            ..self.facts(read)
        };
        self.end_chapter(read.events, None, Some(facts))?;
        Ok(outcome)
    }

    fn is_long_enough(&self, events_so_far: u64) -> bool {
        let events = events_so_far - self.first_event;
        let strides = events / self.stride;
        let room = FIRST_ROOM + CHECKPOINT_SHARE * self.control.bytes_read() as f64;
        let fullness = self.checkpoint_bytes.load(Ordering::Relaxed) as f64 / room;
        let has_room = strides as f64 >= (fullness * LEAST_STRIDES as f64).floor();
        let is_worth_saving =
            events >= self.state_bytes / STATE_BYTES_PER_EVENT && (has_room || strides >= MOST_STRIDES);
        // Tests have short strides, to get many chapters.
        strides >= LEAST_STRIDES && (is_worth_saving || self.stride != STRIDE)
    }

    fn end_chapter(&mut self, events_so_far: u64, bookmark: Option<&Bookmark>, facts: Option<Facts>) -> Result<()> {
        let times = std::mem::replace(&mut self.times, NO_TIMES);
        let latest = self.rate.range.map_or(Time::MIN, |range| time(range.end));
        let tables = &self.driver.scene.tables;
        let extent = Extent {
            first_event: self.first_event,
            events: events_so_far - self.first_event,
            earliest: time(times.begin),
            latest,
            horizon: latest.max(time(self.driver.analysis.horizon())),
            spans_begun: tables.spans_begun,
        };
        let mut names = Names::default();
        match bookmark {
            Some(_) => names.extend(&tables.names, self.filed_names),
            None => names.clone_from(&tables.names),
        }
        self.filed_names = tables.names.count();
        let state = self.driver.save()?;
        self.state_bytes = state.len() as u64;
        self.first_event = events_so_far;

        let boundary = time(self.driver.time());
        let recorder = &mut self.driver.results;
        recorder.first_span = extent.spans_begun;
        recorder.boundary = boundary;
        let mut next_items = self.spare_lists.try_recv().unwrap_or_default();
        next_items.clear();
        let draft = Draft {
            extent,
            duration: if extent.events > 0 { time(times.end).abs_diff(extent.earliest) } else { 0 },
            items: std::mem::replace(&mut recorder.items, next_items),
            rows_of_programs: std::mem::take(&mut recorder.rows_of_programs),
            bookmark: bookmark.map(encode).transpose()?,
            state,
            names,
            bytes_read: self.control.bytes_read(),
            facts,
        };
        // If the other thread has ended, its error is the one that counts.
        self.drafts.send(draft).map_err(|_| Error::cancelled())
    }

    fn facts(&mut self, read: &Outcome) -> Facts {
        self.facts_due = Instant::now() + FACTS_INTERVAL;
        let mut census = Census::default();
        census.add(&self.driver.scene.tables.findings, self.driver.scene.names());
        let ends = self.driver.scene.tables.extents.iter().flatten().map(|extent| time(extent.end));
        Facts {
            events: read.events.saturating_sub(self.driver.scene.system.side_band_records),
            first_end: ends.fold(Time::MAX, Time::min),
            rate: self.rate.clone(),
            marks: self.driver.results.marks(&self.driver.scene),
            ..Facts::of(read, &census, &self.study.trace().opened.paths)
        }
    }
}
