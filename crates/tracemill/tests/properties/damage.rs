//! Damage costs only the events near it. All others are delivered, each with its own time, and none is invented.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use fastrand::Rng;
use tracemill::{Options, Outcome};

use crate::generate::{Demands, File, Format, Generated, Written};
use crate::observe::{self, Fact, assert_same};
use crate::{any_options, for_seeds, pick};

/// So many events on either side of the damaged ones count as near.
const NEAR_EVENTS: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Harm {
    /// Whole sectors read as zeros.
    Zeroed,
    Overwritten,
    FlippedBit,
    LostBytes,
    InsertedNoise,
    Cut,
}

#[derive(Debug)]
struct Damage {
    harm: Harm,
    file: usize,
    /// In the sound file.
    bytes: Range<usize>,
    /// By how many bytes the file has grown.
    added: usize,
}

#[test]
fn damage_costs_only_the_events_near_it() {
    for_seeds(200, |rng| {
        let mut generated = Generated::new(rng, Demands::LongStreams);
        let damage = Damage::inflict(rng, &generated);
        let what = format!("{generated}, {damage:?}");
        let (mut got, outcome) = observe::by_iterator(&Options::new().threads(1).open([generated.path()]).unwrap());

        let trace = any_options(rng).open([generated.path()]).unwrap();
        assert_same(&observe::by_iterator(&trace).0, &got, format_args!("in other pieces, {what}"));
        assert_eq!(trace.check().unwrap().events, outcome.events, "check, {what}");

        if let Format::Ctf(ctf) = generated.format
            && doubts_later_times(&outcome)
        {
            let wrap = 1 << ctf.time_bits();
            for fact in got.iter_mut().chain(generated.events.iter_mut().map(|event| &mut event.fact)) {
                fact.ts %= wrap;
            }
        }
        let notes: Vec<_> = outcome.notes.iter().map(ToString::to_string).collect();
        let what = format!("{what}, {notes:?}");
        // A torn length makes one event of those that follow it, which takes up to four bytes for each character.
        let written: HashSet<_> = generated.events.iter().map(|event| &event.fact).collect();
        let merged = got.iter().find(|fact| !written.contains(fact)).map_or(0, |fact| 4 * fact.fields.len());
        let near = damage.near_bytes(&generated, merged);
        let is_near =
            |event: &Written| event.file == damage.file && near.iter().any(|near| overlap(&event.bytes, near));
        let (mut missing, foreign) = compare(&generated, &got, is_near);
        missing.sort_by_key(|event| event.bytes.start);
        let far = missing.iter().find(|event| !is_near(event));
        let counts =
            format!("{} are missing and {} foreign, first {:?}", missing.len(), foreign.len(), foreign.first());
        assert!(far.is_none(), "{counts}; far away is {:?}. {what}", far.map(|event| &event.fact));
        // A damaged event may be read as a few others.
        assert!(foreign.len() <= missing.len() + NEAR_EVENTS, "{counts}. {what}");
        // Where no header counts them, whole events can be cut out and leave no mark.
        let may_leave_no_mark = damage.harm == Harm::Cut
            || (damage.harm == Harm::LostBytes && generated.files[damage.file].packets.is_empty());
        let is_silent = missing.len() > foreign.len() + NEAR_EVENTS + merged / 8 && outcome.notes.is_empty();
        assert!(!is_silent || may_leave_no_mark, "{counts}, without a word. {what}");
    });
}

