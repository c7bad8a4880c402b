//! Any selection gives what the same filter leaves of the whole output, in the same order.

use fastrand::Rng;
use tracemill::Selection;

use crate::generate::{Demands, Generated};
use crate::observe::{self, Fact, assert_same};
use crate::{any_options, for_seeds, pick};

#[test]
fn a_selection_equals_a_filter_of_the_whole() {
    for_seeds(200, |rng| {
        let generated = Generated::new(rng, Demands::Any);
        let whole = generated.facts();
        for _ in 0..3 {
            let (selection, want) = any_selection(rng, &whole);
            let what = format!("{generated}, {selection:?}");
            let trace = any_options(rng).open([generated.path()]).unwrap().select(&selection).unwrap();
            let read = pick(rng, &[observe::by_iterator, observe::by_json_lines, observe::by_arrow]);
            let (got, outcome) = read(&trace);
            assert_same(&got, &want, &what);
            assert_eq!((outcome.gaps, outcome.lost_events, outcome.lost_packets), (0, 0, 0), "{what}");
            assert_eq!(trace.check().unwrap().events, want.len() as u64, "check, {what}");
        }
    });
}

/// A selection, and the events that it should leave.
fn any_selection(rng: &mut Rng, whole: &[Fact]) -> (Selection, Vec<Fact>) {
    let any_event = |rng: &mut Rng| &whole[rng.usize(..whole.len())];
    let any_time = |rng: &mut Rng| any_event(rng).ts + pick(rng, &[0, 0, -1, 1]);
    let seconds = |time: i128| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    let mut selection = Selection::new();
    let mut left = whole.to_vec();

    let mut bounds = [any_time(rng), any_time(rng)];
    bounds.sort_unstable();
    let [begin, end] = if rng.u8(..3) == 0 { [bounds[0], bounds[0] + rng.i128(0..5000)] } else { bounds };
    if rng.u8(..3) > 0 {
        selection = selection.begin(seconds(begin));
        left.retain(|fact| fact.ts >= begin);
    }
    if rng.u8(..3) > 0 {
        selection = selection.end(seconds(end));
        left.retain(|fact| fact.ts <= end);
    }
    if rng.u8(..3) == 0 {
        let names = [&any_event(rng).name, &any_event(rng).name];
        selection = selection.event(names[0]).event(names[1]);
        left.retain(|fact| names.contains(&&fact.name));
    }
    if let Some(least) = any_event(rng).serial().filter(|_| rng.u8(..3) == 0) {
        let other = any_time(rng);
        selection = selection.filter(format!("n >= {least} && ts != {other}"));
        left.retain(|fact| fact.serial().is_some_and(|serial| serial >= least) && fact.ts != other);
    }
    if rng.u8(..4) == 0 {
        let limit = rng.usize(..=left.len() + 1);
        selection = selection.limit(limit as u64);
        left.truncate(limit);
    }
    (selection, left)
}
