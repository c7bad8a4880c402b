//! Which functions a log has, as far as it takes to tell whether a map is its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracemill_core::{Batch, Catalog, ClassId, Scan, Stream};

/// Of a larger log, a sample of about this size is read.
const SAMPLE_BYTES: u64 = 8 << 20;

/// The streams' classes must be named by their ids. Near damage, and where an id comes only once in a long log, it may be
/// noise, and is left out.
pub fn function_ids(streams: &[Arc<dyn Stream>], needs_all: bool) -> BTreeSet<u32> {
    let catalog = Arc::new(Catalog::default());
    let scan = Arc::new(Scan::whole());
    let bytes: u64 = streams.iter().map(|stream| stream.info().size).sum();
    let stride = if needs_all { 1 } else { bytes.div_ceil(SAMPLE_BYTES).max(1) };
    // By class.
    let mut counts = Vec::<u8>::new();
    for stream in streams {
        let mut batch = Batch::new(catalog.clone(), stream.info().clone());
        let mut batches_left =
            if stride == 1 { u64::MAX } else { (stream.info().size / stride).div_ceil(scan.window as u64) };
        let mut weight = 2;
        for mut segment in stream.clone().segments(scan.clone()).step_by(stride as usize) {
            let mut goes_on = true;
            while goes_on && batches_left > 0 {
                batch.clear();
                goes_on = segment.read(&mut batch);
                batches_left -= 1;
                if !batch.before.iter().chain(&batch.after).any(|note| note.is_gap()) {
                    count_classes(&batch, weight, &mut counts);
                }
                weight = 1;
            }
        }
    }
    let classes =
        (0..).zip(counts).filter(|&(_, count)| count > 0).map(|(id, count)| (catalog.get(ClassId(id)), count));
    let mut once = BTreeSet::new();
    let ids = classes.filter_map(|(class, count)| Some((class.name.parse().ok()?, count)));
    ids.filter(|&(id, count)| count > 1 || !once.insert(id)).map(|(id, _)| id).collect()
}

fn count_classes(batch: &Batch, weight: u8, counts: &mut Vec<u8>) {
    for record in batch.records.iter().filter(|record| !record.class.is_transient()) {
        let index = record.class.0 as usize;
        if counts.len() <= index {
            counts.resize(index + 1, 0);
        }
        counts[index] = counts[index].saturating_add(weight);
    }
}
