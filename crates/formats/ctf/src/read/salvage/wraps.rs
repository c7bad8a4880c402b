//! Tells a true wrap of a narrow time from a torn, flipped or jittering one.
//!
//! A narrow time gives the clock's low bits, and by the specification one that falls has wrapped. So a single wrong
//! value makes the times go once around the clock and come back to where they were: a [`Detour`]. Sound traces have
//! detours too, by chance, so one counts as false only with evidence.

use std::io;

use super::thresholds::{LOOK_AHEAD, RUN};
use super::trial::{Ending, Seen, Trial, Trials};
use super::width::Width;
use crate::decode::guard::Guard;
use crate::decode::machine::State;
use crate::read::open_packet::Open;

/// The place of the judged event among [`times`].
pub const SUSPECT: usize = 2;
/// The most events from the judged one on that a detour may take.
const MAX_STRAYS: usize = 7;
/// With fewer bits, sound events fit a wrap so often that only an end time can contradict one.
pub const ROOMY_BITS: u32 = 24;
/// With more pauses just after others, only an end time can contradict a wrap.
const MAX_CLOSE_PAUSES: u64 = 24;
/// The most events that are decoded to reach a packet's end time.
const SURVEYED_EVENTS: usize = 1 << 20;

/// Times that go around the clock and come back to about where they left. Places are those in [`times`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Detour {
    /// The last time before it.
    from: usize,
    /// The first time after it. With none between the two, the detour is a plain step back.
    to: usize,
    /// How far apart the two are without the wraps.
    gap: u64,
    wraps: u64,
}

/// The times of a packet's events up to the first that has a whole time of its own.
pub struct Stretch {
    pub events: Vec<Seen>,
    /// The time that none of them can be later than: that next event's, or the packet's end time.
    pub limit: Option<u64>,
    /// The bit at which decoding stopped.
    pub end: u64,
}

/// The two times before a trial, and then its events'.
pub fn times(guard: &Guard, trial: &Trial) -> Vec<u64> {
    times_of(guard, &trial.events)
}

fn times_of(guard: &Guard, events: &[Seen]) -> Vec<u64> {
    [guard.before_last, guard.last].into_iter().chain(events.iter().map(|event| event.cycles)).collect()
}

impl Detour {
    /// The shortest detour that includes the step to `times[SUSPECT]`.
    ///
    /// It may have begun an event earlier, since a wrong time that is only a little ahead stops no loop.
    pub fn find(times: &[u64], width: Width) -> Option<Self> {
        let step_to = |place: usize| times[place].wrapping_sub(times[place - 1]);
        let earliest = if width.allows(step_to(SUSPECT - 1)) { 0 } else { 1 };
        let ends = (SUSPECT..times.len().min(SUSPECT + MAX_STRAYS + 1)).take_while(|&to| width.allows(step_to(to)));
        let mut round_trips = ends.filter_map(|to| {
            let spans = (earliest..SUSPECT).map(|from| (from, times[to].wrapping_sub(times[from])));
            let trips = spans.map(|(from, span)| Self { from, to, gap: span & width.mask, wraps: span >> width.bits });
            trips.filter(|trip| trip.wraps > 0 && trip.gap <= width.part(16)).min_by_key(|trip| trip.gap)
        });
        let back = (width.mask - (step_to(SUSPECT) & width.mask)) + 1;
        let step_back = Self { from: SUSPECT - 1, to: SUSPECT, gap: back, wraps: 1 };
        let step_back = (back <= width.part(16) && width.allows(step_to(SUSPECT))).then_some(step_back);
        match round_trips.next() {
            // After a step back, sound events catch up with the time that it left.
            Some(trip) if trip.strays() == 1 => Some(trip),
            trip => step_back.or(trip),
        }
    }

    /// Like [`Self::find`], or else any detour of one event. Only an end time can show that such a one is false.
    pub fn find_any(times: &[u64], width: Width) -> Option<Self> {
        let around = |from: usize| {
            let steps = [from, from + 1].map(|place| Some(times.get(place + 1)?.wrapping_sub(times[place])));
            let span =
                steps.into_iter().try_fold(0, |span, step| Some(span + step.filter(|&step| width.allows(step))?))?;
            (!width.allows(span)).then_some(Self { from, to: from + 2, gap: span & width.mask, wraps: 1 })
        };
        Self::find(times, width).or_else(|| (0..SUSPECT).filter_map(around).min_by_key(|detour| detour.gap))
    }

