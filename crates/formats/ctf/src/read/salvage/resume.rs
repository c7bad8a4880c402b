//! Finds the first event after damage.
//!
//! Every byte is tried as the start of an event. A start is *credible* if the events from there on hold more order
//! than noise could: known ids and small steps of time. Noise that ends where a true event begins, and true events read
//! from the wrong byte, can be credible too. So the first credible start must also beat its *rivals* in the next few
//! events.

use std::io;

use tracemill_core::text::is_text;

use super::thresholds::{BLANK_BYTES, JITTER, LONG_PAUSE, LOOK_AHEAD, RUN, SECTOR_BYTES, TELLING_BITS};
use super::trial::{Ending, Seen, Trial, Trials};
use super::width::Width;
use super::wraps::Stretch;
use crate::decode::guard::Guard;
use crate::metadata::model::Register;
use crate::read::open_packet::Open;

/// How unlikely it must be, in bits, that noise gives a run; and a run that ends exactly where the data does.
const EVIDENCE: i64 = 40;
const EVIDENCE_AT_THE_END: i64 = 20;
/// Rivals start within this many events of the first credible start, and this many bits.
const RIVAL_EVENTS: usize = 3;
pub const RIVAL_BITS: u64 = 8 * 512;
/// Rivals are followed for this many events to see which reaches the end of the data.
const RACE_EVENTS: usize = 1 << 18;
/// The work that searches may take in a packet: this much, and this much more for each byte so far.
const FREE_WORK: u64 = 1 << 20;
const WORK_PER_BYTE: u64 = 64;
/// The most console text that is passed over at once.
const TEXT_BYTES: usize = 64 << 10;

pub struct Search {
    /// The bit at which the damage starts.
    pub damage: u64,
    /// Whether the end of the data is no excuse for a short run.
    pub whole_run: bool,
}

/// Where events go on.
pub struct Resumption {
    pub position: u64,
    /// The time of the event there.
    pub clock: u64,
    /// Whether the damage may hide wraps of a narrow time that nothing shows.
    pub may_miss_wraps: bool,
}

/// A credible start.
pub struct Candidate {
    pub trial: Trial,
    /// How far its time is from the last one before the damage, if that is near enough to speak for it.
    pub gap: Option<u64>,
    /// Whether its events end exactly where the data does.
    lands: bool,
}

impl Resumption {
    pub fn exact(event: Seen) -> Self {
        Self { position: event.start, clock: event.cycles, may_miss_wraps: false }
    }
}

impl Search {
    pub fn after(damage: u64) -> Self {
        Self { damage, whole_run: false }
    }

    pub fn run(&self, trials: &mut Trials<'_>, open: &mut Open) -> io::Result<Option<Resumption>> {
        if !trials.decoder.plan().has_packets()
            && let Some(found) = after_lines(trials, open, self.damage)?
        {
            return Ok(Some(found));
        }
        if trials.width.bits < TELLING_BITS {
            return Ok(None);
        }
        let Some(first) = self.next_credible(trials, open, self.damage, u64::MAX)? else { return Ok(None) };
        let start = first.start();
        let rivals_end = first.trial.events.get(RIVAL_EVENTS).map_or(first.trial.end, |event| event.start);
        let rivals_end = rivals_end.min(start + RIVAL_BITS);
        let mut candidates = vec![first];
        let mut latest = start;
        while let Some(rival) = self.next_credible(trials, open, latest, rivals_end)? {
            latest = rival.start();
            candidates.push(rival);
        }
        race(trials, open, &mut candidates)?;
        let rank = |one: &&Candidate| (!one.lands, one.gap.is_none(), one.gap, one.start());
        let best = candidates.iter().min_by_key(rank).map(|best| best.trial.events[0]);
        best.map(|first| self.settle_clock(trials, open, first)).transpose()
    }

