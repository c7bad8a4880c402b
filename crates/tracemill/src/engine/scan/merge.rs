//! Merges the streams' batches by time, and cuts the order into runs.
//!
//! Each stream is a lane, which holds one batch. These hold from one run to the next:
//!
//! - A lane has no batch only if its stream has ended, and the tree has the key of each lane's next event. The one
//!   exception is the `spent` lane, which is loaded before the tree is used again.
//! - A run that is given may be empty, if a gate has let nothing pass. `None` means the end alone: all streams have
//!   ended, the limit is reached, or a strict job has met a breach.
//! - An error may leave a lane without its batch and the tree stale. Neither is touched again: every later call, from
//!   any thread, gets the same error.

use std::sync::Arc;

use tracemill_core::{Error, Nanos, Result};

use super::bookmark::{Bookmark, EventPlace};
use super::feed::{Feed, ReadAhead};
use super::gate::Gate;
use super::job::{Job, Worker};
use super::loan::Loan;
use super::losses::LossSieve;
use super::run::{Notice, Place, Run};
use super::tournament::{END, Key, Packing, play, replay};

/// A run ends at this many events or notes, or once it has taken batches that weigh this much.
pub const RUN_EVENTS: usize = 4096;
const RUN_BYTES: usize = 1 << 20;
/// The first runs are shorter and grow by this much, for a small job's time goes into touching fresh memory.
const FIRST_RUN_EVENTS: usize = 512;
const RUN_GROWTH: usize = 48;

/// The time zero of a stream with no clock, whose events come first.
const TIMELESS: Nanos = -1 << 100;

pub struct Merger {
    job: Arc<Job>,
    pub ahead: Arc<ReadAhead>,
    lanes: Vec<Lane>,
    packing: Packing,
    /// Empty until the first run.
    tree: Vec<Key>,
    /// For each lane, the key after the one that it has in the tree. Each winner waits for the one before, and this
    /// is one load away where the lane's own keys are three.
    following: Vec<Key>,
    /// The lane whose batch the last run used up. Whoever takes the next run decodes on, and so has that in its cache.
    spent: Option<usize>,
    /// The number of the latest run, from 1.
    runs: u64,
    /// How many more events may be given.
    left: u64,
    previous: Option<(Nanos, u64)>,
    gate: Option<Box<dyn Gate>>,
    losses: LossSieve,
    /// How many events were given since the last bookmark.
    unmarked: u64,
    failure: Option<Error>,
}

struct Lane {
    feed: Feed,
    /// It has at least one event.
    batch: Option<Arc<Loan>>,
    /// The index of its next record. Were it as narrow as `part`, one load would take both, and stall behind the store.
    next: usize,
    /// The batch's first event takes its turn no earlier than this, which counts like its records' times.
    held_until: u64,
    /// The keys of the batch's events, and then [`END`] twice.
    keys: Vec<Key>,
    /// The last run that has the batch among its parts, and where.
    run: u64,
    part: u32,
}

/// How many events a run may have.
#[derive(Clone, Copy)]
struct Room {
    most: usize,
    /// With room for fewer than this, a further batch is left for the next run to decode.
    worth_a_batch: usize,
}

impl Merger {
    pub fn new(job: &Arc<Job>) -> Self {
        Self {
            job: job.clone(),
            ahead: Arc::new(ReadAhead::new(job.streams().len())),
            lanes: job.streams().iter().map(|&stream| Lane::new(Feed::new(job, stream))).collect(),
            packing: Packing::new(0, 0),
            tree: Vec::new(),
            following: vec![END; job.streams().len()],
            spent: None,
            runs: 0,
            left: job.criteria.limit.unwrap_or(u64::MAX),
            previous: None,
            losses: LossSieve::default(),
            gate: job.trace.criteria.gate.as_ref().map(|make| make()),
            unmarked: 0,
            failure: None,
        }
    }

