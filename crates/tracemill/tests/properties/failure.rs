//! Cancelling, or an I/O error, at any moment ends a job with an error: no panic, no hang, and no seeming success.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use fastrand::Rng;
use tracemill::tables::{Projection, Tables};
use tracemill::{ConvertOptions, ErrorKind, Options, Outcome, PrintOptions, Result, SpanOptions, Target, Trace};

use crate::generate::{Demands, Generated};
use crate::observe::Fact;
use crate::{any_options, for_seeds, pick};

/// An output with room for so many bytes.
struct Disk(usize);

#[test]
fn a_cancelled_job_says_so() {
    for_seeds(200, |rng| {
        let generated = Generated::new(rng, Demands::Any);
        let flag = Arc::new(AtomicBool::new(false));
        let raised = flag.clone();
        let options = at_any_moment(rng, &generated, move || raised.store(true, Ordering::Relaxed));
        let trace = options.cancel_flag(flag.clone()).open([generated.path()]).unwrap();
        match any_job(rng, &trace, &generated) {
            Err(error) => assert_eq!(error.kind(), ErrorKind::Cancelled, "{generated}: {error}"),
            // It had read everything already.
            Ok(outcome) => assert_eq!(outcome.events, generated.events.len() as u64, "{generated}"),
        }
    });
}

#[test]
fn a_file_that_shrinks_under_a_job_is_an_error_or_damage() {
    for_seeds(200, |rng| {
        let generated = Generated::new(rng, Demands::Any);
        let file = &generated.files[rng.usize(..generated.files.len())];
        let (path, size) = (generated.path().join(&file.name), rng.usize(..=file.bytes.len() / 2));
        let shrink = move || std::fs::File::options().write(true).open(&path).unwrap().set_len(size as u64).unwrap();
        let trace = at_any_moment(rng, &generated, shrink).open([generated.path()]).unwrap();
        if let Ok(outcome) = any_job(rng, &trace, &generated) {
            let is_whole = outcome.events == generated.events.len() as u64;
            assert!(is_whole || outcome.is_damaged(), "{generated}: {outcome}");
        }
    });
}

#[test]
fn an_output_that_fails_is_an_error() {
    for_seeds(100, |rng| {
        let generated = Generated::new(rng, Demands::Any);
        let trace = any_options(rng).open([generated.path()]).unwrap();
        // No line is shorter than this.
        let room = rng.usize(..20 * generated.events.len());
        let error = trace.print(&PrintOptions::default(), Disk(room)).unwrap_err();
        assert!(error.to_string().contains("the disk is full"), "{generated}: {error}");
    });
}

/// Options that call `act` once, when a job has read some share of the trace.
fn at_any_moment(rng: &mut Rng, generated: &Generated, act: impl Fn() + Send + Sync + 'static) -> Options {
    let size: usize = generated.files.iter().map(|file| file.bytes.len()).sum();
    let moment = AtomicU64::new(rng.u64(..size as u64));
    any_options(rng).on_progress(move |read, _| {
        if read >= moment.load(Ordering::Relaxed) && moment.swap(u64::MAX, Ordering::Relaxed) != u64::MAX {
            act();
        }
    })
}

fn any_job(rng: &mut Rng, trace: &Trace, generated: &Generated) -> Result<Outcome> {
    match rng.u8(..6) {
        0 => trace.check(),
        1 => trace.stats().map(|stats| stats.outcome),
        2 => trace.print(&PrintOptions::default(), io::sink()),
        3 => iterate(trace, generated),
        4 => {
            let mut reader = Tables::new(trace)?.reader(
                &["events".into()],
                &Projection::default(),
                &SpanOptions::default(),
                None,
                None,
            )?;
            while reader.next_batch()?.is_some() {}
            Ok(reader.outcome().clone())
        }
        _ => {
            let target = pick(rng, &[Target::Ctf2, Target::Heph, Target::Chrome, Target::Parquet]);
            let result = trace.convert(generated.output_path(), &ConvertOptions::new(target));
            let beside = generated.path().parent().unwrap().read_dir().unwrap().count() - 1;
            assert_eq!(beside, usize::from(result.is_ok()), "{generated}: an output appears whole or not at all");
            result
        }
    }
}

fn iterate(trace: &Trace, generated: &Generated) -> Result<Outcome> {
    let written: std::collections::HashSet<_> = generated.events.iter().map(|event| &event.fact).collect();
    let mut events = trace.events();
    loop {
        match events.next() {
            Ok(Some(event)) => assert!(written.contains(&Fact::of(event)), "{generated}: {event:?}"),
            Ok(None) => return Ok(events.outcome().clone()),
            Err(error) => {
                assert!(events.next().is_err(), "{generated}: after an error, nothing may look like the end");
                return Err(error);
            }
        }
    }
}

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0 == 0 {
            return Err(io::Error::other("the disk is full"));
        }
        let count = bytes.len().min(self.0);
        self.0 -= count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
