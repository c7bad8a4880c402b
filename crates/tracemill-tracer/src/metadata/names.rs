//! Names as metadata can hold them.

use std::fmt::{self, Display, Formatter, Write};

use crate::registry::Members;

/// Readers hide the members whose names start so.
const HIDDEN: &str = "tracemill_";

/// A field's name, with underscores for what the dialect does not allow, and after it if an earlier field has it.
pub struct FieldName {
    pub fields: Members,
    pub index: usize,
    pub allows: fn(char) -> bool,
}

/// A text in quotes, with this escape for control characters.
pub struct Quoted<'a>(pub &'a str, pub fn(&mut Formatter<'_>, u32) -> fmt::Result);

impl FieldName {
    fn letters(&self, index: usize) -> impl DoubleEndedIterator<Item = char> + Clone {
        let allows = self.allows;
        let own = self.fields[index].0.chars().map(move |letter| if allows(letter) { letter } else { '_' });
        let is_hidden = own.clone().take(HIDDEN.len()).eq(HIDDEN.chars());
        is_hidden.then_some('_').into_iter().chain(own)
    }

    fn is_repeated(&self, index: usize) -> bool {
        (0..index).any(|earlier| self.letters(earlier).eq(self.letters(index)))
    }

    fn trailing_underscores(&self, index: usize) -> usize {
        self.letters(index).rev().take_while(|&letter| letter == '_').count()
    }

    /// So many that no other field has as many after the same stem, whether it was given them or not.
    fn further_underscores(&self) -> usize {
        if !self.is_repeated(self.index) {
            return 0;
        }
        let stem = |index| self.letters(index).rev().skip_while(|&letter| letter == '_');
        let alike = (0..self.fields.len()).filter(|&other| stem(other).eq(stem(self.index)));
        let most = alike.clone().map(|other| self.trailing_underscores(other)).max().unwrap_or(0);
        let rank = alike.filter(|&other| other <= self.index && self.is_repeated(other)).count();
        most + rank - self.trailing_underscores(self.index)
    }
}

impl Display for FieldName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let further = std::iter::repeat_n('_', self.further_underscores());
        self.letters(self.index).chain(further).try_for_each(|letter| f.write_char(letter))
    }
}

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for letter in self.0.chars() {
            match letter {
                '"' | '\\' => write!(f, "\\{letter}")?,
                '\0' => f.write_char(char::REPLACEMENT_CHARACTER)?,
                _ if letter.is_ascii_control() => self.1(f, letter.into())?,
                _ => f.write_char(letter)?,
            }
        }
        f.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FieldType::U8;

    #[test]
    fn fields_that_would_share_a_name_do_not() {
        let fields = &[("a", U8), ("a", U8), ("a.", U8), ("a_", U8), ("b c", U8), ("tracemill.x", U8)];
        let name = |index| FieldName { fields, index, allows: |letter| letter.is_ascii_alphanumeric() }.to_string();
        assert_eq!([0, 1, 2, 3, 4, 5].map(name), ["a", "a__", "a_", "a___", "b_c", "_tracemill_x"]);
    }
}
