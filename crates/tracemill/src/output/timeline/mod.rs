//! Timelines for other viewers. The [`Slicer`] makes slices that nest on every row, whatever the spans do, and an
//! [`Encoding`] writes them.

mod chrome;
mod encoding;
mod perfetto;
mod slicer;
mod spool;
#[cfg(test)]
mod tests;

use std::path::Path;

use tracemill_core::Result;

pub use self::chrome::Chrome;
use self::encoding::Encoding;
pub use self::perfetto::Perfetto;
use self::slicer::Slicer;
use super::copy::report_omissions;
use crate::analysis::run::Study;
use crate::analysis::step::Analysis;
use crate::engine::outcome::Outcome;

/// Writes what an analysis gives to `path`. Messages call the output `shown`.
pub fn write<E: Encoding>(
    study: &Study,
    analysis: impl Analysis,
    encoding: E,
    path: &Path,
    shown: &Path,
) -> Result<Outcome> {
    let (analysed, mut verdict) = study.run_with(analysis, Slicer::new(encoding, path))?;
    let omissions = analysed.results.finish(&analysed.scene)?;
    report_omissions(&omissions, shown, study.trace().options(), &mut verdict.outcome)?;
    Ok(verdict.outcome)
}
