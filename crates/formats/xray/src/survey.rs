//! Which functions a log has, as far as it takes to tell whether a map is its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracemill_core::{Batch, Catalog, ClassId, Scan, Stream};

/// Of a larger log, a sample of about this size is read.
const SAMPLE_BYTES: u64 = 8 << 20;

/// How sure it is that a function's entry, or its exit, is in the log and is no noise.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    Never,
    /// Only once, or only near damage.
    Perhaps,
    Surely,
}

/// The streams' classes must be named by their ids. An id counts if its entry or exit is sure, or if both were seen.
pub fn function_ids(streams: &[Arc<dyn Stream>], needs_all: bool) -> BTreeSet<u32> {
    let catalog = Arc::new(Catalog::default());
    let scan = Arc::new(Scan::whole());
    let bytes: u64 = streams.iter().map(|stream| stream.info().size).sum();
    let stride = if needs_all { 1 } else { bytes.div_ceil(SAMPLE_BYTES).max(1) };
    // By class.
    let mut seen = Vec::new();
    for stream in streams {
        let mut batch = Batch::new(catalog.clone(), stream.info().clone());
        let mut batches_left =
            if stride == 1 { u64::MAX } else { (stream.info().size / stride).div_ceil(scan.window as u64) };
        let mut is_first = true;
        for mut segment in stream.clone().segments(scan.clone()).step_by(stride as usize) {
            let mut goes_on = true;
            while goes_on && batches_left > 0 {
                batch.clear();
                goes_on = segment.read(&mut batch);
                batches_left -= 1;
                note_classes(&batch, is_first, &mut seen);
                is_first = false;
            }
        }
    }
    let mut ids = BTreeSet::new();
    let mut with_one_half = BTreeSet::new();
    for (class, seen) in (0..).map(ClassId).zip(seen).filter(|&(_, seen)| seen != Seen::Never) {
        if let Ok(id) = catalog.get(class).name.parse()
            && (seen == Seen::Surely || !with_one_half.insert(id))
        {
            ids.insert(id);
        }
    }
    ids
}

/// A stream's first batch is trusted, since a short log may have each id only once.
fn note_classes(batch: &Batch, is_first: bool, seen: &mut Vec<Seen>) {
    let is_sound = !batch.before.iter().chain(&batch.after).any(|note| note.is_gap());
    for record in batch.records.iter().filter(|record| !record.class.is_transient()) {
        let index = record.class.0 as usize;
        if seen.len() <= index {
            seen.resize(index + 1, Seen::Never);
        }
        let is_sure = is_sound && (is_first || seen[index] != Seen::Never);
        seen[index] = seen[index].max(if is_sure { Seen::Surely } else { Seen::Perhaps });
    }
}
