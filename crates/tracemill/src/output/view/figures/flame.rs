//! The widest frames of a flame graph.

use serde_json::{Value, json};
use tracemill_core::text::counted;
use tracemill_symbols::short_name;

use crate::analysis::scene::Scene;
use crate::engine::outcome::Outcome;
use crate::output::stacks::{Stacks, Tree};
use crate::output::view::answer::name;

const MAX_FRAMES: usize = 6000;

struct Frame<'a> {
    depth: usize,
    name: &'a str,
    /// Its own time at first, and then that with its callees'.
    time: u64,
}

/// In pre-order, each as its depth, name and total time.
pub fn json(tree: &Tree, scene: &Scene, limits: &mut Vec<String>) -> Value {
    let stacks = Stacks::new(&[(tree, scene)], Outcome::default());
    let mut frames = vec![Frame { depth: 0, name: "all", time: 0 }];
    for call in &stacks.calls {
        frames.push(Frame { depth: call.depth.into(), name: &stacks.names[call.name as usize], time: call.own });
    }
    // From the last, so that at each depth there is the sum of the frames whose caller is still to come.
    let mut sums = Vec::<u64>::new();
    for frame in frames.iter_mut().rev() {
        sums.resize(frame.depth + 2, 0);
        frame.time = frame.time.saturating_add(sums.pop().unwrap_or(0));
        sums[frame.depth] = sums[frame.depth].saturating_add(frame.time);
    }
    frames.retain(|frame| frame.depth == 0 || frame.time > 0);

    let all = frames.len();
    if all > MAX_FRAMES {
        let mut times: Vec<_> = frames.iter().map(|frame| frame.time).collect();
        let (_, &mut too_little, _) = times.select_nth_unstable_by(MAX_FRAMES, |a, b| b.cmp(a));
        frames.retain(|frame| frame.depth == 0 || frame.time > too_little);
        let narrow = counted((all - frames.len()) as u64, "narrowest frame");
        limits.push(format!("The flame graph counts its {narrow} in their callers."));
    }
    let functions: foldhash::HashSet<_> = scene.names().functions().collect();
    let shown = |whole: &str| if functions.contains(whole) { name(&short_name(whole)) } else { name(whole) };
    frames.iter().map(|frame| json!([frame.depth, shown(frame.name), frame.time])).collect()
}
