//! A `--where` expression compiled for one event class.

mod number;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use num_bigint::BigInt;
use tracemill_core::{Event, EventClass, Kind, Locator, Scope, Slots, Type, Value};
use wildmatch::WildMatch;

use self::number::Number;
use super::expression::{Expression, Name, Relation, Term};

const KEYS: [&str; 10] = ["ts", "cycles", "name", "stream", "kind", "dur", "host", "pid", "tid", "cpu"];

pub enum Predicate {
    Constant(bool),
    Any(Vec<Predicate>),
    All(Vec<Predicate>),
    Not(Box<Predicate>),
    /// The usual case: an integer field against a constant.
    Integer(Locator, bool, Relation, i128),
    Compare(Operand, Relation, Operand),
    Set(Operand),
}

pub enum Operand {
    /// A field, and the rest of the way from it, which depends on the event.
    Field(Locator, Vec<String>),
    Time,
    Cycles,
    Stream,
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

/// Whether events of this class have a key or field of this name.
pub fn has(class: &EventClass, name: &Name) -> bool {
    Operand::named(name, class).is_some()
}

/// The names that a filter can use with this class.
pub fn names(class: &EventClass) -> impl Iterator<Item = String> {
    let members =
        Scope::ALL.into_iter().flat_map(|scope| class.layout.members(scope)).map(|member| member.name.clone());
    members.chain(KEYS.map(String::from).into_iter().filter(|key| has(class, &Name(vec![key.clone()]))))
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
                (Some(Operand::Field(field, rest)), Some(Operand::Int(number)))
                    if rest.is_empty() && matches!(field.ty, Type::Int(_)) =>
                {
                    let signed = matches!(&field.ty, Type::Int(int) if int.signed);
                    Self::Integer(field, signed, *relation, number)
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
    pub fn holds(&self, event: Event<'_>) -> bool {
        match self {
            Self::Constant(flag) => *flag,
            Self::Any(parts) => parts.iter().any(|part| part.holds(event)),
            Self::All(parts) => parts.iter().all(|part| part.holds(event)),
            Self::Not(inner) => !inner.holds(event),
            Self::Integer(field, signed, relation, number) => {
                let slot = field.slot(event);
                relation.holds(if *signed { i128::from(slot as i64) } else { slot.into() }.cmp(number))
            }
            Self::Compare(left, relation, right) => {
                let (Some(mut a), Some(mut b)) = (left.read(event), right.read(event)) else { return false };
                if right.is_constant() {
                    b.round_like(&a);
                } else if left.is_constant() {
                    a.round_like(&b);
                }
                compare(&a, *relation, &b)
            }
            Self::Set(operand) => operand.read(event).is_some_and(|reading| match reading {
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
            Term::Int(number) => Self::Int(*number),
            Term::Wide(number) => Self::Wide(number.clone()),
            Term::Float(number) => Self::Float(*number),
            Term::Text(text) => Self::Text(text.clone(), text.contains(['*', '?']).then(|| WildMatch::new(text))),
            Term::Null => Self::Null,
        })
    }

    /// A key that applies to the class, or else a field.
    fn named(name: &Name, class: &EventClass) -> Option<Self> {
        let (path, layout) = (name.0.iter().map(String::as_str).collect::<Vec<_>>(), &class.layout);
        let (text, key) = (
            |text: &str| Some(Self::Text(text.into(), None)),
            |key: &Option<Locator>| key.clone().map(|at| Self::Field(at, Vec::new())),
        );
        let follow = |path: &[&str], find: &dyn Fn(&[&str]) -> Option<Locator>| {
            let (known, field) = (1..=path.len()).rev().find_map(|known| Some((known, find(&path[..known])?)))?;
            let goes_on = matches!(field.ty, Type::Array(_) | Type::Variant(_) | Type::Optional(_));
            (known == path.len() || goes_on)
                .then(|| Self::Field(field, name.0[name.0.len() + known - path.len()..].to_vec()))
        };
        let found = match path[..] {
            ["ts"] => Some(Self::Time),
            ["cycles"] => Some(Self::Cycles),
            ["stream"] => Some(Self::Stream),
            ["name"] => text(&class.name),
            ["kind"] => text(class.kind.as_str()),
            ["host"] => class.trace.env_text("hostname").and_then(text).or_else(|| key(&layout.keys.host)),
            ["dur"] if class.kind == Kind::Span => key(&layout.keys.dur),
            ["pid"] => key(&layout.keys.pid),
            ["tid"] => key(&layout.keys.tid),
            ["cpu"] => key(&layout.keys.cpu),
            ["fields", ref rest @ ..] => follow(rest, &|path| layout.locate(Scope::Payload, path)),
            ["context", ref rest @ ..] => follow(rest, &|path| layout.context(path)),
            _ => None,
        };
        found.or_else(|| follow(&path, &|path| layout.field(path)))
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

    fn read<'a>(&'a self, event: Event<'a>) -> Option<Reading<'a>> {
        match self {
            Self::Time => event.ts().map(Reading::int),
            Self::Cycles => event.cycles().map(|cycles| Reading::int(cycles.into())),
            Self::Stream => Some(Reading::Text(event.stream().as_bytes(), None)),
            Self::Field(field, rest) => Reading::at(&field.ty, field.slots(event), rest),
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

    /// What `path` leads to within the value of type `ty` at `slots`. It follows types, for a [`Value`] has lost a
    /// float's width.
    fn at(ty: &'a Type, mut slots: Slots<'a>, path: &[String]) -> Option<Self> {
        match (ty, path) {
            (Type::Variant(variant), _) => Self::at(&variant.choices[slots.take() as usize].ty, slots, path),
            (Type::Optional(content), _) => {
                Self::at(if slots.take() != 0 { content } else { &Type::Null }, slots, path)
            }
            (Type::Struct(members), [name, rest @ ..]) => {
                let index = members.iter().position(|member| member.name == *name)?;
                for member in &members[..index] {
                    slots.skip(&member.ty);
                }
                Self::at(&members[index].ty, slots, rest)
            }
            (Type::Array(array), [index, rest @ ..]) => {
                let length = array.length.unwrap_or_else(|| slots.take());
                for _ in 0..index.parse().ok().filter(|&index: &u64| index < length)? {
                    slots.skip(&array.element);
                }
                Self::at(&array.element, slots, rest)
            }
            (_, [_, ..]) => None,
            (&Type::Float(bits), []) => {
                Some(Self::Number(Number::Float { value: Type::float(bits, slots.take()), bits }))
            }
            (_, []) => Some(match Value::read(ty, slots) {
                Value::Text(text) => Self::Text(text, None),
                Value::Wide(wide) => Self::Number(Number::Wide(Cow::Owned(wide.big()))),
                value @ Value::Enum(_) => Self::Other(value),
                value => value.as_i128().map_or(Self::Other(value), Self::int),
            }),
        }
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
            Value::Blob(_) => equal(matches(value.to_string().as_bytes(), text, pattern)),
            _ => false,
        },
        (Reading::Other(Value::Enum(value)), other) => compare(&Reading::int(value.value()), relation, other),
        (other, Reading::Other(Value::Enum(value))) => compare(other, relation, &Reading::int(value.value())),
        _ => false,
    }
}