impl Damage {
    fn inflict(rng: &mut Rng, generated: &Generated) -> Self {
        let file = generated.events[rng.usize(..generated.events.len())].file;
        let File { name, bytes, preamble, .. } = &generated.files[file];
        let start = rng.usize(*preamble..bytes.len());
        let up_to = |count: usize| start..bytes.len().min(start + count);
        let noise = |rng: &mut Rng, count| std::iter::repeat_with(|| rng.u8(..)).take(count).collect::<Vec<_>>();
        use Harm::*;
        let harm = pick(rng, &[Zeroed, Zeroed, Overwritten, FlippedBit, LostBytes, InsertedNoise, Cut]);
        // Pages have no mark by which they could be found once they have moved.
        let moves_pages = generated.format == Format::Ftrace && matches!(harm, LostBytes | InsertedNoise);
        let harm = if moves_pages { Overwritten } else { harm };
        let count = pick(rng, &[1, 3, 8, 50, 700]);
        let (range, replacement) = match harm {
            Zeroed => {
                let start = (start / 512 * 512).max(*preamble);
                let end = (start / 512 * 512 + pick(rng, &[512, 4096])).min(bytes.len());
                (start..end, vec![0; end - start])
            }
            Overwritten => (up_to(count), noise(rng, up_to(count).len())),
            FlippedBit => (up_to(1), vec![bytes[start] ^ 1 << rng.u8(..8)]),
            LostBytes => (up_to(count), Vec::new()),
            InsertedNoise => (up_to(0), noise(rng, count)),
            Cut => (start..bytes.len(), Vec::new()),
        };
        generated.save(name, &[&bytes[..range.start], &replacement, &bytes[range.end..]].concat());
        Self { harm, file, added: replacement.len().saturating_sub(range.len()), bytes: range }
    }

    /// The bytes whose events may be lost or altered, if a damaged event takes in `merged` more.
    fn near_bytes(&self, generated: &Generated, merged: usize) -> Vec<Range<usize>> {
        let struck = self.bytes.start..self.bytes.end.max(self.bytes.start + 1);
        let mut places: Vec<_> = generated.events.iter().filter(|event| event.file == self.file).collect();
        places.sort_by_key(|event| event.bytes.start);
        let first = places.partition_point(|event| event.bytes.end <= struck.start).saturating_sub(NEAR_EVENTS);
        let last = (places.partition_point(|event| event.bytes.start < struck.end + merged) + NEAR_EVENTS)
            .min(places.len())
            - 1;
        let mut near = Vec::new();
        near.push(places[first].bytes.start..places[last].bytes.end);
        for packet in generated.files[self.file].packets.iter().filter(|packet| overlap(&packet.whole, &struck)) {
            // A packet's events need its header. Each time in an FDR buffer or a page needs the one before it.
            if overlap(&packet.header, &struck) || matches!(generated.format, Format::XRayFdr | Format::Ftrace) {
                near.push(packet.whole.clone());
            }
            // Added bytes push the last events past the size that the packet gives.
            let end = places[places.partition_point(|event| event.bytes.end <= packet.whole.end) - 1].bytes.end;
            near.push(end.saturating_sub(self.added)..end);
        }
        near
    }
}

/// The generated events that were not delivered, and the delivered ones that were not generated.
fn compare<'a>(
    generated: &'a Generated,
    got: &'a [Fact],
    is_near: impl Fn(&Written) -> bool,
) -> (Vec<&'a Written>, Vec<&'a Fact>) {
    let mut unmatched: HashMap<&Fact, Vec<&Written>> = HashMap::new();
    // Of events that look alike, those near the damage are matched last.
    let (near, far): (Vec<_>, Vec<_>) = generated.events.iter().partition(|event| is_near(event));
    for event in near.into_iter().chain(far) {
        unmatched.entry(&event.fact).or_default().push(event);
    }
    let foreign = got.iter().filter(|fact| unmatched.get_mut(fact).and_then(Vec::pop).is_none()).collect();
    (unmatched.into_values().flatten().collect(), foreign)
}

/// Whether the reader has said that it cannot tell how often a narrow time wrapped. The low bits must still be right.
fn doubts_later_times(outcome: &Outcome) -> bool {
    outcome.notes.iter().any(|note| note.advice.contains("may be early by") || note.advice.contains("too late by"))
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}
