//! A `--where` expression compiled for one event class.

mod number;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use num_bigint::BigInt;
use tracemill_core::text::text_in;
use tracemill_core::{Event, EventClass, Locator, Type, Value};
use wildmatch::WildMatch;

use self::number::Number;
use super::expression::{Expression, Relation, Term};
use crate::engine::field::{Access, FieldPath, ThreadFacts, descend};

pub enum Predicate {
    Constant(bool),
    Any(Vec<Predicate>),
    All(Vec<Predicate>),
    Not(Box<Predicate>),
    /// The usual case: an integer field against a constant.
    Integer {
        field: Locator,
        is_signed: bool,
        relation: Relation,
        number: i128,
    },
    Compare(Operand, Relation, Operand),
    Set(Operand),
}

pub enum Operand {
    Named(Access),
    Masked(Box<Operand>, i128),
    Int(i128),
    Wide(BigInt),
    Float(f64),
    /// With a pattern if it has wildcards.
    Text(String, Option<WildMatch>),
    Null,
}

/// An operand's value in one event.
enum Reading<'a> {
    Number(Number<'a>),
    Text(&'a [u8], Option<&'a WildMatch>),
    Other(Value<'a>),
}

impl Predicate {
    pub fn new(expression: &Expression, class: &EventClass) -> Self {
        match expression {
            Expression::Any(parts) | Expression::All(parts) => {
                let decisive = matches!(expression, Expression::Any(_));
                let mut parts: Vec<_> = parts.iter().map(|part| Self::new(part, class)).collect();
                parts.retain(|part| !matches!(part, Self::Constant(flag) if *flag != decisive));
                match parts.len() {
                    _ if parts.iter().any(|part| matches!(part, Self::Constant(_))) => Self::Constant(decisive),
                    0 => Self::Constant(!decisive),
                    1 => parts.remove(0),
                    _ if decisive => Self::Any(parts),
                    _ => Self::All(parts),
                }
            }
            Expression::Not(inner) => match Self::new(inner, class) {
                Self::Constant(flag) => Self::Constant(!flag),
                inner => Self::Not(Box::new(inner)),
            },
            Expression::Set(name) => Operand::named(name, class).map_or(Self::Constant(false), Self::Set),
            Expression::Compare(left, relation, right) => match (Operand::new(left, class), Operand::new(right, class))
            {
                (Some(Operand::Named(Access::Field { locator, rest })), Some(Operand::Int(number)))
                    if rest.is_empty() && locator.is_integer() =>
                {
                    let is_signed = matches!(&locator.ty, Type::Int(int) if int.signed);
                    Self::Integer { field: locator, is_signed, relation: *relation, number }
                }
                (Some(left), Some(right)) => match (left.constant(), right.constant()) {
                    (Some(a), Some(b)) => Self::Constant(compare(&a, *relation, &b)),
                    _ => Self::Compare(left, *relation, right),
                },
                _ => Self::Constant(false),
            },
        }
    }

    #[inline]
    pub fn holds(&self, event: Event<'_>, thread: &ThreadFacts<'_>) -> bool {
        match self {
            Self::Constant(flag) => *flag,
            Self::Any(parts) => parts.iter().any(|part| part.holds(event, thread)),
            Self::All(parts) => parts.iter().all(|part| part.holds(event, thread)),
            Self::Not(inner) => !inner.holds(event, thread),
            Self::Integer { field, is_signed, relation, number } => {
                let slot = field.slot(event);
                relation.holds(if *is_signed { i128::from(slot as i64) } else { slot.into() }.cmp(number))
            }
            Self::Compare(left, relation, right) => {
                let (Some(mut a), Some(mut b)) = (left.read(event, thread), right.read(event, thread)) else {
                    return false;
                };
                if right.is_constant() {
                    b.round_like(&a);
                } else if left.is_constant() {
                    a.round_like(&b);
                }
                compare(&a, *relation, &b)
            }
            Self::Set(operand) => operand.read(event, thread).is_some_and(|reading| match reading {
                Reading::Number(number) => !number.is_zero(),
                Reading::Text(text, _) => !text.is_empty(),
                Reading::Other(value) => !matches!(value, Value::Null) && value.as_i128() != Some(0),
            }),
        }
    }
}

impl Operand {
    fn new(term: &Term, class: &EventClass) -> Option<Self> {
        Some(match term {
            Term::Name(name) => return Self::named(name, class),
            Term::Masked(name, mask) => Self::Masked(Box::new(Self::named(name, class)?), *mask),
            Term::Int(number) => Self::Int(*number),
            Term::Wide(number) => Self::Wide(number.clone()),
            Term::Float(number) => Self::Float(*number),
            Term::Text(text) => Self::Text(text.clone(), text.contains(['*', '?']).then(|| WildMatch::new(text))),
            Term::Null => Self::Null,
        })
    }

    fn named(path: &FieldPath, class: &EventClass) -> Option<Self> {
        Some(match Access::new(path, class)? {
            Access::Text(text) => Self::Text(text, None),
            access => Self::Named(access),
        })
    }

    fn constant(&self) -> Option<Reading<'_>> {
        Some(match self {
            Self::Int(number) => Reading::Number(Number::Int(*number)),
            Self::Wide(number) => Reading::Number(Number::Wide(Cow::Borrowed(number))),
            Self::Float(value) => Reading::Number(Number::Float { value: *value, bits: 64 }),
            Self::Text(text, pattern) => Reading::Text(text.as_bytes(), pattern.as_ref()),
            Self::Null => Reading::Other(Value::Null),
            _ => return None,
        })
    }

    fn read<'a>(&'a self, event: Event<'a>, thread: &ThreadFacts<'a>) -> Option<Reading<'a>> {
        match self {
            Self::Named(Access::Time) => event.ts().map(Reading::int),
            Self::Named(Access::Field { locator, rest }) => match descend(&locator.ty, locator.slots(event), rest)? {
                // A `Value` has lost a float's width.
                (&Type::Float(bits), mut slots) => {
                    Some(Reading::Number(Number::Float { value: Type::float(bits, slots.take()), bits }))
                }
                (ty, slots) => Some(Reading::of(Value::read(ty, slots))),
            },
            Self::Named(access) => access.value(event, thread).map(Reading::of),
            Self::Masked(operand, mask) => operand.read(event, thread)?.masked(*mask),
            _ => self.constant(),
        }
    }

    fn is_constant(&self) -> bool {
        self.constant().is_some()
    }
}