    /// The next run, or `None` at the end.
    pub fn next(&mut self, worker: &mut Worker) -> Result<Option<Run>> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        if self.left == 0 || self.lanes.is_empty() {
            return Ok(None);
        }
        self.runs += 1;
        let mut run = self.cut_run(worker).inspect_err(|error| self.failure = Some(error.clone()))?;
        if run.len() == 0 && run.notices.is_empty() {
            return Ok(None);
        }
        self.left = self.left.saturating_sub(run.len() as u64);
        if let Some(gate) = &mut self.gate {
            let offered = run.len();
            let verdicts = gate.judge(&run);
            if gate.is_for_cut() {
                let trace = &self.job.trace;
                self.losses.sift(&mut run, |stream| trace.criteria.range(trace.opened.stream(stream).source));
            }
            run.retain(&verdicts);
            run.threads = gate.take_threads();
            run.descriptions = gate.take_descriptions();
            self.job.excuse(offered - run.len());
            while let Some(note) = gate.take_warning() {
                run.notices.push(Notice { place: run.len(), stream: self.job.streams()[0], note: Some(note) });
            }
            if gate.is_shut() {
                self.left = 0;
            }
        }
        if let Some(last) = run.len().checked_sub(1).map(|index| run.event(index)) {
            self.previous = last.ts().zip(last.cycles()).or(self.previous);
        }
        Ok(Some(run))
    }

    /// The run is empty only if every lane has ended.
    fn cut_run(&mut self, worker: &mut Worker) -> Result<Run> {
        let room = self.room();
        let mut run = Run { order: Vec::with_capacity(room.most), previous: self.previous, ..Run::default() };
        if self.tree.is_empty() {
            self.start(&mut run, worker)?;
        }
        let most_weight = self.job.needs.run_scale * RUN_BYTES;
        while self.left > 0 && run.notices.len() < RUN_EVENTS && (run.weight < most_weight || run.len() == 0) {
            let Some(index) = self.spent.take().or_else(|| self.take_events(&mut run, room.most)) else {
                if run.len() == room.most || self.tree[0] == END || self.lanes.len() == 1 {
                    break;
                }
                self.pack_anew();
                continue;
            };
            if run.len() > 0 && room.most - run.len() < room.worth_a_batch {
                self.spent = Some(index);
                break;
            }
            self.reload(index, &mut run, worker)?;
            run.weight += self.lanes[index].batch.as_ref().map_or(0, |batch| self.job.weigh(batch));
        }
        self.unmarked += run.len() as u64;
        if self.job.needs.bookmark_every.is_some_and(|every| self.unmarked >= every) {
            self.end_with_bookmark(&mut run, worker)?;
        }
        Ok(run)
    }

    /// Loads a lane whose batch is used up, and has its next event play.
    fn reload(&mut self, index: usize, run: &mut Run, worker: &mut Worker) -> Result<()> {
        self.load(index, run, worker)?;
        if self.lanes.len() > 1 {
            let key = self.pack(index);
            self.tree[0] = replay(&mut self.tree, index, key);
        }
        Ok(())
    }

    fn end_with_bookmark(&mut self, run: &mut Run, worker: &mut Worker) -> Result<()> {
        if let Some(index) = self.spent.take() {
            self.reload(index, run, worker)?;
        }
        let mut places = vec![EventPlace::END; self.lanes.len()];
        for lane in &self.lanes {
            if let Some(batch) = &lane.batch {
                let EventPlace { from, passed } = lane.feed.next_place;
                let waiting = batch.records.len() as u64 - lane.next as u64;
                places[lane.feed.stream.index()] = EventPlace { from, passed: passed - waiting };
            }
        }
        run.bookmark = Some(Bookmark(places));
        self.unmarked = 0;
        Ok(())
    }

    fn room(&self) -> Room {
        let growing = FIRST_RUN_EVENTS + RUN_GROWTH * self.runs.min(RUN_EVENTS as u64) as usize;
        let usual = self.job.options().run_events.unwrap_or(growing.min(RUN_EVENTS));
        let most = match self.job.needs.run_scale {
            1 => usual,
            scale => scale * self.job.options().run_events.unwrap_or(RUN_EVENTS),
        };
        let until_bookmark = self.job.needs.bookmark_every.map_or(u64::MAX, |every| every.max(1) - self.unmarked);
        Room { most: self.left.min(until_bookmark).min(most as u64) as usize, worth_a_batch: (usual / 2).max(1) }
    }

    /// Takes events until the run is full, the rest are far, or a lane's batch has ended, which is then named.
    #[inline(never)]
    fn take_events(&mut self, run: &mut Run, most: usize) -> Option<usize> {
        let tree = &mut self.tree[..];
        let lanes = &mut self.lanes[..];
        let following = &mut self.following[..lanes.len()];
        let number = self.runs;
        if let [lane] = lanes {
            let count = lane.batch.as_ref().filter(|_| run.len() < most)?.records.len();
            let part = lane.part_in(run, number);
            let end = count.min(lane.next + most - run.len());
            run.order.extend((lane.next as u32..end as u32).map(|record| Place { part, record }));
            lane.next = end;
            return (end == count).then_some(0);
        }
        let packing = self.packing;
        let mut winner = tree[0];
        let mut ended = None;
        // A vector of the loop's own stays in registers, and the test of its capacity spares `push` another.
        let mut order = std::mem::take(&mut run.order);
        while winner < packing.far() && order.len() < most && order.len() != order.capacity() {
            let index = packing.lane(winner);
            let lane = &mut lanes[index];
            order.push(Place { part: lane.part_in(run, number), record: lane.next as u32 });
            lane.next += 1;
            let key = std::mem::replace(&mut following[index], lane.keys[lane.next + 1]);
            if key == END {
                ended = Some(index);
                break;
            }
            winner = replay(tree, index, key);
        }
        tree[0] = winner;
        run.order = order;
        ended
    }

    fn start(&mut self, run: &mut Run, worker: &mut Worker) -> Result<()> {
        for lane in &mut self.lanes {
            lane.feed.cut_ahead(&self.ahead);
        }
        // Other threads read ahead from the first lane on, so this one starts at the last.
        for index in (0..self.lanes.len()).rev() {
            let first = run.notices.len();
            self.load(index, run, worker)?;
            run.notices[first..].reverse();
        }
        run.notices.reverse();
        self.pack_anew();
        Ok(())
    }

    fn pack_anew(&mut self) {
        let origin = self.lanes.iter().filter_map(Lane::next_turn).min();
        self.packing = Packing::new(self.lanes.len(), origin.unwrap_or(0));
        let keys: Vec<_> = (0..self.lanes.len()).map(|index| self.pack(index)).collect();
        self.tree = play(&keys);
    }

    /// Makes a lane's keys, and gives its next event's.
    fn pack(&mut self, index: usize) -> Key {
        let lane = &mut self.lanes[index];
        let key = lane.pack(self.packing, index);
        self.following[index] = if lane.batch.is_some() { lane.keys[lane.next + 1] } else { END };
        key
    }

    /// Moves a lane to its next batch with events, and gives the run the notes on the way.
    fn load(&mut self, index: usize, run: &mut Run, worker: &mut Worker) -> Result<()> {
        let lane = &mut self.lanes[index];
        let mut notes = Vec::new();
        let mut is_fatal = false;
        let mut passed = lane.batch.take();
        lane.held_until = 0;
        loop {
            if let Some(batch) = passed {
                notes.extend(batch.after.iter().cloned());
                is_fatal |= batch.after.iter().any(|note| self.job.is_fatal(note));
                lane.held_until = lane.held_until.max(batch.peak_at(batch.records.len()));
            }
            if is_fatal {
                break;
            }
            let Some(batch) = lane.feed.next(&self.job, &self.ahead, worker)? else { break };
            notes.extend(batch.before.iter().cloned());
            is_fatal |= batch.before.iter().any(|note| self.job.is_fatal(note));
            if !batch.records.is_empty() {
                lane.hold(batch);
                break;
            }
            passed = Some(Arc::new(batch));
        }
        if is_fatal {
            self.left = 0;
        }
        let place = run.len();
        let stream = lane.feed.stream;
        run.notices.extend(notes.into_iter().map(|note| Notice { place, stream, note: Some(note) }));
        if lane.batch.is_none() && !is_fatal {
            run.notices.push(Notice { place, stream, note: None });
        }
        Ok(())
    }
}

