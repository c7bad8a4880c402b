//! What the parser knows so far, and how it takes attributes out of a block.

use foldhash::HashMap;
use tracemill_core::{ByteOrder, EnvValue};

use super::attributes::{Attribute, Attributes, Value};
use super::lexer::Tokens;
use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::ledger::Ledger;
use crate::metadata::model::{EventRecordClass, Field, TraceClass};

pub struct Parser<'a, 'l> {
    pub tokens: Tokens<'a>,
    pub ledger: &'l mut Ledger,
    /// The named types of each open block, outermost first.
    pub scopes: Vec<HashMap<String, Field>>,
    /// The integer types so far, by their text.
    pub integers: HashMap<&'a str, Field>,
    /// Whether this is proposal 1.6.
    pub early: bool,
    pub word_size: u32,
    pub packet_order: Option<ByteOrder>,
    pub has_trace: bool,
    pub class: TraceClass,
    pub events: Vec<DeclaredEvent>,
}

/// An event class that waits until all streams are known.
pub struct DeclaredEvent {
    pub event: EventRecordClass,
    /// Where it stands in the text.
    pub at: usize,
    /// The stream that it names.
    pub stream: Option<u64>,
}

impl Parser<'_, '_> {
    pub(super) fn env_int(&self, key: &str) -> Option<i128> {
        self.class.env.iter().find_map(|(name, value)| match value {
            EnvValue::Int(number) if name == key => Some(*number),
            _ => None,
        })
    }

    /// Takes an attribute out of a block; if it is repeated, the last one counts.
    pub(super) fn take(&mut self, block: &mut Attributes, key: &str) -> Option<Attribute> {
        let mut found = block.entries.extract_if(.., |entry| entry.key == key);
        let first = found.next()?;
        let Some(last) = found.last() else { return Some(first) };
        self.ledger.quirk(last.at, format_args!("`{key}` is given twice; the last one counts"));
        Some(last)
    }

    /// Takes and converts an attribute that may be missing.
    pub(super) fn get<T>(
        &mut self,
        block: &mut Attributes,
        key: &str,
        read: impl FnOnce(&Attribute) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.take(block, key).as_ref().map(read).transpose()
    }

    pub(super) fn need<T>(
        &mut self,
        block: &mut Attributes,
        key: &str,
        read: impl FnOnce(&Attribute) -> Parsed<T>,
    ) -> Parsed<T> {
        self.get(block, key, read)?.ok_or_else(|| Flaw::new(block.at, format_args!("this block needs `{key}`")))
    }

    /// Takes and converts an attribute that must be a bare word; quotes around it are a quirk.
    pub(super) fn keyword<T: Copy>(
        &mut self,
        block: &mut Attributes,
        key: &str,
        words: &[(&str, T)],
    ) -> Parsed<Option<T>> {
        let Some(attribute) = self.take(block, key) else { return Ok(None) };
        if matches!(attribute.value, Value::Quoted(_)) {
            self.ledger.quirk(attribute.at, format_args!("the value of `{key}` should not be in quotes"));
        }
        let text = if let Value::Int(number) = attribute.value { number.to_string() } else { attribute.text()? };
        let found =
            words.iter().find(|(spellings, _)| spellings.split(' ').any(|word| word.eq_ignore_ascii_case(&text)));
        let firsts = || words.iter().filter_map(|(spellings, _)| spellings.split(' ').next()).collect::<Vec<_>>();
        found.map(|(_, value)| Some(*value)).ok_or_else(|| attribute.wrong(&format!("one of {}", firsts().join(", "))))
    }

    pub(super) fn flag(&mut self, block: &mut Attributes, key: &str) -> Parsed<bool> {
        Ok(self.keyword(block, key, &[("true 1", true), ("false 0", false)])?.unwrap_or(false))
    }

    /// `None` stands for the trace's own order.
    pub(super) fn byte_order(&mut self, block: &mut Attributes) -> Parsed<Option<ByteOrder>> {
        let orders = [("le", Some(ByteOrder::Little)), ("be network", Some(ByteOrder::Big)), ("native", None)];
        Ok(self.keyword(block, "byte_order", &orders)?.flatten())
    }
}
