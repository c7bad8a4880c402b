//! Thread states and critical paths are those of a simulated scheduler, and loss only makes some unknown.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use tracemill::{Cause, ExplainOptions, Selection, ThreadOptions, ThreadState, Trace};

use crate::generate::{Ender, Period, Scheduled};
use crate::{any_options, for_seeds};

/// The time of each cause, under the chain of causes that leads to it.
type Chains = BTreeMap<Vec<Link>, u64>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    state: ThreadState,
    syscall: Option<String>,
    file: Option<String>,
    interrupt: Option<String>,
    tid: Option<u64>,
}

#[test]
fn threads_have_the_times_that_they_had_in_any_window() {
    for_seeds(150, |rng| {
        let truth = Scheduled::new(rng);
        let end = truth.periods.iter().map(|period| period.times.end).max().unwrap();
        let begin = if rng.bool() { 0 } else { rng.u64(..end) };
        let window = begin..if rng.bool() { end } else { rng.u64(begin + 1..=end) };
        let selection = Selection::new().begin(format!("{}ns", window.start)).end(format!("{}ns", window.end));
        let mut times = open(rng, &truth).select(&selection).unwrap().thread_times(&ThreadOptions::default()).unwrap();
        times.rows.retain(|row| row.tid != Some(99));

        let own = |tid| truth.periods.iter().filter(move |period| Some(period.tid) == tid);
        assert_eq!(
            times.rows.len(),
            truth.periods.iter().filter(|period| period.state == ThreadState::Unknown).count()
        );
        for row in &times.rows {
            let time_in =
                |state| own(row.tid).filter(|p| p.state == state).map(|p| length(&within(&p.times, &window))).sum();
            let want: [u64; 3] = [ThreadState::Running, ThreadState::Runnable, ThreadState::Blocked].map(time_in);
            let got = [row.running, row.runnable, row.blocked];
            assert_eq!(got.iter().sum::<u64>() + row.unknown, length(&window), "{row:?}");
            if let Some(first_loss) = truth.first_loss {
                assert!(got.iter().zip(want).all(|(&got, want)| got <= want), "{got:?} for {want:?} in {row:?}");
                let is_certain =
                    |period: &&Period| period.state != ThreadState::Unknown && period.times.end < first_loss;
                let certain = own(row.tid).filter(is_certain).map(|period| length(&within(&period.times, &window)));
                assert!(got.iter().sum::<u64>() >= certain.sum(), "{row:?}");
                continue;
            }
            assert_eq!(got, want, "{row:?}");
            let ended = own(row.tid).filter(|period| (window.start..=window.end).contains(&period.times.end));
            let latencies: Vec<_> = ended.filter_map(|period| Some(period.times.end - period.woken_at?)).collect();
            assert_eq!((row.wakeups, row.latency_max), (latencies.len() as u64, latencies.iter().copied().max()));
        }
    });
}

#[test]
fn each_request_has_the_causes_that_it_had() {
    for_seeds(150, |rng| {
        let truth = Scheduled::new(rng);
        let mut options = ExplainOptions::default();
        options.slowest = 1000;
        let mut explained = open(rng, &truth).explain(&options).unwrap().explanations;
        explained.retain(|span| span.tid != Some(99));
        explained.sort_by_key(|span| span.ts);
        assert_eq!(explained.len(), truth.requests.len());

        for (span, request) in explained.iter().zip(&truth.requests) {
            assert_eq!((span.tid, span.dur), (Some(request.tid), length(&request.times)));
            assert_eq!(span.causes.iter().map(|cause| cause.dur).sum::<u64>(), span.dur);
            let mut want = Chains::new();
            add_true_causes(&truth.periods, request.tid, &request.times, &[], &mut want);
            let mut got = Chains::new();
            add_found_causes(&span.causes, &[], &mut got);
            if truth.first_loss.is_none() {
                assert_eq!(got, want);
                continue;
            }
            for (chain, duration) in got.iter().filter(|(chain, _)| chain.last().unwrap().state != ThreadState::Unknown)
            {
                let like =
                    want.iter().filter(|(truth, _)| truth.len() == chain.len() && chain.iter().zip(*truth).all(may_be));
                assert!(
                    *duration <= like.map(|(_, duration)| duration).sum(),
                    "{chain:?} for {duration} is not in {want:?}"
                );
            }
        }
    });
}

fn open(rng: &mut Rng, truth: &Scheduled) -> Trace {
    any_options(rng).open([truth.folder.path()]).unwrap()
}

/// Whether what was found says nothing false, though it may say less.
fn may_be((found, truth): (&Link, &Link)) -> bool {
    found.state == truth.state
        && (found.syscall.is_none() || found.syscall == truth.syscall)
        && (found.file.is_none() || found.file == truth.file)
        && (found.tid.is_none() || found.tid == truth.tid)
}

fn add_true_causes(periods: &[Period], tid: u64, times: &Range<u64>, above: &[Link], chains: &mut Chains) {
    for period in periods.iter().filter(|period| period.tid == tid) {
        let part = within(&period.times, times);
        let link = Link {
            state: period.state,
            syscall: period.syscall.map(String::from),
            file: period.file.map(String::from),
            interrupt: None,
            tid: None,
        };
        let mut add = |link: Link, duration: u64| {
            let chain = [above, &[link]].concat();
            if duration > 0 {
                *chains.entry(chain.clone()).or_default() += duration;
            }
            chain
        };
        match period.ended_by {
            _ if part.is_empty() => {}
            Some(Ender::Thread { tid, time }) => {
                let chain = add(Link { tid: Some(tid), ..link }, length(&part));
                add_true_causes(periods, tid, &(part.start..part.end.min(time)), &chain, chains);
            }
            Some(Ender::Interrupt(name)) => drop(add(Link { interrupt: Some(name.into()), ..link }, length(&part))),
            None if period.state == ThreadState::Runnable => {
                for run in periods.iter().filter(|run| run.state == ThreadState::Running && run.cpu == period.cpu) {
                    add(Link { tid: Some(run.tid), ..link.clone() }, length(&within(&run.times, &part)));
                }
            }
            None => drop(add(link, length(&part))),
        }
    }
}

fn add_found_causes(causes: &[Cause], above: &[Link], chains: &mut Chains) {
    for cause in causes {
        let Cause { state, syscall, file, interrupt, tid, .. } = cause.clone();
        let chain = [above, &[Link { state, syscall, file, interrupt, tid }]].concat();
        *chains.entry(chain.clone()).or_default() += cause.dur;
        add_found_causes(&cause.causes, &chain, chains);
    }
}

fn within(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

fn length(times: &Range<u64>) -> u64 {
    times.end.saturating_sub(times.start)
}