impl Lane {
    fn new(feed: Feed) -> Self {
        Self { feed, batch: None, next: 0, held_until: 0, keys: Vec::new(), run: 0, part: 0 }
    }

    fn hold(&mut self, batch: Loan) {
        self.held_until = self.held_until.max(batch.held_until);
        self.batch = Some(Arc::new(batch));
        self.next = 0;
        self.run = 0;
    }

    /// The time at which the next event takes its turn.
    fn next_turn(&self) -> Option<Nanos> {
        let batch = self.batch.as_ref()?;
        let next = self.next;
        let held_until = if next == 0 { self.held_until } else { 0 };
        let nanos = batch.records[next].nanos.max(batch.peak_at(next)).max(held_until);
        Some(time_zero(batch) + Nanos::from(nanos))
    }

    /// Makes the batch's keys, and gives the next event's.
    fn pack(&mut self, packing: Packing, index: usize) -> Key {
        let (Some(batch), Some(turn)) = (&self.batch, self.next_turn()) else { return END };
        let base = time_zero(batch);
        packing.keys(base, &batch.records, index, &mut self.keys);
        for peak in &batch.peaks {
            let key = &mut self.keys[peak.place];
            *key = (*key).max(packing.key(base + Nanos::from(peak.nanos), index));
        }
        packing.key(turn, index)
    }

    /// The batch's place among the parts of the run that has this number.
    #[inline(always)]
    fn part_in(&mut self, run: &mut Run, number: u64) -> u32 {
        if self.run != number {
            self.join(run, number);
        }
        self.part
    }

    #[cold]
    #[inline(never)]
    fn join(&mut self, run: &mut Run, number: u64) {
        self.run = number;
        self.part = run.parts.len() as u32;
        run.parts.extend(self.batch.clone());
    }
}

fn time_zero(batch: &Loan) -> Nanos {
    if batch.stream.clock.is_some() { batch.base } else { TIMELESS }
}
