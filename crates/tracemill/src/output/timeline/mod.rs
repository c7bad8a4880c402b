//! Timelines for other viewers. The [`Slicer`] makes slices that nest on every row, whatever the spans do, and an
//! [`Encoding`] writes them.

mod chrome;
mod encoding;
mod perfetto;
mod slicer;
#[cfg(test)]
mod tests;

use std::path::Path;

use tracemill_core::Result;

use self::chrome::Chrome;
use self::encoding::Encoding;
use self::perfetto::Perfetto;
use self::slicer::Slicer;
use super::copy::report_omissions;
use crate::analysis::counters::Counters;
use crate::analysis::kind::SpanKind;
use crate::analysis::run::Study;
use crate::analysis::states::States;
use crate::analysis::step::Analysis;
use crate::engine::outcome::Outcome;

/// Writes what an analysis gives to `path`, with the user's counters. Messages call the output `shown`.
pub fn write_chrome(study: &Study, analysis: impl Analysis, path: &Path, shown: &Path) -> Result<Outcome> {
    write(study, analysis, Chrome::default(), path, shown)
}

/// The same, with a kernel's scheduling unless the selection is of certain spans.
pub fn write_perfetto(study: &Study, analysis: impl Analysis, path: &Path, shown: &Path) -> Result<Outcome> {
    let criteria = &study.trace().criteria;
    let kinds = &study.options().kinds;
    let wants_cpus = kinds.is_empty() || kinds.contains(&SpanKind::Cpu);
    let is_wanted = wants_cpus && !criteria.is_by_class() && criteria.limit.is_none();
    let setup = study.setup();
    let kernel = setup.source_ids().find(|&source| setup.is_kernel(source) && setup.has_switches(source));
    match kernel.filter(|_| is_wanted && study.options().checkpoint.is_none()) {
        Some(kernel) => write(study, (analysis, States::new(study)), Perfetto::scheduled_by(kernel), path, shown),
        None => write(study, analysis, Perfetto::default(), path, shown),
    }
}

fn write<E: Encoding>(
    study: &Study,
    analysis: impl Analysis,
    encoding: E,
    path: &Path,
    shown: &Path,
) -> Result<Outcome> {
    let slicer = Slicer::new(encoding, path);
    let counters = Counters::new(study)?;
    let (analysed, mut verdict) = match counters.is_empty() {
        true => study.run_with(analysis, slicer)?,
        false => study.run_with((analysis, counters), slicer)?,
    };
    let omissions = analysed.results.finish(&analysed.scene)?;
    report_omissions(&omissions, shown, study.trace().options(), &mut verdict.outcome)?;
    Ok(verdict.outcome)
}
