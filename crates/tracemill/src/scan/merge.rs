//! Merges the streams' batches by time, and cuts the order into runs.

use std::collections::VecDeque;
use std::hint::select_unpredictable;
use std::sync::{Arc, Mutex};

use tracemill_core::{Event, Nanos, Note, Result, Segment, Segments};

use super::{Job, Loan, lock};
use crate::select::Sieve;

/// A run ends at this many events, or once it has taken batches that weigh this much.
const RUN_EVENTS: usize = 2048;
const RUN_BYTES: usize = 2 << 20;
/// Further segments are read ahead only if there are at most this many streams.
const FEW_LANES: usize = 16;

/// A time and then a lane, so that the lesser key is the event that comes first.
type Key = i128;
const LANE_BITS: u32 = 24;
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
    /// A tree of losers: node 0 is the winner, and lane `n` plays first at node `(lanes + n) / 2`.
    tree: Vec<Key>,
    runs: u64,
    left: u64,
    previous: Option<(Nanos, u64)>,
}

struct Lane {
    segments: Segments,
    slots: VecDeque<Arc<Slot>>,
    batch: Option<Arc<Loan>>,
    next: u32,
    /// The key of the batch's time zero.
    base: Key,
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
        batch.event(&batch.records[index as usize])
    }

    #[inline(always)]
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.order.iter().map(|&place| self.locate(place))
    }
}

impl Lane {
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
    pub fn help(&self, job: &Job, sieve: &mut Sieve) -> bool {
        let Some(slot) = lock(&self.0).pop_front() else { return false };
        if let Some(slot) = slot.upgrade()
            && let Ok(mut state) = slot.state.try_lock()
            && state.ready.is_none()
        {
            // Only cancellation fails, and the merger will meet that itself.
            state.ready = job.read(slot.lane, &mut state.segment, sieve).ok().flatten();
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
            base: 0,
            run: 0,
            part: 0,
        };
        let (lanes, left) = ((0..job.lanes()).map(lane).collect(), job.trace.criteria.limit.unwrap_or(u64::MAX));
        Self { job: job.clone(), ahead: Arc::default(), lanes, tree: Vec::new(), runs: 0, left, previous: None }
    }

    /// The next run, or `None` at the end.
    pub fn next(&mut self, sieve: &mut Sieve) -> Result<Option<Run>> {
        if self.left == 0 || self.lanes.is_empty() {
            return Ok(None);
        }
        self.runs += 1;
        let most = self.left.min(RUN_EVENTS as u64) as usize;
        let mut run = Run { order: Vec::with_capacity(most), previous: self.previous, ..Run::default() };
        if self.tree.is_empty() {
            self.start(&mut run, sieve)?;
        }
        let mut weight = 0;
        while self.left > 0 && weight < RUN_BYTES && run.notes.len() < RUN_EVENTS {
            let Some(lane) = self.take_events(&mut run, most) else { break };
            // The lane's batch is used up. At the limit, what lies beyond it is of no interest.
            let key = if run.len() as u64 == self.left { Key::MAX } else { self.load(lane, &mut run, sieve)? };
            weight += self.lanes[lane].batch.as_ref().map_or(0, |batch| batch.weight());
            self.tree[0] = replay(&mut self.tree, lane, key);
        }
        self.left = self.left.saturating_sub(run.len() as u64);
        let last = run.len().checked_sub(1).map(|index| run.event(index));
        self.previous = last.and_then(|event| event.ts().zip(event.cycles())).or(self.previous);
        Ok((run.len() > 0 || !run.notes.is_empty()).then_some(run))
    }

    /// Takes events until the run is full, all lanes have ended, or a lane's batch has, which is then named.
    #[inline(never)]
    fn take_events(&mut self, run: &mut Run, most: usize) -> Option<usize> {
        let (tree, lanes, number) = (&mut self.tree[..], &mut self.lanes[..], self.runs);
        if let [lane] = lanes {
            let count = lane.batch.as_ref().filter(|_| run.len() < most)?.records.len() as u32;
            let (part, end) = (lane.part_in(run, number), count.min(lane.next + (most - run.len()) as u32));
            run.order.extend((std::mem::replace(&mut lane.next, end)..end).map(|next| (part, next)));
            return (end == count).then_some(0);
        }
        let (mut winner, mut order, mut ended) = (tree[0], std::mem::take(&mut run.order), None);
        // When all lanes have ended, the winner names none.
        while order.len() < most.min(order.capacity())
            && let index = winner as usize & ((1 << LANE_BITS) - 1)
            && let Some(lane) = lanes.get_mut(index)
        {
            let (part, next) = (lane.part_in(run, number), lane.next);
            order.push((part, next));
            lane.next = next + 1;
            let Some(record) = lane.batch.as_ref().and_then(|batch| batch.records.get(next as usize + 1)) else {
                ended = Some(index);
                break;
            };
            winner = replay(tree, index, lane.base + (Key::from(record.nanos) << LANE_BITS));
        }
        (tree[0], run.order) = (winner, order);
        ended
    }

    fn start(&mut self, run: &mut Run, sieve: &mut Sieve) -> Result<()> {
        let count = self.lanes.len();
        (0..count).for_each(|lane| self.cut_ahead(lane));
        let mut winners = vec![Key::MAX; 2 * count];
        for lane in (0..count).rev() {
            winners[count + lane] = self.load(lane, run, sieve)?;
        }
        run.notes.sort_by_key(|(_, lane, _)| *lane);
        self.tree = vec![Key::MAX; count];
        for node in (1..count).rev() {
            let (a, b) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], self.tree[node]) = (a.min(b), a.max(b));
        }
        self.tree[0] = winners[1];
        Ok(())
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

    /// Moves a lane to its next batch with events, and gives the key of the first.
    fn load(&mut self, index: usize, run: &mut Run, sieve: &mut Sieve) -> Result<Key> {
        let mut notes = self.lanes[index].batch.take().map_or(Vec::new(), |batch| batch.after.clone());
        let key = loop {
            self.cut_ahead(index);
            let count = self.lanes.len();
            let lane = &mut self.lanes[index];
            let Some(slot) = lane.slots.front().filter(|_| !notes.iter().any(|note| self.job.is_fatal(note))) else {
                break Key::MAX;
            };
            let mut state = super::pipeline::lock_briefly(&slot.state);
            let batch = if state.ready.is_some() {
                state.ready.take()
            } else {
                self.job.read(index, &mut state.segment, sieve)?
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
            let Some(first) = batch.records.first().map(|record| record.nanos.max(batch.held_until)) else {
                notes.extend(batch.after.iter().cloned());
                continue;
            };
            lane.base = (if batch.stream.clock.is_some() { batch.base } else { TIMELESS } << LANE_BITS) + index as Key;
            (lane.batch, lane.next, lane.run) = (Some(Arc::new(batch)), 0, 0);
            break lane.base + (Key::from(first) << LANE_BITS);
        };
        if notes.iter().any(|note| self.job.is_fatal(note)) {
            self.left = 0;
        }
        let position = run.len();
        run.notes.extend(notes.into_iter().map(|note| (position, index, note)));
        Ok(key)
    }
}

/// Plays a lane's new key up the tree, and gives the winner. Which lane wins is a coin toss, so nothing branches.
#[inline(always)]
fn replay(tree: &mut [Key], lane: usize, mut key: Key) -> Key {
    let mut node = (tree.len() + lane) / 2;
    while node > 0 {
        let (other, loses) = (tree[node], tree[node] < key);
        tree[node] = select_unpredictable(loses, key, other);
        key = select_unpredictable(loses, other, key);
        node /= 2;
    }
    key
}
