//! The analyses' states at the ends of chapters, compressed.
//!
//! Most of a state is as in an earlier one, its base, so it is compressed against that. Within a group of chapters the
//! base is the one before; a group's first has the first of the group before; and the first of so many groups has none.

use std::io;

use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

use super::store::damaged;

const GROUP: usize = 8;
const LEVEL: i32 = 3;
/// Shorter matches are mostly chance, and lead away from the same place in the base.
const LEAST_MATCH: u32 = 7;
/// The limits of what zstd can look back over, and of its table of what is there.
const WINDOW_LOGS: (u32, u32) = (10, 27);
const MAX_HASH_LOG: u32 = 20;

#[derive(Default)]
pub struct Compressor {
    last: Vec<u8>,
    first_of_group: Vec<u8>,
}

impl Compressor {
    /// For each chapter in turn.
    pub fn compress(&mut self, chapter: usize, state: Vec<u8>) -> io::Result<Vec<u8>> {
        let base = match base_of(chapter) {
            None => &[][..],
            Some(_) if chapter.is_multiple_of(GROUP) => &self.first_of_group,
            Some(_) => &self.last,
        };
        let window_log = (state.len() + base.len()).next_power_of_two().ilog2().clamp(WINDOW_LOGS.0, WINDOW_LOGS.1);
        let mut context = CCtx::create();
        for parameter in [
            CParameter::CompressionLevel(LEVEL),
            CParameter::MinMatch(LEAST_MATCH),
            CParameter::WindowLog(window_log),
            CParameter::HashLog((window_log - 3).min(MAX_HASH_LOG)),
        ] {
            context.set_parameter(parameter).map_err(failure)?;
        }
        context.ref_prefix(base).map_err(failure)?;
        let mut block = Vec::with_capacity(zstd_safe::compress_bound(state.len()));
        context.compress2(&mut block, &state).map_err(failure)?;
        drop(context);

        if chapter.is_multiple_of(GROUP) {
            self.first_of_group.clone_from(&state);
        }
        self.last = state;
        Ok(block)
    }
}

/// The chapters whose blocks it takes to get this one's state, in order.
pub fn chain(chapter: usize) -> Vec<usize> {
    let mut chain: Vec<_> = std::iter::successors(Some(chapter), |&later| base_of(later)).collect();
    chain.reverse();
    chain
}

/// From the blocks of a [`chain`].
pub fn expand(blocks: &[Vec<u8>]) -> io::Result<Vec<u8>> {
    let mut state = Vec::new();
    let mut base = Vec::new();
    for block in blocks {
        std::mem::swap(&mut state, &mut base);
        let size = zstd_safe::get_frame_content_size(block).ok().flatten().ok_or_else(damaged)?;
        state.clear();
        state.try_reserve(size as usize)?;
        let mut context = DCtx::create();
        context.ref_prefix(&base).map_err(failure)?;
        context.decompress(&mut state, block).map_err(failure)?;
    }
    Ok(state)
}

fn base_of(chapter: usize) -> Option<usize> {
    if chapter.is_multiple_of(GROUP * GROUP) {
        None
    } else if chapter.is_multiple_of(GROUP) {
        Some(chapter - GROUP)
    } else {
        Some(chapter - 1)
    }
}

fn failure(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