    /// The first credible start between two bits.
    pub fn next_credible(
        &self,
        trials: &mut Trials<'_>,
        open: &mut Open,
        after: u64,
        before: u64,
    ) -> io::Result<Option<Candidate>> {
        let unit = trials.decoder.plan().event_alignment.min(8);
        let mut position = (after / unit + 1) * unit;
        while position < before.min(trials.end()) {
            position = past_blank(trials, position)?;
            let trial = trials.guess(position, open.guard.last, LOOK_AHEAD)?;
            open.findings.work += trial.work;
            if let Some(candidate) = self.weigh(trials, open, trial) {
                return Ok(Some(candidate));
            }
            // Where every trial reads far, as in text that decodes as one long string, trying each byte would be
            // quadratic. The search then takes strides that pay for them.
            position += unit + 8 * (debt(open, position) / WORK_PER_BYTE);
        }
        Ok(None)
    }

    /// The trial as a candidate, if its start is credible.
    fn weigh(&self, trials: &Trials<'_>, open: &Open, trial: Trial) -> Option<Candidate> {
        let width = trials.width;
        let first = trial.events.first()?.cycles;
        let is_long = trial.events.len() >= RUN;
        let needed = match trial.ending {
            Ending::Failed if !is_long => return None,
            _ if self.whole_run && !is_long => return None,
            Ending::Clean => EVIDENCE_AT_THE_END,
            _ => EVIDENCE,
        };
        if first & width.mask == 0
            || !fits_packet(open, &trial, width)
            || starts_with_a_detour(&open.guard, &trial, width)
        {
            return None;
        }
        if trial.falls_slightly(width) || trial.swings() {
            return None;
        }
        let distance = time_after(&open.guard, first, width).abs_diff(open.guard.last);
        let mut sizes: Vec<_> = trial.steps().map(|step| size_of_step(step, width)).collect();
        let from_ids = trial.events.len() as i64 * id_evidence(trials);
        let from_times: i64 = sizes.iter().map(|&size| time_evidence(size, width)).sum();
        if from_ids + from_times + time_evidence(distance, width).max(0) < needed {
            return None;
        }

        // A false first event can end where a true one starts, but its time then stands apart.
        let near = width.part(64).min(LONG_PAUSE);
        let first_step = trial.steps().next().unwrap_or(0);
        let is_forward = first >= open.guard.last || distance <= JITTER;
        let gap = (is_forward && distance <= near).then_some(distance);
        let lies_between = gap.is_some() && first_step <= near;
        let has_usual_step = sizes.len() > 1 && {
            let first_size = sizes.remove(0);
            sizes.sort_unstable();
            first_size / 32 <= sizes[sizes.len() * 2 / 3]
        };
        (lies_between || has_usual_step).then_some(Candidate { trial, gap, lands: false })
    }

    /// Gives the first event its time. A narrow one may have wrapped any number of times within the damage.
    pub fn settle_clock(&self, trials: &mut Trials<'_>, open: &mut Open, first: Seen) -> io::Result<Resumption> {
        let width = trials.width;
        let mut found = Resumption::exact(first);
        if width.bits >= 64 {
            return Ok(found);
        }
        found.clock = time_after(&open.guard, first.cycles, width);
        // The survey for an earlier gap stopped at this one, so all of them together are linear.
        let stretch = Stretch::from(trials, first.start, found.clock, open.packet.ceiling)?;
        let Some(&last) = stretch.events.last() else { return Ok(Resumption::exact(first)) };
        let span = last.cycles.wrapping_sub(found.clock);
        let Some(limit) = stretch.limit else {
            let hidden = u128::from(span) * u128::from(first.start - self.damage);
            let is_long = hidden / u128::from((last.start - first.start).max(1)) > width.part(4).into();
            // With no event before the damage, that may have held the one whole time from which all others count.
            found.may_miss_wraps = is_long || open.guard.last == 0;
            return Ok(found);
        };
        let Some(room) = limit.checked_sub(last.cycles) else {
            return Ok(fit_under(limit, &stretch, open, width));
        };
        // A limit that is a usual step after the last event's low bits belongs to that event.
        let usual_step = span / stretch.events.len() as u64;
        if room & width.mask <= usual_step.saturating_mul(8).min(width.part(64)) {
            found.clock += room & !width.mask;
        } else {
            found.may_miss_wraps = room > width.mask;
        }
        Ok(found)
    }
}

impl Candidate {
    pub fn start(&self) -> u64 {
        self.trial.events[0].start
    }

