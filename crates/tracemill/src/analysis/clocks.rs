//! Whether the clocks of hosts visibly disagree.

use std::collections::BTreeMap;

use tracemill_core::text::seconds;
use tracemill_core::{Nanos, Note, TimeRange};

use super::scene::Scene;

/// Hosts that are read together were recorded together, so one's events should not all be over before another's begin.
pub fn disagreement(scene: &Scene) -> Option<Note> {
    let setup = &scene.system.setup;
    let mut hosts = BTreeMap::<&str, TimeRange>::new();
    for (source, extent) in setup.source_ids().zip(&scene.tables.extents) {
        if let Some((name, extent)) = setup.host_name(source).zip(*extent) {
            let known = hosts.entry(name).or_insert(extent);
            known.begin = known.begin.min(extent.begin);
            known.end = known.end.max(extent.end);
        }
    }
    let (early, first) = hosts.iter().min_by_key(|(_, extent)| extent.end)?;
    let (late, last) = hosts.iter().max_by_key(|(_, extent)| extent.begin)?;
    let apart: Nanos = last.begin - first.end;
    (apart > 0).then(|| {
        let reason = format!(
            "the clocks of the hosts may disagree: `{late:.100}` begins {} s after `{early:.100}` ends",
            seconds(apart)
        );
        Note::warning("".as_ref(), reason).advise("If they were recorded together, move one's trace with --shift.")
    })
}
