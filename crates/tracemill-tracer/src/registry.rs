//! The classes that the process has declared, as the drain needs them to take events apart.

use std::sync::Mutex;

use tracemill_core::Kind;

use crate::field::FieldType;

/// The bytes of an event before its fields: its class, its time and its kind.
pub const EVENT_HEAD: usize = 13;

/// Every class so far, by id.
pub static CLASSES: Mutex<Vec<Declared>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Declared {
    pub name: String,
    pub kind: Kind,
    pub fields: Vec<(String, FieldType)>,
    /// The bytes of an event, unless it has text.
    size: Option<usize>,
}

impl Declared {
    pub fn new(name: &str, kind: Kind, fields: &[(&str, FieldType)]) -> Self {
        Self {
            name: name.into(),
            kind,
            size: fields.iter().try_fold(EVENT_HEAD, |sum, (_, ty)| Some(sum + ty.size()?)),
            fields: fields.iter().map(|&(name, ty)| (name.into(), ty)).collect(),
        }
    }

    /// The bytes of the event that starts `bytes`.
    #[inline]
    pub fn size(&self, bytes: &[u8]) -> usize {
        self.size.unwrap_or_else(|| EVENT_HEAD + self.values(bytes).map(|(.., value)| value.len()).sum::<usize>())
    }

    /// Each field of the event that starts `bytes`, with its bytes.
    pub fn values<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (&'a str, FieldType, &'a [u8])> {
        let mut rest = &bytes[EVENT_HEAD..];
        self.fields.iter().map_while(move |(name, ty)| {
            let size = ty.size().or_else(|| Some(memchr::memchr(0, rest)? + 1))?;
            Some((name.as_str(), *ty, rest.split_off(..size)?))
        })
    }
}
