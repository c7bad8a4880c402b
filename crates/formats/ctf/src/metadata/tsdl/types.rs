//! TSDL's type specifiers.

use foldhash::{HashMap, HashSet};
use tracemill_core::{Form, Int, Label, Type};

use super::attributes::Attribute;
use super::lexer::{Token, Tokens, unescape};
use super::{Parser, early};
use crate::metadata::model::{
    Encoding, Field, Length, Location, MAX_ALIGN, MAX_BITS, Origin, PADDING, Part, Role, Root, Scalar, Shape,
};
use crate::metadata::{Flaw, Parsed};

/// Words that name no field and no type of the user's.
pub(super) const RESERVED: &[&str] = &[
    "align",
    "callsite",
    "clock",
    "enum",
    "env",
    "event",
    "floating_point",
    "integer",
    "stream",
    "string",
    "struct",
    "trace",
    "typealias",
    "typedef",
    "variant",
];
/// Words that name no field, though `typealias` may define them.
const C_TYPES: &[&str] = &[
    "char",
    "const",
    "double",
    "float",
    "int",
    "long",
    "short",
    "signed",
    "unsigned",
    "void",
    "_Bool",
    "_Complex",
    "_Imaginary",
];
const ROOTS: [&str; 6] = [
    "trace.packet.header",
    "stream.packet.context",
    "stream.event.header",
    "stream.event.context",
    "event.context",
    "event.fields",
];

pub fn is_keyword(word: &str) -> bool {
    RESERVED.contains(&word) || C_TYPES.contains(&word)
}

