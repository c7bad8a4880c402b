//! What keeps tables in proportion to their trace. `docs/damage.md` states the limits.
//!
//! A table has a cell for every row and column, and a place for every value, even one that took no bits. So a small
//! trace can ask for endless memory and time: by many tables, by many layouts that each widen one table, or by arrays
//! of empty elements. Those are refused. Rows that are merely large are filled fewer at a time.

use std::sync::atomic::{AtomicU64, Ordering};

use tracemill_core::text::grouped;
use tracemill_core::{Error, Event, EventClass, Form, Layout, Locator, Member, Result, Scope, Slots, Type};

/// The kinds of event, by name and layout, that a trace can have tables for.
pub const MAX_CLASSES: usize = 100_000;
/// The tables of event names that one job fills, and their columns together. Nested columns count.
pub const MAX_TABLES: usize = 10_000;
pub const MAX_COLUMNS: usize = 500_000;
pub const MAX_TABLE_COLUMNS: usize = 20_000;
/// The columns that a table has beyond those of its widest layout. They are null in most rows.
pub const MAX_ADDED_COLUMNS: usize = 1_000;
/// The empty values of all events that have more than the usual few.
const MAX_EMPTY_VALUES: u64 = 1 << 22;
const USUAL_EMPTY_VALUES: u64 = 64;
/// About what one value takes in a column.
pub const VALUE_BYTES: usize = 16;

/// The empty values that one reading has met, on all its threads. Whether they pass the limit is the same in any order.
#[derive(Default)]
pub struct EmptyValues(AtomicU64);

/// What a value holds of empty ones, itself included.
#[derive(Clone, Copy)]
struct Emptiness {
    count: u64,
    is_empty: bool,
}

/// The refusal of a trace that has over `limit` of `what`.
pub fn too_many(limit: usize, what: impl std::fmt::Display) -> Error {
    Error::new(format_args!("the trace has over {} {what}", grouped(limit as u64)))
        .advise("Select fewer events with --event, or read only the `events` table with `tracemill sql`.")
}

/// About what a row of a class takes beyond the event's own bytes: a place for each value, and the metadata's texts.
pub fn row_bytes(class: &EventClass) -> usize {
    let texts = class.name.len() + class.trace.env_text("hostname").map_or(0, str::len);
    texts + Scope::ALL.into_iter().map(|scope| members_bytes(class.layout.members(scope))).sum::<usize>()
}

/// Whether a class has an array whose elements take no slots. The decoder spends time on each but no memory, so
/// nothing else ends a batch of such events early.
pub fn has_hollow_array(class: &EventClass) -> bool {
    fn is_or_has_one(ty: &Type) -> bool {
        match ty {
            Type::Array(array) => array.element.slots() == Some(0) || is_or_has_one(&array.element),
            Type::Struct(members) => members.iter().any(|member| is_or_has_one(&member.ty)),
            Type::Variant(variant) => variant.choices.iter().any(|choice| is_or_has_one(&choice.ty)),
            Type::Optional(content) => is_or_has_one(content),
            _ => false,
        }
    }
    Scope::ALL.into_iter().flat_map(|scope| class.layout.members(scope)).any(|member| is_or_has_one(&member.ty))
}

fn members_bytes(members: &[Member]) -> usize {
    members.iter().map(|member| member.name.len() + type_bytes(&member.ty)).sum()
}

fn type_bytes(ty: &Type) -> usize {
    let inner = match ty {
        Type::Int(int) => match &int.form {
            Form::Enum(labels) | Form::Flags(labels) => labels.iter().map(|label| label.name.len()).max().unwrap_or(0),
            _ => 0,
        },
        Type::Struct(members) => members_bytes(members),
        Type::Array(array) => type_bytes(&array.element),
        Type::Variant(variant) => variant.choices.iter().map(|choice| type_bytes(&choice.ty)).sum(),
        Type::Optional(content) => type_bytes(content),
        _ => 0,
    };
    VALUE_BYTES + inner
}

