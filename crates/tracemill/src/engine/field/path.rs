//! The syntax of a field's name.

use std::fmt::{self, Display, Formatter};

use winnow::ascii::digit1;
use winnow::combinator::{alt, cut_err, delimited, preceded, repeat};
use winnow::prelude::*;
use winnow::token::{any, none_of, take_while};

/// A key or a field, such as `tid`, `fields.args[0]` or ``context.`odd name` ``.
#[derive(Debug, Clone, PartialEq)]
pub struct FieldPath {
    /// Member names and array indexes, outermost first. There is at least one.
    steps: Vec<String>,
    prefers_field: bool,
}

impl FieldPath {
    /// A name that stands alone needs no quotes, so any text is one.
    pub fn new(text: &str) -> Self {
        let unquoted = |_| Self { steps: text.split('.').map(String::from).collect(), prefers_field: false };
        field_path.parse(text).unwrap_or_else(unquoted)
    }

    /// Where an event has both a key and a field of this name, means the field, and not as usual the key.
    pub fn preferring_field(self) -> Self {
        Self { prefers_field: true, ..self }
    }

    pub fn prefers_field(&self) -> bool {
        self.prefers_field
    }

    pub fn steps(&self) -> &[String] {
        &self.steps
    }
}

impl Display for FieldPath {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.steps.join("."))
    }
}

pub fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub fn quoted<'a>(quote: char) -> impl ModalParser<&'a str, String, winnow::error::ContextError> {
    let escape = preceded('\\', any).map(|c| "ntr".find(c).map_or(c, |index| ['\n', '\t', '\r'][index]));
    delimited(quote, repeat(0.., alt((escape, none_of([quote, '\\'])))), cut_err(quote))
}

pub fn field_path(input: &mut &str) -> ModalResult<FieldPath> {
    let word = || {
        take_while(1.., is_letter)
            .verify(|word: &str| !word.starts_with(|c: char| c.is_ascii_digit()))
            .map(String::from)
    };
    let member = || alt((word(), quoted('`')));
    let step = alt((preceded('.', member()), delimited('[', digit1.map(String::from), ']')));
    let (first, rest): (_, Vec<_>) = (member(), repeat(0.., step)).parse_next(input)?;
    Ok(FieldPath { steps: [vec![first], rest].concat(), prefers_field: false })
}

#[cfg(test)]
mod tests {
    use super::FieldPath;

    #[test]
    fn a_name_that_stands_alone_needs_no_quotes() {
        assert_eq!(FieldPath::new("a.`b.c`[2]").steps(), ["a", "b.c", "2"]);
        assert_eq!(FieldPath::new("fields.my field").steps(), ["fields", "my field"]);
    }
}
