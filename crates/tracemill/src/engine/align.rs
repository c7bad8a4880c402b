//! Moves a kernel's recording to the times of the other traces of its machine.
//!
//! perf and ftrace count from the boot, and most programs' tracers from the Unix epoch or in cycles. Where both tell when
//! `CLOCK_MONOTONIC` was zero, or else the Unix time, the difference is known.

use tracemill_core::{Clock, Landmarks, Nanos, Source};

/// If the two clocks give shifts that are further apart, the machine was started again between the recordings.
const SAME_BOOT: Nanos = 10_000_000_000;

/// For each source, what is added to its times; `None` for one that stays as it is.
pub fn align(sources: &[Source]) -> Vec<Option<Nanos>> {
    let (movable, mut anchors): (Vec<_>, Vec<_>) =
        (0..sources.len()).partition(|&index| sources[index].info.landmarks.gives_way);
    let mut alignments = vec![None; sources.len()];
    for index in movable {
        alignments[index] = anchors.iter().find_map(|&anchor| shift(&sources[index], &sources[anchor]));
        if alignments[index].is_none() {
            anchors.push(index);
        }
    }
    alignments
}

fn shift(moved: &Source, anchor: &Source) -> Option<Nanos> {
    let own = landmarks(moved)?;
    let other = landmarks(anchor)?;
    let are_hosts_apart = moved.info.host().zip(anchor.info.host()).is_some_and(|(own, other)| own != other);
    let by_boot =
        own.monotonic_zero.zip(other.monotonic_zero).map(|(own, other)| other - own).filter(|_| !are_hosts_apart);
    let by_date = own.unix_zero.zip(other.unix_zero).map(|(own, other)| other - own);
    by_boot.filter(|by_boot| by_date.is_none_or(|by_date| (by_boot - by_date).abs() < SAME_BOOT)).or(by_date)
}

/// With what its clock tells.
fn landmarks(source: &Source) -> Option<Landmarks> {
    let clock = source.streams.first()?.info().clock.as_ref()?;
    let told = source.info.landmarks;
    let is_monotonic = clock.name == Clock::MONOTONIC && clock.scale().is_identity();
    Some(Landmarks {
        monotonic_zero: told.monotonic_zero.or(is_monotonic.then(|| clock.scale().base)),
        unix_zero: told.unix_zero.or(clock.unix_epoch.then_some(0)),
        ..told
    })
}
