//! TSDL's grammar below the top-level blocks: type specifiers, declarations, and blocks of attributes.
//!
//! Each of the three can hold the other two, so their rules call each other and stand together here.

use foldhash::{HashMap, HashSet};
use tracemill_core::{Form, Int, Label, Type};

use super::attributes::{Attribute, Attributes, Value};
use super::early;
use super::keywords::{RESERVED, is_keyword};
use super::lexer::{Token, Tokens, unescape};
use super::parser::Parser;
use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::model::{
    Encoding, Field, Length, Location, MAX_ALIGN, MAX_BITS, Origin, PADDING, Part, Role, Root, Scalar, Shape,
};

/// The most words in a type's name that are tried as the start of a `typedef`.
const MAX_NAME_WORDS: usize = 16;
const ROOTS: [&str; 6] = [
    "trace.packet.header",
    "stream.packet.context",
    "stream.event.header",
    "stream.event.context",
    "event.context",
    "event.fields",
];

/// Type specifiers.
impl<'a> Parser<'a, '_> {
    /// Parses a type. With `named`, a declarator's name follows it and must be left alone.
    fn type_specifier(&mut self, named: bool) -> Parsed<Field> {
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

    fn array(length: Length, element: Field) -> Field {
        let is_byte = element.align == 8 && element.scalar().is_some_and(|scalar| scalar.bits == Some(8));
        match &length {
            _ if is_byte && element.scalar().is_some_and(|scalar| scalar.is_char) => {
                Field::new(8, Shape::Text(Some(length), Encoding::Utf8))
            }
            _ if is_byte && length.is_of_blob() => Field::new(8, Shape::Blob(length)),
            _ => Field::array(length, element),
        }
    }

    fn length(&mut self) -> Parsed<Length> {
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
                origin = Origin::Root(root);
                path = path.split_off(prefix.len());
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
        let text = self.tokens.flat_block();
        let before = (self.ledger.quirks.len(), self.ledger.fields);
        if let Some((&text, field)) = text.and_then(|text| self.integers.get_key_value(text)) {
            self.tokens.skip(text);
            return Ok(field.clone());
        }
        let field = self.new_integer()?;
        // One that has a quirk or names another type is not kept.
        if before == (self.ledger.quirks.len(), self.ledger.fields)
            && let Some(text) = text
        {
            self.integers.insert(text, field.clone());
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
        let mut parts = Vec::new();
        let mut names = HashSet::default();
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
        let at = self.tokens.at();
        let name = self.tokens.word();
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
        let at = self.tokens.at();
        let name = self.tokens.word();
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
        let at = self.tokens.at();
        let mut container = None;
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
        let mut labels = Vec::<Label>::new();
        let mut places = HashMap::default();
        let mut next = 0;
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

    fn spelled_array(&mut self) -> Parsed<Field> {
        let block = &mut self.attributes()?;
        let length = match self.get(block, "length_type", Attribute::integer_type)? {
            Some(prefix) => Length::Prefix(Box::new(prefix)),
            None => self.need(block, "length", |length| match &length.value {
                Value::Name(name) => early::field_count(name, length.at).ok_or_else(|| length.wrong("an integer")),
                _ => length.unsigned().map(Length::Fixed),
            })?,
        };
        Ok(Self::array(length, self.need(block, "elem_type", Attribute::field)?))
    }

    fn spelled_bitfield(&mut self) -> Parsed<Field> {
        let block = &mut self.attributes()?;
        let unit = self.need(block, "unit_type", Attribute::integer_type)?;
        Self::bitfield(block.at, unit, self.need(block, "size", Attribute::signed)?)
    }
}

/// Declarations: `typealias`, `typedef`, and the declarators that name fields and types.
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
    fn members(&mut self) -> Parsed<Vec<Part>> {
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
            let (_, element_depth) = element.size_and_depth();
            let depth = self.scopes.len() + lengths.len() + element_depth;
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

/// Blocks of attributes.
impl Parser<'_, '_> {
    /// Parses `{ … }`, in a scope of its own.
    pub(super) fn attributes(&mut self) -> Parsed<Attributes> {
        let mut block = Attributes { at: self.tokens.at(), entries: Vec::new() };
        self.enter()?;
        while !self.tokens.eat("}") {
            if self.tokens.eat(";") {
                continue;
            }
            if !self.is_attribute() {
                self.declaration()?;
                continue;
            }
            let at = self.tokens.at();
            let key = self.tokens.path()?.join(".");
            if self.early && self.tokens.peek() == Token::Mark("{") {
                let inner = self.attributes()?.entries.into_iter();
                block.entries.extend(inner.map(|entry| Attribute { key: format!("{key}.{}", entry.key), ..entry }));
                continue;
            }
            let value = if self.tokens.eat(":=") {
                Value::Type(self.type_specifier(false)?)
            } else {
                self.tokens.expect("=")?;
                let takes_type = self.early && (key == "fields" || key.contains("_type"));
                if takes_type { Value::Type(self.type_specifier(false)?) } else { self.value()? }
            };
            self.tokens.expect(";")?;
            block.entries.push(Attribute { key, at, value });
        }
        self.leave();
        Ok(block)
    }

    /// Whether an attribute is next, and not the declaration of a type.
    fn is_attribute(&self) -> bool {
        matches!(self.tokens.peek_at(1), Token::Mark("=" | ":=" | "." | "->")) || !self.is_declaration()
    }

    fn value(&mut self) -> Parsed<Value> {
        match self.tokens.inside_parentheses().peek() {
            Token::Quoted(text) => self.tokens.parenthesized(|tokens| {
                tokens.advance();
                Ok(Value::Quoted(unescape(text)))
            }),
            Token::Word(_) => Ok(Value::Name(unescape(&self.tokens.parenthesized(Tokens::path)?.join(".")))),
            Token::Number(_) | Token::Mark("-" | "+") => Ok(Value::Int(self.tokens.integer()?)),
            _ => Err(self.tokens.expected("a value")),
        }
    }
}