    /// Whether it takes far from their place a few events between others that continue each other closely.
    ///
    /// A time within a few steps of its place is no such thing but jitter, which the specification reads as a wrap.
    pub fn is_sharp(self, times: &[u64], width: Width) -> bool {
        let Some(pace) = self.pace(times) else { return false };
        let is_close = self.gap <= 4 * pace * (self.strays() as u64 + 1) && pace.max(self.gap) <= width.part(1024);
        let is_far = |&stray: &u64| distance(times[self.from], stray, width) > 4 * pace + self.gap;
        is_close && times[self.from + 1..self.to].iter().any(is_far)
    }

    /// Whether chance hardly gives so close a fit in a stream that has so many pauses just after others.
    ///
    /// Each of those comes back to within `gap` of where it left once in a wrap's worth of tries. Many of them may be a
    /// program's rhythm, which is no matter of chance.
    pub fn is_beyond_chance(self, close_pauses: u64, width: Width) -> bool {
        // Several events would be given up as damage, which takes more.
        let odds = if self.strays() == 1 { 1 << 10 } else { 1 << 13 };
        width.bits >= ROOMY_BITS
            && close_pauses <= MAX_CLOSE_PAUSES
            && (self.gap + 1).saturating_mul(close_pauses.max(1)) <= width.part(odds)
    }

    /// Whether it has one event, whose time would fit but for one bit.
    pub fn is_one_flip(self, times: &[u64], width: Width) -> bool {
        let fits = |time: u64| time.wrapping_sub(times[self.from]) & width.mask <= self.gap;
        self.strays() == 1 && (0..width.bits).any(|bit| fits(times[self.from + 1] ^ 1 << bit))
    }

    /// Whether it comes back so nearly to where it left that the user should know.
    pub fn is_doubtful(self, times: &[u64], width: Width) -> bool {
        // A torn lowest byte counts, however narrow the time.
        self.pace(times).is_some_and(|pace| pace.max(self.gap) <= width.part(1024).max(0x200))
    }

    /// The judged event's time, if this detour is false. `None` if it has several events, which are then no events.
    pub fn mended_time(self, times: &[u64], width: Width) -> Option<u64> {
        let last = times[SUSPECT - 1];
        let stepped_back = times[SUSPECT].checked_sub(width.mask + 1).unwrap_or(last);
        match self.strays() {
            2.. => None,
            _ if self.to == SUSPECT || last.wrapping_sub(stepped_back) <= width.part(1024) => Some(stepped_back),
            // Its own time is lost, and it happened just after the event before it.
            _ => Some(last),
        }
    }

    /// The first event after it, with its time if the detour is false.
    pub fn rejoin(self, times: &[u64], trial: &Trial) -> Seen {
        Seen { start: trial.events[self.to - SUSPECT].start, cycles: times[self.from].wrapping_add(self.gap) }
    }

    fn strays(self) -> usize {
        self.to - self.from - 1
    }

    /// The usual step after the detour, or at the end of the data, the one before it.
    fn pace(self, times: &[u64]) -> Option<u64> {
        let around = if times.len() > self.to + 1 { &times[self.to..] } else { &times[..=self.from] };
        let mut steps: Vec<_> = around.windows(2).take(RUN).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
        steps.sort_unstable();
        // The upper quartile, so that one pause does not count and equal times do not either.
        steps.get(steps.len().saturating_sub(1) * 3 / 4).map(|&step| step.min(u64::MAX / 32))
    }
}

/// How many long steps in a packet come within a few events of another, which is what a detour takes.
///
/// Damage ends the count, so it starts again at `position` if it did not get that far.
pub fn close_pauses(trials: &mut Trials<'_>, open: &Open, position: u64) -> io::Result<u64> {
    let width = trials.width;
    let mut count = 0;
    let mut reached = 0;
    for start in [open.packet.head_bits, position] {
        if start < reached {
            break;
        }
        let trial = trials.run(start, 0, SURVEYED_EVENTS)?;
        let is_long = |&(_, step): &(usize, u64)| step > width.part(64) && width.allows(step);
        let places: Vec<_> = trial.steps().enumerate().filter(is_long).map(|(place, _)| place).collect();
        count += places.windows(2).filter(|pair| pair[1] - pair[0] <= MAX_STRAYS).count() as u64;
        reached = trial.end;
    }
    Ok(count)
}

/// The detour to judge for the event at this bit. A wide one matters only while the packet's end time may refute it.
pub fn detour_at(open: &Open, position: u64, times: &[u64], width: Width) -> Option<Detour> {
    let is_open = open.packet.ceiling.is_some() && position >= open.findings.surveyed_until;
    if is_open || open.findings.false_wraps.binary_search(&position).is_ok() {
        Detour::find_any(times, width)
    } else {
        Detour::find(times, width)
    }
}

