//! Merges the streams' batches by time, and cuts the order into runs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tracemill_core::{Event, Nanos, Note, Result, Segment, Segments};

use super::tournament::{END, Key, Packing, play, replay};
use super::{Job, Loan, Worker, lock};

/// A run ends at this many events, or once it has taken batches that weigh this much.
const RUN_EVENTS: usize = 4096;
const RUN_BYTES: usize = 1 << 20;
/// The first runs are shorter and grow by this much, for a small job's time goes into touching fresh memory.
const FIRST_RUN_EVENTS: usize = 512;
const RUN_GROWTH: usize = 48;
/// Further segments are read ahead only if there are at most this many streams.
const FEW_LANES: usize = 16;

/// The time zero of a stream with no clock, whose events come first.
const TIMELESS: Nanos = -1 << 100;

/// Consecutive events of the timeline.
#[derive(Default)]
pub struct Run {
    parts: Vec<Arc<Loan>>,
    /// For each event, its part and its index there.
    order: Vec<(u32, u32)>,
    /// For each note, how many of the run's events come before it, and its lane.
    pub notes: Vec<(usize, usize, Note)>,
    /// The time and cycles of the last event before this run that had any.
    pub previous: Option<(Nanos, u64)>,
}

pub struct Merger {
    job: Arc<Job>,
    pub ahead: Arc<ReadAhead>,
    lanes: Vec<Lane>,
    packing: Packing,
    tree: Vec<Key>,
    /// The lane whose batch the last run used up. Whoever takes the next run decodes on, and so has that in its cache.
    spent: Option<usize>,
    runs: u64,
    left: u64,
    previous: Option<(Nanos, u64)>,
}

struct Lane {
    segments: Segments,
    slots: VecDeque<Arc<Slot>>,
    batch: Option<Arc<Loan>>,
    next: u32,
    /// The keys of the batch's events, and then [`END`].
    keys: Vec<Key>,
    /// The last run that has the batch among its parts, and where.
    run: u64,
    part: u32,
}

/// A segment, and the batch that some thread has decoded from it ahead of need.
struct Slot {
    lane: usize,
    state: Mutex<SlotState>,
}

struct SlotState {
    segment: Option<Box<dyn Segment>>,
    ready: Option<Loan>,
}

/// The slots whose next batch an idle thread could decode.
#[derive(Default)]
pub struct ReadAhead(Mutex<VecDeque<std::sync::Weak<Slot>>>);

impl Run {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    #[inline(always)]
    pub fn event(&self, index: usize) -> Event<'_> {
        self.locate(self.order[index])
    }

    #[inline(always)]
    fn locate(&self, (part, index): (u32, u32)) -> Event<'_> {
        let batch = &self.parts[part as usize];
        let event = batch.event(&batch.records[index as usize]);
        event.prefetch_next();
        event
    }

    #[inline(always)]
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> + Clone {
        self.order.iter().map(|&place| self.locate(place))
    }
}

impl Lane {
    /// The batch's time zero, and the time at which the next event takes its turn.
    fn times(&self) -> Option<(Nanos, Nanos)> {
        let batch = self.batch.as_ref()?;
        let base = if batch.stream.clock.is_some() { batch.base } else { TIMELESS };
        let nanos = batch.records[self.next as usize].nanos.max(if self.next == 0 { batch.held_until } else { 0 });
        Some((base, base + Nanos::from(nanos)))
    }

    /// Makes the batch's keys, and gives the next event's.
    fn pack(&mut self, packing: Packing, index: usize) -> Key {
        let Some((batch, (base, time))) = self.batch.as_ref().zip(self.times()) else { return END };
        packing.keys(base, &batch.records, index, &mut self.keys);
        packing.key(time, index)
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
        (self.run, self.part) = (number, run.parts.len() as u32);
        run.parts.extend(self.batch.clone());
    }
}

impl ReadAhead {
    /// Decodes one batch ahead, if any is wanted.
    pub fn help(&self, job: &Job, worker: &mut Worker) -> bool {
        let Some(slot) = lock(&self.0).pop_front() else { return false };
        if let Some(slot) = slot.upgrade()
            && let Ok(mut state) = slot.state.try_lock()
            && state.ready.is_none()
        {
            // Only cancellation fails, and the merger will meet that itself.
            state.ready = job.read(slot.lane, &mut state.segment, worker).ok().flatten();
        }
        true
    }

    fn want(&self, slot: &Arc<Slot>, most: usize) {
        let mut wanted = lock(&self.0);
        wanted.push_back(Arc::downgrade(slot));
        if wanted.len() > most {
            wanted.pop_front();
        }
    }
}

impl Merger {
    pub fn new(job: &Arc<Job>) -> Self {
        let lane = |lane| Lane {
            segments: job.segments(lane),
            slots: VecDeque::new(),
            batch: None,
            next: 0,
            keys: Vec::new(),
            run: 0,
            part: 0,
        };
        let (lanes, left) = ((0..job.lanes()).map(lane).collect(), job.trace.criteria.limit.unwrap_or(u64::MAX));
        Self {
            job: job.clone(),
            ahead: Arc::default(),
            lanes,
            packing: Packing::new(0, 0),
            tree: Vec::new(),
            spent: None,
            runs: 0,
            left,
            previous: None,
        }
    }

