//! What describes a source and its streams, and the ids by which they are known.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Clock, Landmarks};

/// A source's place among those that were opened together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceId(pub u32);

/// A stream's place among those that were opened together: the first source's come first, in that source's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StreamId(pub u32);

impl SourceId {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl StreamId {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub struct StreamInfo {
    pub name: String,
    pub path: PathBuf,
    pub trace: Arc<TraceInfo>,
    pub clock: Option<Clock>,
    /// Streams of one trace and group have the same shared and common scopes.
    pub group: u64,
    /// In bytes.
    pub size: u64,
}

/// What holds for a whole trace.
#[derive(Debug, Default)]
pub struct TraceInfo {
    pub path: PathBuf,
    /// babeltrace2's name for it: the host, then the path from the folder that was searched.
    pub name: String,
    /// The name that `convert --to` has for its format.
    pub format: &'static str,
    pub version: String,
    /// The file that describes its streams, if it has one.
    pub metadata: Option<PathBuf>,
    pub uuid: Option<[u8; 16]>,
    pub env: Vec<(String, EnvValue)>,
    /// Whether the format itself tells events of different [`Kind`](crate::Kind)s apart.
    pub has_kinds: bool,
    /// Whether each stream is one thread whose spans owe nothing to other streams.
    pub stream_per_thread: bool,
    /// Whether its process and thread ids are numbers of its own, which say nothing of a system's threads.
    pub has_private_ids: bool,
    pub landmarks: Landmarks,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EnvValue {
    Int(i128),
    Text(String),
}

impl std::fmt::Display for EnvValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl TraceInfo {
    pub fn env(&self, key: &str) -> Option<&EnvValue> {
        self.env.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn env_text(&self, key: &str) -> Option<&str> {
        match self.env(key)? {
            EnvValue::Text(text) => Some(text),
            EnvValue::Int(_) => None,
        }
    }

    /// The name of the traced machine. The second entry is perf's.
    pub fn host(&self) -> Option<&str> {
        self.env_text("hostname").or_else(|| self.env_text("host"))
    }

    pub fn env_int(&self, key: &str) -> Option<i128> {
        match self.env(key)? {
            EnvValue::Int(number) => Some(*number),
            EnvValue::Text(_) => None,
        }
    }
}
