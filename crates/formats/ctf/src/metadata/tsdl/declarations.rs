//! TSDL's declarations: `typealias`, `typedef`, and the declarators that name fields and types.

use super::Parser;
use super::lexer::{Token, unescape};
use super::types::{RESERVED, is_keyword};
use crate::metadata::model::{Field, Length, PADDING, Part, Shape};
use crate::metadata::{Flaw, Parsed};

/// The most words in a type's name that are tried as the start of a `typedef`.
const MAX_NAME_WORDS: usize = 16;

impl Parser<'_, '_> {
    /// Whether the declaration of a type is next, in a place where no field can be declared.
    pub(super) fn is_declaration(&self) -> bool {
        let mut ahead = self.tokens;
        match ahead.peek() {
            Token::Word("typealias" | "typedef" | "const" | "struct" | "enum" | "variant") => return true,
            Token::Word("integer" | "floating_point" | "string") => return true,
            Token::Word("array" | "sequence" | "gcc_bitfield") if self.early => return true,
            _ => {}
        }
        // As in C, `typedef` may follow the name of the type.
        while let Some(word) = ahead.word() {
            if word == "typedef" {
                return true;
            }
        }
        false
    }

    /// Parses a `typealias`, a `typedef` or a named compound type, with its `;`.
    pub(super) fn declaration(&mut self) -> Parsed<()> {
        let at = self.tokens.at();
        if self.is_compound() {
            // Some tracers leave out the `;` between two named types.
            let mut last = self.type_specifier(false)?;
            while self.is_compound() {
                last = self.type_specifier(false)?;
            }
            if self.tokens.eat("typedef") {
                self.define_all(at, &last)?;
            }
        } else if !self.members()?.is_empty() {
            return Err(Flaw::new(at, "a field can only be declared in a structure; is `typedef` missing?"));
        }
        self.tokens.expect(";")
    }

    /// Parses a declaration up to its `;`, and gives the fields that it declares: none if it declares types.
    pub(super) fn members(&mut self) -> Parsed<Vec<Part>> {
        let at = self.tokens.at();
        while self.tokens.eat("const") {}
        if self.tokens.eat("typealias") {
            self.alias(at)?;
            return Ok(Vec::new());
        }
        let mut is_typedef = self.tokens.eat("typedef");
        let base = match self.known_type_name().filter(|_| is_typedef) {
            Some((name, words)) => {
                for _ in 0..words {
                    self.tokens.advance();
                }
                self.lookup(at, &name)?
            }
            None => self.type_specifier(true)?,
        };
        is_typedef |= self.tokens.eat("typedef");
        if !is_typedef {
            return self.declarators(&base, false);
        }
        self.define_all(at, &base)?;
        Ok(Vec::new())
    }

    fn is_compound(&self) -> bool {
        matches!(self.tokens.peek(), Token::Word("struct" | "enum" | "variant"))
    }

    /// In proposal 1.6 both names of a `typedef` may have spaces. The old one is taken to be the longest that is
    /// known. Gives it, and its number of words.
    fn known_type_name(&self) -> Option<(String, usize)> {
        if !self.early || self.is_compound() {
            return None;
        }
        let mut ahead = self.tokens;
        let words: Vec<_> = std::iter::from_fn(|| ahead.word()).take(MAX_NAME_WORDS).collect();
        (1..words.len()).rev().map(|count| (words[..count].join(" "), count)).find(|(name, _)| self.is_type(name))
    }

    fn alias(&mut self, at: usize) -> Parsed<()> {
        let field = self.type_specifier(false)?;
        let mut lengths = Vec::new();
        self.dimensions(&field, &mut lengths)?;
        let field = Self::arrays(lengths, field);
        self.tokens.expect(":=")?;
        loop {
            let name = self.type_name(false)?;
            if name.split(' ').any(|word| RESERVED.contains(&word)) {
                return Err(Flaw::new(at, format_args!("`{name}` is a keyword and cannot name a type")));
            }
            if !self.tokens.eat(",") {
                self.define(at, name, field);
                return Ok(());
            }
            let copy = self.ledger.expand(&field, 0).map_err(|cause| Flaw::new(at, cause))?;
            self.define(at, name, copy);
        }
    }

    fn define_all(&mut self, at: usize, base: &Field) -> Parsed<()> {
        while self.tokens.eat("const") {}
        for part in self.declarators(base, true)? {
            self.define(at, part.name, part.field);
        }
        Ok(())
    }

    /// Any number of `name`, `name[…]`, `name:bits` or `:bits`, of the type `base`.
    fn declarators(&mut self, base: &Field, is_typedef: bool) -> Parsed<Vec<Part>> {
        let mut parts = Vec::new();
        while self.tokens.peek() != Token::Mark(";") {
            let at = self.tokens.at();
            let field = if parts.is_empty() {
                base.clone()
            } else if self.tokens.eat(",") {
                self.ledger.expand(base, 0).map_err(|cause| Flaw::new(at, cause))?
            } else {
                return Err(self.tokens.expected("`;`"));
            };
            let is_padding = !is_typedef && self.tokens.eat(":");
            parts.push(if is_padding { self.padding(field)? } else { self.declarator(field, is_typedef)? });
        }
        Ok(parts)
    }

    fn declarator(&mut self, element: Field, is_typedef: bool) -> Parsed<Part> {
        // With no pointers or functions, parentheses change nothing.
        let mut depth = 0;
        while self.tokens.eat("(") {
            depth += 1;
        }
        let at = self.tokens.at();
        let mut name = unescape(self.tokens.word().ok_or_else(|| self.tokens.expected("a name"))?);
        if is_keyword(&name) && !self.early {
            self.ledger.quirk(at, format_args!("`{name}` is a keyword; as a name it should be `_{name}`"));
        }
        while self.early
            && is_typedef
            && let Some(word) = self.tokens.word()
        {
            name.push(' ');
            name.push_str(&unescape(word));
        }
        let mut lengths = Vec::new();
        self.dimensions(&element, &mut lengths)?;
        for _ in 0..depth {
            self.tokens.expect(")")?;
            self.dimensions(&element, &mut lengths)?;
        }
        let mut field = Self::arrays(lengths, element);
        if self.tokens.eat(":") {
            field = Self::bitfield(at, field, self.tokens.integer()?)?;
        }
        Ok(field.named(name))
    }

    /// A bitfield with no name. One of no bits moves on to the next unit.
    fn padding(&mut self, unit: Field) -> Parsed<Part> {
        let at = self.tokens.at();
        let field = match (self.tokens.integer()?, unit.int()) {
            (0, Some(int)) if int.bits.is_power_of_two() => Field::new(int.bits.into(), Shape::Null),
            (bits, _) => Self::bitfield(at, unit, bits)?,
        };
        Ok(field.named(PADDING))
    }

    /// Adds any `[length]` that are next to `lengths`.
    fn dimensions(&mut self, element: &Field, lengths: &mut Vec<Length>) -> Parsed<()> {
        while self.tokens.eat("[") {
            let at = self.tokens.at();
            let depth = self.scopes.len() + lengths.len() + element.size_and_depth().1;
            self.ledger.spend(1, depth).map_err(|cause| Flaw::new(at, cause))?;
            lengths.push(self.length()?);
            self.tokens.expect("]")?;
        }
        Ok(())
    }

    /// Arrays within arrays, the outermost length first.
    fn arrays(lengths: Vec<Length>, element: Field) -> Field {
        lengths.into_iter().rfold(element, |element, length| Self::array(length, element))
    }
}