/// The bit up to which a trial's events need no closer look, however large their steps.
pub fn end_of_plain_steps(open: &Open, trial: &Trial, times: &[u64], width: Width) -> u64 {
    let guard = &open.guard;
    // Where bytes are known to be lost, any large step may be the place.
    if open.packet.present < open.packet.size {
        return 0;
    }
    // Each must have had as much decode after it as if it were judged on its own.
    let judged =
        if trial.ending == Ending::Clean { trial.events.len() } else { trial.events.len().saturating_sub(RUN) };
    let is_plain = |index: usize| {
        let times = &times[index..];
        let cycles = times[SUSPECT];
        let step = cycles.wrapping_sub(times[SUSPECT - 1]);
        let has_no_detour =
            step <= guard.max_step || detour_at(open, trial.events[index].start, times, width).is_none();
        width.allows(step) && cycles <= guard.ceiling && cycles & width.mask != 0 && has_no_detour
    };
    let first_other = (1..judged).find(|&index| !is_plain(index)).unwrap_or(judged);
    trial.events.get(first_other).map_or(trial.end, |event| event.start)
}

/// Finds the detours from `state` on that the packet's end time, or the next whole time, leaves no room for.
pub fn survey(trials: &mut Trials<'_>, open: &mut Open, state: &State) -> io::Result<()> {
    let width = trials.width;
    let stretch = Stretch::from(trials, state.position, state.clock, open.packet.ceiling)?;
    open.findings.surveyed_until = stretch.end;
    open.findings.false_wraps.clear();
    let overshoot =
        stretch.events.last().zip(stretch.limit).map_or(0, |(last, limit)| last.cycles.saturating_sub(limit));
    let room = stretch.events.last().zip(stretch.limit).and_then(|(last, limit)| limit.checked_sub(last.cycles));
    open.findings.is_end_loose = room.is_none_or(|room| room > width.part(64)) && overshoot == 0;
    // Some tracers close a packet a moment before its last event.
    let mut excess = overshoot.saturating_sub(width.part(16)).div_ceil(width.mask + 1);

    let times = times_of(&open.guard, &stretch.events);
    let mut detours = Vec::new();
    let mut index = 0;
    while excess > 0 && index < stretch.events.len() {
        let times = &times[index..];
        let is_suspect = index == 0 || times[SUSPECT].wrapping_sub(times[SUSPECT - 1]) > open.guard.max_step;
        let detour = if is_suspect { Detour::find_any(times, width) } else { None };
        if let Some(detour) = detour {
            detours.push((detour, stretch.events[index].start));
        }
        index += detour.map_or(1, |detour| detour.to + 1 - SUSPECT);
    }
    // Those that fit best are the least likely to be chance.
    detours.sort_by_key(|(detour, _)| detour.gap);
    for (detour, start) in detours {
        if detour.wraps <= excess {
            excess -= detour.wraps;
            open.findings.false_wraps.push(start);
        }
    }
    open.findings.false_wraps.sort_unstable();
    Ok(())
}

impl Stretch {
    /// Decodes from the bit `position`, with the clock at `clock`. `ceiling` is the packet's end time.
    pub fn from(trials: &mut Trials<'_>, position: u64, clock: u64, ceiling: Option<u64>) -> io::Result<Self> {
        // Narrow times keep this offset and whole ones lose it, which tells the two apart.
        const MARKER: u64 = 1 << 63;
        let mut stretch = Self { events: Vec::new(), limit: ceiling, end: position };
        let mut clock = clock.wrapping_add(MARKER);
        while stretch.events.len() < SURVEYED_EVENTS {
            let trial = trials.run(stretch.end, clock, LOOK_AHEAD.max(stretch.events.len()))?;
            for event in &trial.events {
                if !trials.width.allows(event.cycles.wrapping_sub(clock)) {
                    stretch.limit = Some(event.cycles.min(ceiling.unwrap_or(u64::MAX)));
                    stretch.end = event.start;
                    return Ok(stretch);
                }
                clock = event.cycles;
                stretch.events.push(Seen { start: event.start, cycles: clock.wrapping_sub(MARKER) });
            }
            stretch.end = trial.end;
            match trial.ending {
                Ending::Enough => continue,
                Ending::Clean => {}
                // The last few events before a failure may be noise.
                Ending::Cut | Ending::Failed => {
                    stretch.events.truncate(stretch.events.len().saturating_sub(RUN).max(1))
                }
            }
            break;
        }
        Ok(stretch)
    }
}

/// How far apart two times are on the clock's dial, the shorter way round.
fn distance(a: u64, b: u64, width: Width) -> u64 {
    (a.wrapping_sub(b) & width.mask).min(b.wrapping_sub(a) & width.mask)
}
