//! The saved state of a job's analyses, at a place in the merged order.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracemill_core::{Error, Nanos, Result};

use crate::engine::scan::Bookmark;
use crate::engine::trace::Trace;

/// A job that starts from a checkpoint gives the results that a job from the beginning would give from there on.
///
/// It is a cache: it holds for one build of the library, and the same traces, options and rules.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub(super) fingerprint: u64,
    pub(super) bookmark: Bookmark,
    pub(super) horizon: Nanos,
    pub(super) state: Vec<u8>,
    pub(super) names: Vec<u8>,
}

impl Checkpoint {
    /// Nothing that ended before the checkpoint reaches past this time, so it serves any range that begins later.
    pub fn horizon(&self) -> Nanos {
        self.horizon
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = encode(self)?;
        bytes.extend(checksum(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match bytes.split_last_chunk() {
            Some((content, sum)) if u64::from_le_bytes(*sum) == checksum(content) => decode(content),
            _ => Err(unusable("it is damaged, or was made by another version")),
        }
    }
}

/// Differs where a checkpoint of one trace would mean something else in the other.
pub(super) fn fingerprint(trace: &Trace, rules: impl Hash) -> u64 {
    let options = trace.options();
    let mut hasher = FixedState::default().build_hasher();
    (rules, &options.thread_field, &options.switch_rules).hash(&mut hasher);
    for setting in options.settings.iter() {
        setting.hash(&mut hasher);
    }
    for stream in &trace.opened.streams {
        let info = stream.info();
        (&info.name, info.size, info.trace.uuid, stream.shift).hash(&mut hasher);
    }
    hasher.finish()
}

/// The bytes of an analysis's state.
pub fn encode(state: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(state).map_err(Error::new)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(unusable)
}

/// Two states as one. Encoding them as a pair would take them a byte at a time.
pub fn join(mut first: Vec<u8>, second: &[u8]) -> Vec<u8> {
    let length = first.len() as u64;
    first.extend_from_slice(second);
    first.extend(length.to_le_bytes());
    first
}

pub fn split(joined: &[u8]) -> Result<(&[u8], &[u8])> {
    let parts = joined.split_last_chunk();
    let parts = parts.and_then(|(both, length)| both.split_at_checked(u64::from_le_bytes(*length) as usize));
    parts.ok_or_else(|| unusable("it is cut short"))
}

pub fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::usage(format_args!("the checkpoint cannot be used: {cause}"))
}

fn checksum(content: &[u8]) -> u64 {
    FixedState::default().hash_one((env!("CARGO_PKG_VERSION"), content))
}