impl<'a> Reading<'a> {
    fn int(number: i128) -> Self {
        Self::Number(Number::Int(number))
    }

    fn of(value: Value<'a>) -> Self {
        match value {
            Value::Text(text) => Self::Text(text, None),
            Value::Wide(wide) => Self::Number(Number::Wide(Cow::Owned(wide.big()))),
            Value::Enum(_) => Self::Other(value),
            _ => value.as_i128().map_or(Self::Other(value), Self::int),
        }
    }

    /// Only an integer has bits; a negative one has those of its two's complement.
    fn masked(self, mask: i128) -> Option<Self> {
        Some(match self {
            Self::Number(Number::Int(number)) => Self::int(number & mask),
            Self::Other(Value::Enum(value)) => Self::int(value.value() & mask),
            Self::Number(Number::Wide(number)) => {
                Self::Number(Number::Wide(Cow::Owned(number.as_ref() & BigInt::from(mask))))
            }
            _ => return None,
        })
    }

    /// A constant as the float field `field` would hold it, so that `x == 0.1` finds the 0.1 of any width.
    fn round_like(&mut self, field: &Self) {
        if let (Self::Number(constant), Self::Number(Number::Float { bits, .. })) = (self, field) {
            constant.round_to(*bits);
        }
    }
}

/// Values that cannot be compared meet no relation, not even `!=`; but anything can be compared with `null`.
fn compare(left: &Reading<'_>, relation: Relation, right: &Reading<'_>) -> bool {
    let is_equality = relation == Relation::EQUAL || relation == Relation::UNEQUAL;
    let equal = |same: bool| is_equality && same == (relation == Relation::EQUAL);
    let matches = |text: &[u8], wanted: &[u8], pattern: &Option<&WildMatch>| {
        text == wanted || pattern.is_some_and(|pattern| pattern.matches(&String::from_utf8_lossy(text)))
    };
    match (left, right) {
        (Reading::Number(a), Reading::Number(b)) => a.order(b).is_some_and(|order| relation.holds(order)),
        (Reading::Text(a, _), Reading::Text(b, _)) if !is_equality => relation.holds(a.cmp(b)),
        (Reading::Text(a, first), Reading::Text(b, second)) => equal(matches(a, b, second) || matches(b, a, first)),
        (Reading::Other(Value::Null), other) | (other, Reading::Other(Value::Null)) => {
            equal(matches!(other, Reading::Other(Value::Null)))
        }
        (Reading::Other(value), Reading::Text(text, pattern))
        | (Reading::Text(text, pattern), Reading::Other(value)) => match value {
            Value::Enum(value) => equal(value.labels().iter().any(|label| matches(label.as_bytes(), text, pattern))),
            Value::Blob(bytes) => equal(
                matches(value.to_string().as_bytes(), text, pattern)
                    || text_in(bytes).is_some_and(|own| matches(own.as_bytes(), text, pattern)),
            ),
            _ => false,
        },
        (Reading::Other(Value::Enum(value)), other) => compare(&Reading::int(value.value()), relation, other),
        (other, Reading::Other(Value::Enum(value))) => compare(other, relation, &Reading::int(value.value())),
        _ => false,
    }
}
