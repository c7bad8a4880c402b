//! The syntax of `--where`.

use std::cmp::Ordering;

use num_bigint::BigInt;
use tracemill_core::{Error, Result};
use winnow::ascii::{digit1, float, hex_digit1, multispace0};
use winnow::combinator::{alt, cut_err, delimited, not, opt, preceded, separated, terminated};
use winnow::prelude::*;
use winnow::token::one_of;

use crate::engine::field::path::{FieldPath, field_path, is_letter, quoted};

const MAX_NESTING: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub enum Expression {
    Any(Vec<Expression>),
    All(Vec<Expression>),
    Not(Box<Expression>),
    Compare(Term, Relation, Term),
    /// The field is there, and is not zero, false, empty or null.
    Set(FieldPath),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    Name(FieldPath),
    /// The bits that an integer field has in common with a constant.
    Masked(FieldPath, i128),
    Int(i128),
    /// An integer that `Int` cannot hold.
    Wide(BigInt),
    Float(f64),
    Text(String),
    Null,
}

/// For less, equal and greater, whether the comparison holds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Relation([bool; 3]);

/// What may follow a term.
enum Test {
    Against(Relation, Term),
    In(Vec<Term>),
    NotIn(Vec<Term>),
}

pub fn parse(text: &str) -> Result<Expression> {
    (|input: &mut &str| terminated(|input: &mut &str| any_of(input, 0), multispace0).parse_next(input))
        .parse(text)
        .map_err(|error| {
            let rest = text[error.offset()..].trim();
            let place =
                if rest.is_empty() { "ends too soon".into() } else { format!("cannot be read from `{rest:.30}` on") };
            Error::usage(format_args!("the filter `{text:.200}` {place}"))
                .advise(r#"An example: status >= 500 && procname == "worker*""#)
        })
}

impl Relation {
    pub const EQUAL: Self = Self([false, true, false]);
    pub const UNEQUAL: Self = Self([true, false, true]);

    #[inline]
    pub fn holds(self, order: Ordering) -> bool {
        self.0[(order as i8 + 1) as usize]
    }
}

impl Expression {
    pub fn names<'a>(&'a self, names: &mut Vec<&'a FieldPath>) {
        match self {
            Self::Any(parts) | Self::All(parts) => parts.iter().for_each(|part| part.names(names)),
            Self::Not(inner) => inner.names(names),
            Self::Compare(left, _, right) => {
                for term in [left, right] {
                    if let Term::Name(name) | Term::Masked(name, _) = term {
                        names.push(name);
                    }
                }
            }
            Self::Set(name) => names.push(name),
        }
    }
}

fn mark<'a>(symbol: &'static str, word: &'static str) -> impl ModalParser<&'a str, (), winnow::error::ContextError> {
    alt(((multispace0, symbol).void(), keyword(word)))
}

fn keyword<'a>(word: &'static str) -> impl ModalParser<&'a str, (), winnow::error::ContextError> {
    (multispace0, winnow::ascii::Caseless(word), not(one_of(is_letter))).void()
}

fn any_of(input: &mut &str, depth: usize) -> ModalResult<Expression> {
    let all_of = |input: &mut &str| {
        separated(1.., cut_err(|input: &mut &str| single(input, depth)), mark("&&", "and")).parse_next(input)
    };
    separated(1.., all_of.map(Expression::All), mark("||", "or")).map(Expression::Any).parse_next(input)
}