    /// Whether the two come to read the same events.
    fn joins(&self, other: &Self) -> bool {
        self.trial.events.iter().any(|event| other.trial.has_event_at(event.start))
    }
}

/// The events after lines of console text, such as a boot banner, if such text starts at this bit.
pub fn after_console_text(trials: &mut Trials<'_>, open: &Open, position: u64) -> io::Result<Option<Resumption>> {
    let head = trials.window.at(trials.base + position / 8, 8)?.first_chunk::<8>();
    if !head.is_some_and(|head| head.is_ascii() && is_text(head)) {
        return Ok(None);
    }
    after_lines(trials, open, position)
}

fn after_lines(trials: &mut Trials<'_>, open: &Open, position: u64) -> io::Result<Option<Resumption>> {
    let bytes = trials.window.at(trials.base + position / 8, TEXT_BYTES)?;
    let bytes = &bytes[..bytes.len().min(TEXT_BYTES)];
    let bytes = &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())];
    let is_line = |line: &&[u8]| line.ends_with(b"\n") && (line.trim_ascii().is_empty() || is_text(line));
    let length: usize = bytes.split_inclusive(|&byte| byte == b'\n').take_while(is_line).map(<[u8]>::len).sum();
    if length < 4 {
        return Ok(None);
    }
    let trial = trials.guess((position / 8 + length as u64) * 8, open.guard.last, RUN)?;
    let longest = trials.width.part(4).min(LONG_PAUSE);
    let is_steady = trials.width.bits < TELLING_BITS || trial.steps().all(|step| step <= longest);
    let first = trial.events.first().filter(|_| trial.ending != Ending::Failed && is_steady);
    Ok(first.copied().map(Resumption::exact))
}

/// Finds out which candidates land, if they read different events.
fn race(trials: &mut Trials<'_>, open: &mut Open, candidates: &mut [Candidate]) -> io::Result<()> {
    if candidates.iter().all(|other| other.joins(&candidates[0])) || debt(open, candidates[0].start()) > 0 {
        return Ok(());
    }
    for index in 0..candidates.len() {
        let earlier = &candidates[..index];
        let own = &candidates[index];
        candidates[index].lands = match earlier.iter().find(|other| own.joins(other)) {
            Some(same) => same.lands,
            None => {
                let trial = trials.guess(own.start(), open.guard.last, RACE_EVENTS)?;
                open.findings.work += trial.work / WORK_PER_BYTE;
                trial.ending == Ending::Clean && trial.end + 8 > trials.end()
            }
        };
    }
    Ok(())
}

/// The first bit from `position` on that is not deep within blank memory.
fn past_blank(trials: &mut Trials<'_>, position: u64) -> io::Result<u64> {
    let blank = trials.blank_bytes(position)?;
    if blank <= BLANK_BYTES {
        return Ok(position);
    }
    // An event may start with a few blank bytes. But a wiped sector takes with it the event that starts inside it.
    let end = trials.base + position.div_ceil(8) + blank;
    let own_zeros = if blank >= SECTOR_BYTES / 2 { (end % SECTOR_BYTES).min(BLANK_BYTES) } else { BLANK_BYTES };
    Ok((end - own_zeros - trials.base) * 8)
}

/// How much more work searches have taken than the bytes up to this bit allow.
fn debt(open: &Open, position: u64) -> u64 {
    open.findings.work.saturating_sub(FREE_WORK + WORK_PER_BYTE * (position / 8))
}

/// Whether a trial starts within the times that its packet gives, as far as a narrow time can tell, and has no whole
/// time outside them.
fn fits_packet(open: &Open, trial: &Trial, width: Width) -> bool {
    let (Some(begin), Some(end)) = (open.packet.begin, open.packet.ceiling) else { return true };
    // A header's times may be a little off, or be those of its first and last events where the clock stepped back.
    let margin = end.saturating_sub(begin).saturating_add(width.part(256).min(JITTER));
    let fits =
        |cycles: u64, mask: u64| cycles.wrapping_sub(begin.wrapping_sub(margin)) & mask <= margin.saturating_mul(3);
    let mut clock = open.guard.last;
    trial.events.iter().enumerate().all(|(index, event)| {
        let is_whole = width.bits >= 64 || !width.allows(event.cycles.wrapping_sub(clock));
        clock = event.cycles;
        if is_whole { fits(clock, u64::MAX) } else { index > 0 || fits(clock, width.mask) }
    })
}

