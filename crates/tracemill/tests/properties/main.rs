//! Properties that hold for every trace, tried on generated ones.
//!
//! The generator encodes each format byte by byte from its documents, and knows which events it wrote. A case is one
//! seed. `TRACEMILL_CASES` sets how many each property tries, and `TRACEMILL_SEED` the first.

mod agreement;
mod damage;
mod emulation;
mod failure;
mod generate;
mod kernel;
mod observe;
#[path = "../../src/analysis/ovni/script.rs"]
mod ovni_script;
#[path = "../../src/analysis/scenario.rs"]
mod scenario;
mod selection;
mod spans;
mod viewer;
mod waits;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use tracemill::Options;

/// Runs a property for each of its seeds, and names those for which it fails.
fn for_seeds(usual_cases: u64, property: impl Fn(&mut Rng)) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let first = setting("TRACEMILL_SEED").unwrap_or(0);
    let seeds = first..first + setting("TRACEMILL_CASES").unwrap_or(usual_cases);
    let fails = |&seed: &u64| {
        let result = catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(seed))));
        result.inspect_err(|_| eprintln!("That was seed {seed}.")).is_err()
    };
    let failed: Vec<_> = seeds.filter(fails).take(20).collect();
    assert!(failed.is_empty(), "fails for the seeds {failed:?}; run one with TRACEMILL_SEED=N TRACEMILL_CASES=1");
}

const THREADS: [usize; 4] = [1, 2, 3, 8];

/// Reading on this many threads, in pieces of the usual size or of any down to a single event.
fn any_pieces(rng: &mut Rng, threads: usize) -> Options {
    let options = Options::new().threads(threads);
    match rng.u8(..4) {
        0 => options,
        1 => options.piece_sizes(64, rng.usize(1..4)),
        _ => options.piece_sizes(rng.usize(64..3000), rng.usize(1..200)),
    }
}

fn any_options(rng: &mut Rng) -> Options {
    let threads = pick(rng, &THREADS);
    any_pieces(rng, threads)
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