impl<'a> Parser<'a, '_> {
    /// Parses a type. With `named`, a declarator's name follows it and must be left alone.
    pub(super) fn type_specifier(&mut self, named: bool) -> Parsed<Field> {
        while self.tokens.eat("const") {}
        let at = self.tokens.at();
        self.ledger.spend(1, self.scopes.len()).map_err(|cause| Flaw::new(at, cause))?;
        let has_body = self.tokens.peek_at(1) == Token::Mark("{");
        let parse = match self.tokens.peek() {
            Token::Word("integer") => Self::integer,
            Token::Word("floating_point") => Self::float,
            Token::Word("string") => Self::string,
            Token::Word("struct") => Self::structure,
            Token::Word("variant") => Self::variant,
            Token::Word("enum") => Self::enumeration,
            Token::Word("array" | "sequence") if self.early && has_body => Self::spelled_array,
            Token::Word("gcc_bitfield") if self.early && has_body => Self::spelled_bitfield,
            _ => {
                let name = self.type_name(named)?;
                return self.lookup(at, &name);
            }
        };
        self.tokens.advance();
        let field = parse(self)?;
        while self.tokens.eat("const") {}
        Ok(field)
    }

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
            words.extend((word != "const").then_some(word));
            self.tokens.advance();
        }
        if words.is_empty() { Err(self.tokens.expected("a type")) } else { Ok(unescape(&words.join(" "))) }
    }

    pub(super) fn array(length: Length, element: Field) -> Field {
        let is_byte = element.align == 8 && element.scalar().is_some_and(|scalar| scalar.bits == Some(8));
        match &length {
            _ if is_byte && element.scalar().is_some_and(|scalar| scalar.is_char) => {
                Field::new(8, Shape::Text(Some(length), Encoding::Utf8))
            }
            _ if is_byte && length.is_of_blob() => Field::new(8, Shape::Blob(length)),
            _ => Field::array(length, element),
        }
    }

    pub(super) fn length(&mut self) -> Parsed<Length> {
        let at = self.tokens.at();
        let inside = self.tokens.inside_parentheses();
        let count = match (inside.peek(), inside.peek_at(2)) {
            (Token::Word(word), _) if self.early => {
                if let Some(length) = early::field_count(word, at) {
                    return self.tokens.parenthesized(Tokens::path).map(|_| length);
                }
                let prefix = Some(self.type_specifier(false)?).filter(|prefix| prefix.int().is_some());
                let prefix = prefix.ok_or_else(|| Flaw::new(at, "a sequence's length must be an integer type"))?;
                return Ok(Length::Prefix(Box::new(prefix)));
            }
            (Token::Word("env"), Token::Word(key)) => {
                self.tokens.parenthesized(Tokens::path)?;
                self.env_int(key)
                    .ok_or_else(|| Flaw::new(at, format_args!("`env` has no integer `{key}` before this")))?
            }
            (Token::Word(_), _) => return self.location().map(Length::Field),
            _ => self.tokens.integer()?,
        };
        count.try_into().map(Length::Fixed).map_err(|_| Flaw::new(at, "an array's length cannot be negative"))
    }

    fn location(&mut self) -> Parsed<Location> {
        let at = self.tokens.at();
        let mut path = self.tokens.parenthesized(Tokens::path)?;
        let mut origin = Origin::Nearest;
        for (root, name) in Root::ALL.into_iter().zip(ROOTS) {
            let prefix: Vec<_> = name.split('.').collect();
            if origin == Origin::Nearest && path.starts_with(&prefix) {
                (origin, path) = (Origin::Root(root), path.split_off(prefix.len()));
            }
        }
        if let [word] = path[..]
            && is_keyword(word)
        {
            self.ledger.quirk(at, format_args!("`{word}` is a keyword and cannot name a field"));
        }
        Ok(Location::new(origin, path.into_iter().map(unescape).collect(), at))
    }

    /// LTTng spells the same few integers out thousands of times, so each is parsed once.
    fn integer(&mut self) -> Parsed<Field> {
        let (text, before) = (self.tokens.flat_block(), (self.ledger.quirks.len(), self.ledger.fields));
        if let Some((&text, field)) = text.and_then(|text| self.integers.get_key_value(text)) {
            self.tokens.skip(text);
            return Ok(field.clone());
        }
        let field = self.new_integer()?;
        // One that has a quirk or names another type is not kept.
        if before == (self.ledger.quirks.len(), self.ledger.fields) {
            self.integers.extend(text.map(|text| (text, field.clone())));
        }
        Ok(field)
    }

    fn new_integer(&mut self) -> Parsed<Field> {
        let block = &mut self.attributes()?;
        let bits = self.need(block, "size", |size| {
            Some(size.positive()?).filter(|&bits| bits <= MAX_BITS).ok_or_else(|| size.wrong("at most 65,536"))
        })?;
        let bases =
            [("10 decimal dec d i u", 10), ("16 hexadecimal hex x p", 16), ("8 octal oct o", 8), ("2 binary bin b", 2)];
        let base = self.keyword(block, "base", &bases)?.unwrap_or(10);
        let mut field = Field::integer(Int { base, ..Int::new(bits as u32, self.flag(block, "signed")?) });
        field.align = self.get(block, "align", Attribute::alignment)?.unwrap_or(field.align);
        if let Shape::Scalar(scalar) = &mut field.shape {
            scalar.order = self.byte_order(block)?;
            scalar.is_char =
                self.keyword(block, "encoding", &[("none", false), ("UTF8 utf-8 ASCII", true)])? == Some(true);
        }
        if let Some(map) = self.get(block, "map", Attribute::text)?
            && let Some(name) = map.strip_prefix("clock.").and_then(|rest| rest.strip_suffix(".value"))
        {
            field.roles.push(Role::Clock(name.into()));
        }
        Ok(field)
    }

    fn float(&mut self) -> Parsed<Field> {
        let block = &mut self.attributes()?;
        let digits =
            (self.need(block, "exp_dig", Attribute::positive)?, self.need(block, "mant_dig", Attribute::positive)?);
        let known = matches!(digits, (5, 11) | (8, 24) | (11, 53) | (15, 113) | (19, 237));
        let scalar = Scalar::float(digits.0.saturating_add(digits.1)).filter(|_| known);
        let scalar =
            scalar.ok_or_else(|| Flaw::new(block.at, "`exp_dig` and `mant_dig` match no IEEE 754 binary format"))?;
        let align = self.get(block, "align", Attribute::alignment)?.unwrap_or(8);
        Ok(Field::new(align, Shape::Scalar(Scalar { order: self.byte_order(block)?, ..scalar })))
    }

    fn string(&mut self) -> Parsed<Field> {
        if self.tokens.peek() == Token::Mark("{") {
            let block = &mut self.attributes()?;
            self.keyword(block, "encoding", &[("UTF8 utf-8", ()), ("ASCII", ()), ("none", ())])?;
        }
        Ok(Field::new(8, Shape::Text(None, Encoding::Utf8)))
    }

    fn parts(&mut self) -> Parsed<Vec<Part>> {
        let (mut parts, mut names) = (Vec::new(), HashSet::default());
        self.enter()?;
        while !self.tokens.eat("}") {
            if self.tokens.eat(";") {
                continue;
            }
            let at = self.tokens.at();
            for part in self.members()? {
                // Proposal 1.6's own packet context has two fields named `checksum`.
                let may_repeat = part.name == PADDING || (self.early && part.name == "checksum");
                if !names.insert(part.name.clone()) && !may_repeat {
                    self.ledger.quirk(at, format_args!("two fields are named `{}`", part.name));
                }
                parts.push(part);
            }
            self.tokens.expect(";")?;
        }
        self.leave();
        Ok(parts)
    }

    /// Defines a compound type if it has a name and a body, or looks it up if it has only a name.
    fn compound(&mut self, at: usize, kind: &str, name: Option<&str>, body: Option<Field>) -> Parsed<Field> {
        match (name.map(|name| format!("{kind} {}", unescape(name))), body) {
            (Some(name), Some(field)) => {
                let copy = self.ledger.expand(&field, 0).map_err(|cause| Flaw::new(at, cause))?;
                self.define(at, name, copy);
                Ok(field)
            }
            (Some(name), None) => self.lookup(at, &name),
            (None, body) => body.ok_or_else(|| self.tokens.expected("a name or `{`")),
        }
    }

    fn has_body(&self) -> bool {
        self.tokens.peek() == Token::Mark("{")
    }

    fn structure(&mut self) -> Parsed<Field> {
        let (at, name) = (self.tokens.at(), self.tokens.word());
        let parts = if self.has_body() { Some(self.parts()?) } else { None };
        let mut align = 1;
        if self.tokens.peek_at(1) == Token::Mark("(") && self.tokens.eat("align") {
            self.tokens.advance();
            let valid = |align: &u64| align.is_power_of_two() && *align <= MAX_ALIGN;
            let given = u64::try_from(self.tokens.integer()?).ok().filter(valid);
            align = given
                .ok_or_else(|| Flaw::new(self.tokens.at(), "an alignment must be a power of two, at most 2^31"))?;
            self.tokens.expect(")")?;
        }
        let field = self.compound(at, "struct", name, parts.map(|parts| Field::structure(align, parts)))?;
        Ok(Field { align: field.align.max(align), ..field })
    }

    fn variant(&mut self) -> Parsed<Field> {
        let (at, name) = (self.tokens.at(), self.tokens.word());
        let mut tag = None;
        if self.tokens.eat("<") {
            tag = Some(self.location()?);
            self.tokens.expect(">")?;
        }
        let untagged = Location::new(Origin::Nearest, Vec::new(), at);
        let parts = if self.has_body() { Some(self.parts()?) } else { None };
        let body = parts.map(|parts| Field::new(1, Shape::Variant(tag.clone().unwrap_or(untagged), parts)));
        let mut field = self.compound(at, "variant", name, body)?;
        if let (Shape::Variant(selector, _), Some(tag)) = (&mut field.shape, tag) {
            *selector = tag;
        }
        Ok(field)
    }

    fn enumeration(&mut self) -> Parsed<Field> {
        let (at, mut container) = (self.tokens.at(), None);
        if self.tokens.eat("<") {
            self.scopes.push(HashMap::default());
            container = Some(self.type_specifier(false)?);
            self.leave();
            self.tokens.expect(">")?;
        }
        let name = self.tokens.word();
        if self.tokens.eat(":") {
            self.scopes.push(HashMap::default());
            container = Some(self.type_specifier(false)?);
            self.leave();
        }
        if !self.tokens.eat("{") {
            return self.compound(at, "enum", name, None);
        }
        let mut field = container.map_or_else(|| self.lookup(at, "int"), Ok)?;
        let Shape::Scalar(Scalar { ty: Type::Int(int), .. }) = &mut field.shape else {
            return Err(Flaw::new(at, "an enumeration's container must be an integer of at most 64 bits"));
        };
        int.form = Form::Enum(self.labels(int)?.into());
        self.compound(at, "enum", name, Some(field))
    }

    fn labels(&mut self, int: &Int) -> Parsed<Vec<Label>> {
        let (mut labels, mut places, mut next) = (Vec::<Label>::new(), HashMap::default(), 0);
        let least = if int.signed { -1i128 << (int.bits - 1) } else { 0 };
        let held = least..least + (1 << int.bits);
        loop {
            let at = self.tokens.at();
            let name = match self.tokens.peek() {
                Token::Word(text) | Token::Quoted(text) => unescape(text),
                _ => return Err(self.tokens.expected("a label")),
            };
            self.tokens.advance();
            let low = if self.tokens.eat("=") { self.tokens.integer()? } else { next };
            let high = if self.tokens.eat("...") { self.tokens.integer()? } else { low };
            if low > high || !held.contains(&low) || !held.contains(&high) {
                self.ledger.quirk(at, format_args!("the values of `{name}` do not fit the enumeration's container"));
            }
            next = high + 1;
            let place = *places.entry(name.clone()).or_insert(labels.len());
            if place == labels.len() {
                labels.push(Label { name, ranges: Vec::new() });
            }
            labels[place].ranges.push((low, high));
            if !self.tokens.eat(",") || self.tokens.peek() == Token::Mark("}") {
                return self.tokens.expect("}").map(|()| labels);
            }
        }
    }
}