    /// The next run, or `None` at the end.
    pub fn next(&mut self, worker: &mut Worker) -> Result<Option<Run>> {
        if self.left == 0 || self.lanes.is_empty() {
            return Ok(None);
        }
        self.runs += 1;
        let scale = self.job.needs.run_scale;
        let usual = RUN_EVENTS.min(FIRST_RUN_EVENTS + RUN_GROWTH * self.runs.min(RUN_EVENTS as u64) as usize);
        let most = self.left.min(if scale > 1 { scale * RUN_EVENTS } else { usual } as u64) as usize;
        let mut run = Run { order: Vec::with_capacity(most), previous: self.previous, ..Run::default() };
        if self.tree.is_empty() {
            self.start(&mut run, worker)?;
        }
        let mut weight = 0;
        while self.left > 0 && weight < scale * RUN_BYTES && run.notes.len() < RUN_EVENTS {
            let Some(lane) = self.spent.take().or_else(|| self.take_events(&mut run, most)) else {
                if run.len() == most || self.tree[0] == END || self.lanes.len() == 1 {
                    break;
                }
                self.pack_anew();
                continue;
            };
            if run.len() > 0 && most - run.len() < usual / 2 {
                self.spent = Some(lane);
                break;
            }
            self.load(lane, &mut run, worker)?;
            weight += self.lanes[lane].batch.as_ref().map_or(0, |batch| batch.weight());
            if self.lanes.len() > 1 {
                self.tree[0] = replay(&mut self.tree, lane, self.lanes[lane].pack(self.packing, lane));
            }
        }
        self.left = self.left.saturating_sub(run.len() as u64);
        let last = run.len().checked_sub(1).map(|index| run.event(index));
        self.previous = last.and_then(|event| event.ts().zip(event.cycles())).or(self.previous);
        Ok((run.len() > 0 || !run.notes.is_empty()).then_some(run))
    }

    /// Takes events until the run is full, the rest are far, or a lane's batch has ended, which is then named.
    #[inline(never)]
    fn take_events(&mut self, run: &mut Run, most: usize) -> Option<usize> {
        let (tree, lanes, number) = (&mut self.tree[..], &mut self.lanes[..], self.runs);
        if let [lane] = lanes {
            let count = lane.batch.as_ref().filter(|_| run.len() < most)?.records.len() as u32;
            let (part, end) = (lane.part_in(run, number), count.min(lane.next + (most - run.len()) as u32));
            run.order.extend((std::mem::replace(&mut lane.next, end)..end).map(|next| (part, next)));
            return (end == count).then_some(0);
        }
        let (packing, mut winner, mut ended) = (self.packing, tree[0], None);
        let mut order = std::mem::take(&mut run.order);
        while winner < packing.far() && order.len() < most && order.len() != order.capacity() {
            let index = packing.lane(winner);
            let lane = &mut lanes[index];
            order.push((lane.part_in(run, number), lane.next));
            lane.next += 1;
            let key = lane.keys[lane.next as usize];
            if key == END {
                ended = Some(index);
                break;
            }
            winner = replay(tree, index, key);
        }
        (tree[0], run.order) = (winner, order);
        ended
    }

    fn start(&mut self, run: &mut Run, worker: &mut Worker) -> Result<()> {
        let count = self.lanes.len();
        (0..count).for_each(|lane| self.cut_ahead(lane));
        (0..count).rev().try_for_each(|lane| self.load(lane, run, worker))?;
        run.notes.sort_by_key(|(_, lane, _)| *lane);
        self.pack_anew();
        Ok(())
    }

    fn pack_anew(&mut self) {
        let origin = self.lanes.iter().filter_map(|lane| Some(lane.times()?.1)).min();
        self.packing = Packing::new(self.lanes.len(), origin.unwrap_or(0));
        let keys = self.lanes.iter_mut().enumerate().map(|(index, lane)| lane.pack(self.packing, index));
        self.tree = play(&keys.collect::<Vec<_>>());
    }

    /// Keeps enough of a lane's segments cut for the other threads to work on.
    fn cut_ahead(&mut self, index: usize) {
        let (threads, count) = (self.job.threads(), self.lanes.len());
        let lane = &mut self.lanes[index];
        while lane.slots.len() < if count <= FEW_LANES { threads.min(FEW_LANES / count + 1) } else { 1 } {
            let Some(segment) = lane.segments.next() else { break };
            let slot =
                Arc::new(Slot { lane: index, state: Mutex::new(SlotState { segment: Some(segment), ready: None }) });
            self.ahead.want(&slot, count + 2 * FEW_LANES);
            lane.slots.push_back(slot);
        }
    }

    /// Moves a lane to its next batch with events.
    fn load(&mut self, index: usize, run: &mut Run, worker: &mut Worker) -> Result<()> {
        let mut notes = self.lanes[index].batch.take().map_or(Vec::new(), |batch| batch.after.clone());
        loop {
            self.cut_ahead(index);
            let count = self.lanes.len();
            let lane = &mut self.lanes[index];
            let Some(slot) = lane.slots.front().filter(|_| !notes.iter().any(|note| self.job.is_fatal(note))) else {
                break;
            };
            let mut state = super::pipeline::lock_briefly(&slot.state);
            let batch = if state.ready.is_some() {
                state.ready.take()
            } else {
                self.job.read(index, &mut state.segment, worker)?
            };
            let goes_on = state.segment.is_some();
            drop(state);
            if goes_on {
                self.ahead.want(slot, count + 2 * FEW_LANES)
            } else {
                drop(lane.slots.pop_front())
            }
            let Some(batch) = batch else { continue };
            notes.extend(batch.before.iter().cloned());
            if !batch.records.is_empty() {
                (lane.batch, lane.next, lane.run) = (Some(Arc::new(batch)), 0, 0);
                break;
            }
            notes.extend(batch.after.iter().cloned());
        }
        if notes.iter().any(|note| self.job.is_fatal(note)) {
            self.left = 0;
        }
        let position = run.len();
        run.notes.extend(notes.into_iter().map(|note| (position, index, note)));
        Ok(())
    }
}