fn single(input: &mut &str, depth: usize) -> ModalResult<Expression> {
    if depth > MAX_NESTING {
        return winnow::combinator::fail(input);
    }
    let relation = alt((alt(("<=", ">=", "==", "!=", "<", ">", "=")).map(|symbol: &str| match symbol {
        "!=" => Relation::UNEQUAL,
        _ => Relation(['<', '=', '>'].map(|part| symbol.contains(part))),
    }),));
    let test = alt((
        (preceded(multispace0, relation), cut_err(term)).map(|(relation, right)| Test::Against(relation, right)),
        preceded(keyword("in"), cut_err(list)).map(Test::In),
        preceded((keyword("not"), keyword("in")), cut_err(list)).map(Test::NotIn),
    ));
    let each = |left: Term, relation, list: Vec<Term>| {
        list.into_iter().map(|right| Expression::Compare(left.clone(), relation, right)).collect()
    };
    let comparison = (term, opt(test)).verify_map(|parts| match parts {
        (left, Some(Test::Against(relation, right))) => Some(Expression::Compare(left, relation, right)),
        (left, Some(Test::In(list))) => Some(Expression::Any(each(left, Relation::EQUAL, list))),
        (left, Some(Test::NotIn(list))) => Some(Expression::All(each(left, Relation::UNEQUAL, list))),
        (Term::Name(name), None) => Some(Expression::Set(name)),
        (masked @ Term::Masked(..), None) => Some(Expression::Compare(masked, Relation::UNEQUAL, Term::Int(0))),
        _ => None,
    });
    alt((
        preceded(mark("!", "not"), cut_err(|input: &mut &str| single(input, depth + 1)))
            .map(|inner| Expression::Not(Box::new(inner))),
        // This comes before a group, since `(flags & 3) == 1` starts like one.
        comparison,
        delimited((multispace0, '('), |input: &mut &str| any_of(input, depth + 1), cut_err((multispace0, ')'))),
    ))
    .parse_next(input)
}

fn list(input: &mut &str) -> ModalResult<Vec<Term>> {
    let between = |open: char, close: char| {
        delimited(open, separated(1.., cut_err(term), (multispace0, ',')), cut_err((multispace0, close)))
    };
    preceded(multispace0, alt((between('(', ')'), between('[', ']')))).parse_next(input)
}

fn masked(input: &mut &str) -> ModalResult<Term> {
    let mask = integer.verify_map(|term| if let Term::Int(mask) = term { Some(mask) } else { None });
    (field_path, preceded((multispace0, '&', multispace0), mask))
        .map(|(name, mask)| Term::Masked(name, mask))
        .parse_next(input)
}

fn integer(input: &mut &str) -> ModalResult<Term> {
    let hex = preceded(alt(("0x", "0X")), hex_digit1).map(|digits| (digits, 16));
    let decimal = terminated(digit1, not(one_of(['.', 'e', 'E']))).map(|digits| (digits, 10));
    (opt('-'), alt((hex, decimal)))
        .verify_map(|(minus, (digits, radix)): (_, (&str, _))| {
            let size = BigInt::parse_bytes(digits.as_bytes(), radix)?;
            let number = if minus.is_some() { -size } else { size };
            Some(i128::try_from(&number).map_or(Term::Wide(number), Term::Int))
        })
        .parse_next(input)
}

fn term(input: &mut &str) -> ModalResult<Term> {
    let bits = alt((masked, delimited(('(', multispace0), masked, (multispace0, ')'))));
    let named = field_path.map(|name| match name.steps() {
        [word] if word == "true" || word == "false" => Term::Int((word == "true").into()),
        [word] if word == "null" => Term::Null,
        _ => Term::Name(name),
    });
    preceded(
        multispace0,
        alt((quoted('"').map(Term::Text), quoted('\'').map(Term::Text), bits, named, integer, float.map(Term::Float))),
    )
    .parse_next(input)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn spellings_agree_and_nonsense_is_refused() {
        assert_eq!(
            parse("a==0x10&&!(b.c[2]<'x'||d)").unwrap(),
            parse(r#" a = 16 and not (b.`c`[2] < "x" OR d) "#).unwrap()
        );
        assert_ne!(parse("a || b && c").unwrap(), parse("(a || b) && c").unwrap());
        for text in [
            "",
            "a ==",
            "a == 'x",
            "(a",
            "a b",
            "1",
            "a &&",
            "a in ()",
            "a in (1",
            "a in 1",
            "a &",
            "a & b",
            "a & 1.5",
            &"(".repeat(9999),
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