/// Whether a trial's first narrow times go around the clock to just after the last event. Those are then noise.
fn starts_with_a_detour(guard: &Guard, trial: &Trial, width: Width) -> bool {
    let mut spans = trial.events.iter().take(2 * RUN).skip(1).map(|event| event.cycles.wrapping_sub(guard.last));
    let is_near = |span: u64| span & width.mask <= width.part(64);
    // Where steps are that long anyway, coming back so closely says nothing.
    let is_dense = pace(trial, width) <= width.part(256);
    let first = trial.events[0].cycles.wrapping_sub(guard.last);
    is_dense
        && width.allows(first)
        && spans.any(|span| !width.allows(span) && span >> width.bits <= RUN as u64 && is_near(span))
}

/// The time that follows the guard's and has the low bits of `cycles`.
fn time_after(guard: &Guard, cycles: u64, width: Width) -> u64 {
    // The last event before a fault may itself be noise, with a time that is too late.
    let step = cycles.wrapping_sub(guard.before_last) & width.mask;
    let is_narrow = width.bits < 64 && width.allows(cycles.wrapping_sub(guard.last));
    let is_before_last = step < guard.last.saturating_sub(guard.before_last) && step <= width.part(64);
    if is_narrow && is_before_last { guard.before_last + step } else { cycles }
}

/// The resumption for a stretch that ends after `limit`, since noise at its start or before the fault has added wraps.
fn fit_under(limit: u64, stretch: &Stretch, open: &Open, width: Width) -> Resumption {
    let last = open.guard.last;
    let end = stretch.events[stretch.events.len() - 1].cycles;
    // What the time of an event would be if it were the first, and by how many wraps the stretch would then be late.
    let start_at = |event: &Seen| {
        let cycles = time_after(&open.guard, last.wrapping_add(event.cycles.wrapping_sub(last) & width.mask), width);
        let late = cycles.wrapping_add(end.wrapping_sub(event.cycles)).saturating_sub(limit);
        (late.saturating_sub(width.part(16)).div_ceil(width.mask + 1), Seen { cycles, ..*event })
    };
    let starts = stretch.events.iter().take(LOOK_AHEAD).map(start_at);
    let (wraps, first) = starts.min_by_key(|(wraps, _)| *wraps).unwrap_or((0, stretch.events[0]));
    let earlier = first.cycles.checked_sub(wraps << width.bits).filter(|&clock| Some(clock) >= open.packet.begin);
    // A time just after the last one is right, and what is late has another cause further on.
    let is_close = first.cycles.abs_diff(last) <= width.part(64);
    Resumption::exact(Seen { cycles: earlier.filter(|_| !is_close).unwrap_or(first.cycles), ..first })
}

/// The median size of a trial's steps.
pub fn pace(trial: &Trial, width: Width) -> u64 {
    let mut sizes: Vec<_> = trial.steps().map(|step| size_of_step(step, width)).collect();
    sizes.sort_unstable();
    sizes.get(sizes.len() / 2).copied().unwrap_or(0)
}

/// The size of a step of time, forwards or back.
pub fn size_of_step(step: u64, width: Width) -> u64 {
    if width.allows(step) && width.bits < 64 { step } else { step.min(step.wrapping_neg()) }
}

/// The bits by which a step of this size is smaller than noise's, less one so that noise sums to nothing.
///
/// Equal times count for nothing, since constant bytes that are read as times give those too.
pub fn time_evidence(size: u64, width: Width) -> i64 {
    match size.checked_ilog2() {
        Some(log) => (i64::from(width.bits.min(64)) - i64::from(log) - 2).max(-1),
        None => 0,
    }
}

/// The bits by which a known event id is less likely than any.
pub fn id_evidence(trials: &Trials<'_>) -> i64 {
    let plan = trials.decoder.plan();
    let bits = plan.header_widths.bits(Register::EventId).min(8);
    bits.saturating_sub(plan.classes.len().next_power_of_two().ilog2()).into()
}