impl EmptyValues {
    /// The scopes of a layout that may have many empty values. Nearly always there are none.
    pub fn suspects(layout: &Layout) -> Vec<Locator> {
        let is_suspect = |scope: &Scope| {
            let bounds = layout.members(*scope).iter().map(|member| expansion(&member.ty));
            bounds.fold(0, u64::saturating_add) > USUAL_EMPTY_VALUES
        };
        Scope::ALL.into_iter().filter(is_suspect).filter_map(|scope| layout.locate(scope, &[])).collect()
    }

    /// Counts those of an event, before they are given any memory.
    #[cold]
    pub fn add(&self, event: Event<'_>, suspects: &[Locator]) -> Result<()> {
        let counts = suspects.iter().map(|scope| Emptiness::of(&scope.ty, &mut scope.slots(event)).count);
        let count = counts.fold(0, u64::saturating_add).min(MAX_EMPTY_VALUES + 1);
        if count <= USUAL_EMPTY_VALUES || self.0.fetch_add(count, Ordering::Relaxed) + count <= MAX_EMPTY_VALUES {
            return Ok(());
        }
        let cause =
            format!("the events have over {} empty elements, which tables cannot hold", grouped(MAX_EMPTY_VALUES));
        let error = Error::file(&event.class().trace.path, cause);
        Err(error.advise(format_args!("Leave `{}` out with --event, or take fewer with --limit.", event.name())))
    }
}

/// At most how many values that need no data a value of this type has.
fn expansion(ty: &Type) -> u64 {
    match ty {
        Type::Null => 1,
        Type::Struct(members) => {
            members.iter().map(|member| expansion(&member.ty)).fold(members.is_empty().into(), u64::saturating_add)
        }
        Type::Array(array) if may_be_empty(&array.element) => u64::MAX,
        Type::Array(array) => expansion(&array.element).max((array.length == Some(0)).into()),
        Type::Variant(variant) => variant.choices.iter().map(|choice| expansion(&choice.ty)).max().unwrap_or(0),
        Type::Optional(content) => expansion(content),
        _ => 0,
    }
}

fn may_be_empty(ty: &Type) -> bool {
    match ty {
        Type::Null | Type::Blob | Type::Optional(_) => true,
        Type::Text { padded, width } => *padded && width.unwrap_or(0) == 0,
        Type::Struct(members) => members.iter().all(|member| may_be_empty(&member.ty)),
        Type::Array(array) => array.length.unwrap_or(0) == 0 || may_be_empty(&array.element),
        Type::Variant(variant) => variant.choices.iter().any(|choice| may_be_empty(&choice.ty)),
        _ => false,
    }
}

impl Emptiness {
    const NOTHING: Self = Self { count: 0, is_empty: true };
    const DATA: Self = Self { count: 0, is_empty: false };

    /// Takes a value from `slots`.
    fn of(ty: &Type, slots: &mut Slots<'_>) -> Self {
        let inner = match ty {
            Type::Null => Self::NOTHING,
            Type::Blob | Type::Text { padded: true, .. } => Self { count: 0, is_empty: slots.bytes().is_empty() },
            Type::Struct(members) => {
                members.iter().fold(Self::NOTHING, |all, member| all.and(Self::of(&member.ty, slots)))
            }
            Type::Array(array) => match array.length.unwrap_or_else(|| slots.take()) {
                0 => Self::NOTHING,
                // Elements without slots are all alike.
                length if array.element.slots() == Some(0) => {
                    Self { count: Self::of(&array.element, slots).count.saturating_mul(length), is_empty: true }
                }
                length => (0..length).fold(Self::NOTHING, |all, _| all.and(Self::of(&array.element, slots))),
            },
            Type::Variant(variant) => {
                let chosen = Self::of(&variant.choices[slots.take() as usize].ty, slots);
                // Each other choice gets a null.
                let others = if chosen.is_empty { variant.choices.len() as u64 - 1 } else { 0 };
                chosen.and(Self { count: others, is_empty: true })
            }
            Type::Optional(content) => match slots.take() {
                0 => Self::NOTHING,
                _ => Self::of(content, slots),
            },
            _ => {
                slots.advance(1);
                Self::DATA
            }
        };
        inner.and(Self { count: inner.is_empty.into(), is_empty: true })
    }

    fn and(self, other: Self) -> Self {
        Self { count: self.count.saturating_add(other.count), is_empty: self.is_empty && other.is_empty }
    }
}
