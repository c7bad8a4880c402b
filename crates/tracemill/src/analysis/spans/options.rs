//! What users can say about spans.

use std::sync::Arc;

use tracemill_core::{Error, Result};

use crate::analysis::checkpoint::Checkpoint;
use crate::analysis::kind::SpanKind;

/// How events pair into spans, beyond what their format says; and which kinds of span are wanted.
#[derive(Debug, Clone, Default)]
pub struct SpanOptions {
    pub(crate) rules: Vec<PairRule>,
    /// Empty for all.
    pub(crate) kinds: Vec<SpanKind>,
    pub(crate) counters: Vec<String>,
    pub(crate) checkpoint: Option<Arc<Checkpoint>>,
}

#[derive(Debug, Clone, Hash)]
pub(crate) struct PairRule {
    pub begin: String,
    pub end: String,
    pub keys: Vec<KeyRule>,
}

/// The fields that have one value at the two ends.
#[derive(Debug, Clone, Hash)]
pub(crate) struct KeyRule {
    pub at_begin: String,
    pub at_end: String,
}

/// As `--span` takes it.
impl std::fmt::Display for PairRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{},{}", self.begin, self.end)?;
        self.keys.iter().try_for_each(|key| write!(f, ",{}={}", key.at_begin, key.at_end))
    }
}

impl SpanOptions {
    /// The usual conventions: system calls, interrupts, `*_begin` and `*_end`, and so on.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pairs the events that `BEGIN,END[,KEY]…` names, in place of the conventions: within a thread, or with keys,
    /// those with the same values on any thread. A key is a field, or `FIELD=FIELD` if its two ends name it differently.
    pub fn pair(mut self, rule: &str) -> Result<Self> {
        let wrong = || {
            Error::usage(format_args!("`{rule}` is no rule for spans; write BEGIN,END or BEGIN,END,KEY"))
                .advise("There may be several keys, and each may be BEGIN_FIELD=END_FIELD.")
        };
        let parts: Vec<_> = rule.split(',').map(str::trim).collect();
        let [begin, end, ref keys @ ..] = parts[..] else { return Err(wrong()) };
        let key = |key: &&str| {
            let (at_begin, at_end) = key.split_once('=').unwrap_or((key, key));
            KeyRule { at_begin: at_begin.trim().into(), at_end: at_end.trim().into() }
        };
        let keys: Vec<_> = keys.iter().map(key).collect();
        if begin.is_empty() || end.is_empty() || keys.iter().any(|key| key.at_begin.is_empty() || key.at_end.is_empty())
        {
            return Err(wrong());
        }
        self.rules.push(PairRule { begin: begin.into(), end: end.into(), keys });
        Ok(self)
    }

    /// Gives only the spans of this kind, and of any other that is given. Their durations and self times stay the same.
    pub fn kind(mut self, kind: SpanKind) -> Self {
        self.kinds.push(kind);
        self
    }

    /// Makes a series of the numeric field that `EVENT.FIELD` names, for timelines and the `counters` table.
    pub fn counter(mut self, field: &str) -> Self {
        self.counters.push(field.into());
        self
    }

    /// Starts the analysis at a checkpoint. This is no part of the stable API.
    #[doc(hidden)]
    pub fn start_from(self, checkpoint: Checkpoint) -> Self {
        Self { checkpoint: Some(Arc::new(checkpoint)), ..self }
    }
}
