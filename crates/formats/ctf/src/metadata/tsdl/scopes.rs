//! Named types, and the blocks within which each is known.

use foldhash::HashMap;

use super::lexer::{Token, unescape};
use super::parser::Parser;
use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::model::Field;

impl Parser<'_, '_> {
    pub(super) fn enter(&mut self) -> Parsed<()> {
        self.ledger.spend(0, self.scopes.len()).map_err(|cause| Flaw::new(self.tokens.at(), cause))?;
        self.scopes.push(HashMap::default());
        self.tokens.expect("{")
    }

    pub(super) fn leave(&mut self) {
        self.scopes.pop();
    }

    pub(super) fn define(&mut self, at: usize, name: String, field: Field) {
        let Some(scope) = self.scopes.last_mut() else { return };
        if scope.insert(name.clone(), field).is_some() {
            self.ledger.quirk(at, format_args!("`{name}` is declared twice; the later one counts from here on"));
        }
    }

    pub(super) fn lookup(&mut self, at: usize, name: &str) -> Parsed<Field> {
        match Self::declared(&self.scopes, self.early, name) {
            Some(field) => self.ledger.expand(field, self.scopes.len()).map_err(|cause| Flaw::new(at, cause)),
            None => self
                .predefined(name)
                .ok_or_else(|| Flaw::new(at, format_args!("the type `{name:.80}` is not declared"))),
        }
    }

    pub(super) fn is_type(&self, name: &str) -> bool {
        Self::declared(&self.scopes, self.early, name).is_some() || self.predefined(name).is_some()
    }

    /// Proposal 1.6 also refers to `struct name` and `enum name` by the bare name.
    fn declared<'s>(scopes: &'s [HashMap<String, Field>], early: bool, name: &str) -> Option<&'s Field> {
        let find = |name: &str| scopes.iter().rev().find_map(|scope| scope.get(name));
        let tagged = || ["struct", "enum"].into_iter().find_map(|kind| find(&format!("{kind} {name}")));
        find(name).or_else(|| if early { tagged() } else { None })
    }

    /// A name such as `unsigned long` or `void *`. With `named`, its last word is a declarator's, and is left.
    pub(super) fn type_name(&mut self, named: bool) -> Parsed<String> {
        let in_name = |token| matches!(token, Token::Word(_) | Token::Mark("*" | "("));
        let mut words = Vec::new();
        while let Token::Word(word) | Token::Mark(word @ "*") = self.tokens.peek() {
            let is_last = || named && !words.is_empty() && word != "*" && !in_name(self.tokens.peek_at(1));
            if word == "typedef" || is_last() {
                break;
            }
            if word != "const" {
                words.push(word);
            }
            self.tokens.advance();
        }
        if words.is_empty() { Err(self.tokens.expected("a type")) } else { Ok(unescape(&words.join(" "))) }
    }
}
