//! The names of spans, moments and tracks.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_symbols::Function;

use super::interner::Interner;
use super::kind::SpanKind;

/// Past either limit, further names are all [`FURTHER`].
pub const MAX_NAMES: usize = 1 << 23;
const MAX_NAME_BYTES: usize = 1 << 30;
const FURTHER: &str = "(further names)";

/// A text and a kind: a thread and a function that are both called `main` have two ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NameId(pub u32);

/// A clone shares its memory until one of them gets a further name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Names {
    texts: Arc<Interner>,
    /// Where each function begins, as `FILE:LINE`.
    sources: Arc<HashMap<NameId, String>>,
    pub has_overflowed: bool,
}

impl NameId {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Names {
    pub fn id(&mut self, kind: SpanKind, text: &str) -> NameId {
        if let Some(known) = self.texts.find(kind as u32, text) {
            return NameId(known);
        }
        if (self.texts.len() >= MAX_NAMES || self.texts.text_bytes() >= MAX_NAME_BYTES) && text != FURTHER {
            self.has_overflowed = true;
            return self.id(kind, FURTHER);
        }
        NameId(Arc::make_mut(&mut self.texts).add(kind as u32, text))
    }

    /// The id of a text that names no span.
    pub fn label(&mut self, text: &str) -> NameId {
        self.id(SpanKind::Region, text)
    }

    /// The name of a function's calls.
    pub fn function(&mut self, function: &Function) -> NameId {
        let id = self.id(SpanKind::Call, &function.name);
        if let Some(source) = &function.source {
            self.set_source(id, source);
        }
        id
    }

    /// The same name as another table has, with its source.
    pub fn copy(&mut self, others: &Self, id: NameId) -> NameId {
        let own = self.id(others.kind(id), others.text(id));
        if let Some(source) = others.source(id) {
            self.set_source(own, source);
        }
        own
    }

    /// Of several, the least stays, so that the order in which they come does not matter.
    pub fn set_source(&mut self, id: NameId, source: &str) {
        if self.source(id).is_none_or(|known| source < known) {
            Arc::make_mut(&mut self.sources).insert(id, source.into());
        }
    }

    #[inline]
    pub fn source(&self, id: NameId) -> Option<&str> {
        self.sources.get(&id).map(String::as_str)
    }

    pub fn text(&self, id: NameId) -> &str {
        self.texts.text(id.0)
    }

    #[inline]
    pub fn kind(&self, id: NameId) -> SpanKind {
        SpanKind::ALL[self.texts.tag(id.0) as usize]
    }

    /// Takes in all that another table has from this id on.
    pub fn extend(&mut self, others: &Self, first: usize) {
        for id in first..others.count() {
            self.copy(others, NameId(id as u32));
        }
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }

    /// The names of calls and callbacks.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        let ids = (0..self.texts.len() as u32).map(NameId);
        ids.filter(|&id| matches!(self.kind(id), SpanKind::Call | SpanKind::Callback)).map(|id| self.text(id))
    }

    /// In the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = &str> {
        (0..self.texts.len() as u32).map(|number| self.texts.text(number))
    }
}
