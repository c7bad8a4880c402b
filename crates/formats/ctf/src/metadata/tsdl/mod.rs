//! TSDL, the metadata language of CTF 1.8 and of proposal 1.6. This file has its top-level blocks.

mod attributes;
pub mod early;
mod grammar;
mod keywords;
mod lexer;
mod parser;
pub mod print;
mod roles;
mod scopes;
#[cfg(test)]
mod tests;

use foldhash::{HashMap, HashSet};
use tracemill_core::{Clock, EnvValue, Rounding};

use self::attributes::{Attribute, Attributes, Value};
pub use self::keywords::is_keyword;
use self::lexer::{Token, Tokens};
use self::parser::{DeclaredEvent, Parser};
use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::ledger::Ledger;
use crate::metadata::model::{Dialect, EventRecordClass, Field, StreamClass, TraceClass};
use crate::metadata::text::Text;

pub fn parse(source: &Text, ledger: &mut Ledger) -> Parsed<TraceClass> {
    let tokens = Tokens::new(&source.text, ledger);
    let early = !tokens.contains(&[Token::Word("typealias")])
        && tokens.contains(&[Token::Word("minor"), Token::Mark("="), Token::Number("6"), Token::Mark(";")]);
    let signed =
        source.text.strip_prefix("/* CTF 1.8").is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
    if !signed && !early && source.packets.is_none() {
        ledger.quirk(0, "the metadata does not start with `/* CTF 1.8 */`");
    }
    let mut parser = Parser {
        tokens,
        ledger,
        scopes: vec![HashMap::default()],
        integers: HashMap::default(),
        early,
        word_size: if early { early::word_size(tokens) } else { 64 },
        packet_order: source.packets.map(|(order, _)| order),
        has_trace: false,
        class: TraceClass { dialect: if early { Dialect::Early } else { Dialect::Ctf1 }, ..TraceClass::default() },
        events: Vec::new(),
    };
    while parser.tokens.peek() != Token::End {
        let at = parser.tokens.at();
        match parser.statement() {
            Ok(()) => {}
            // Tracers append event classes as they go, so a crash may cut the last one.
            Err(_) if parser.tokens.is_near_end() && !parser.events.is_empty() => {
                parser.ledger.cut = Some(at);
                break;
            }
            Err(flaw) => return Err(flaw),
        }
    }
    parser.finish()
}

/// The offset of the first string that holds this character.
pub fn string_with(text: &str, character: char) -> Option<usize> {
    let mut tokens = Tokens::new(text, &mut Ledger::default());
    loop {
        match tokens.peek() {
            Token::Quoted(string) if string.contains(character) => return Some(tokens.at()),
            Token::End | Token::Bad(_) => return None,
            _ => tokens.advance(),
        }
    }
}

impl Parser<'_, '_> {
    fn statement(&mut self) -> Parsed<()> {
        if self.tokens.eat(";") {
            return Ok(());
        }
        let read = match self.tokens.peek() {
            Token::Word("trace") => Self::trace,
            Token::Word("env") => Self::env,
            Token::Word("clock") => Self::clock,
            Token::Word("stream") => Self::stream,
            Token::Word("event") => Self::event,
            Token::Word("callsite") => |_: &mut Self, _: &mut Attributes| Ok(()),
            _ if self.is_declaration() => return self.declaration(),
            _ => return Err(self.tokens.expected("`trace`, `env`, `clock`, `stream`, `event` or a type declaration")),
        };
        self.tokens.advance();
        let mut block = self.attributes()?;
        if !self.tokens.eat(";") {
            self.ledger.quirk(self.tokens.at(), "a `;` is missing after the block");
        }
        read(self, &mut block)
    }

    fn trace(&mut self, block: &mut Attributes) -> Parsed<()> {
        if std::mem::replace(&mut self.has_trace, true) {
            self.ledger.quirk(block.at, "`trace` is declared twice; the later one counts");
        }
        let version = (self.get(block, "major", Attribute::unsigned)?, self.get(block, "minor", Attribute::unsigned)?);
        self.class.uuid = self.get(block, "uuid", Attribute::uuid)?;
        if self.early {
            return self.early_trace(block);
        }
        if version != (Some(1), Some(8)) {
            self.ledger.quirk(block.at, "`trace` should say `major = 1; minor = 8;`; it is read as 1.8");
        }
        let order = self.byte_order(block)?;
        self.class.order = order.ok_or_else(|| Flaw::new(block.at, "`trace` needs `byte_order = le;` or `be`"))?;
        if self.packet_order.is_some_and(|packets| Some(packets) != order) {
            self.ledger.quirk(block.at, "the metadata packets are not in the trace's byte order");
        }
        self.class.packet_header = self.get(block, "packet.header", Attribute::structure)?;
        Ok(())
    }

    fn env(&mut self, block: &mut Attributes) -> Parsed<()> {
        for entry in &block.entries {
            let value = if let Value::Int(number) = entry.value {
                EnvValue::Int(number)
            } else {
                EnvValue::Text(entry.text()?)
            };
            self.class.env.push((entry.key.clone(), value));
        }
        Ok(())
    }

    fn clock(&mut self, block: &mut Attributes) -> Parsed<()> {
        let mut clock = Clock::nanoseconds(&self.need(block, "name", Attribute::text)?);
        clock.frequency = self.get(block, "freq", Attribute::positive)?.unwrap_or(clock.frequency);
        clock.uuid = self.get(block, "uuid", Attribute::uuid)?;
        clock.unix_epoch = self.flag(block, "absolute")?;
        clock.rounding = Rounding::Float;
        let seconds = self.get(block, "offset_s", Attribute::signed)?.unwrap_or(0);
        let clock = clock.with_offset(seconds, self.get(block, "offset", Attribute::signed)?.unwrap_or(0));
        if self.class.clocks.extract_if(.., |other| other.name == clock.name).count() > 0 {
            self.ledger
                .quirk(block.at, format_args!("the clock `{}` is declared twice; the later one counts", clock.name));
        }
        self.class.clocks.push(clock);
        Ok(())
    }

    fn stream(&mut self, block: &mut Attributes) -> Parsed<()> {
        let id = self.get(block, "id", Attribute::unsigned)?;
        let mut stream = StreamClass { id: id.unwrap_or(0), ..StreamClass::default() };
        if self.early {
            self.early_stream(block, &mut stream)?;
        } else {
            stream.packet_context = self.get(block, "packet.context", Attribute::structure)?;
            stream.event_header = self.get(block, "event.header", Attribute::structure)?;
            stream.event_context = self.get(block, "event.context", Attribute::structure)?;
        }
        if id.is_some() && self.has_trace && !self.has_stream_id() {
            self.ledger.quirk(block.at, "the stream has an `id`, but the packet header has no `stream_id`");
        }
        if !self.class.add_stream(stream).map_err(|cause| Flaw::new(block.at, cause))? {
            self.ledger.quirk(block.at, format_args!("stream {} is declared twice", id.unwrap_or(0)));
        }
        Ok(())
    }

    fn has_stream_id(&self) -> bool {
        self.class.packet_header.iter().flat_map(Field::parts).any(|part| part.name.ends_with("stream_id"))
    }

    fn event(&mut self, block: &mut Attributes) -> Parsed<()> {
        let log_level = self.take(block, "loglevel").and_then(|level| level.signed().ok()?.try_into().ok());
        let event = EventRecordClass {
            id: self.get(block, "id", Attribute::unsigned)?.unwrap_or(0),
            name: self.get(block, "name", Attribute::text)?,
            log_level,
            model_uri: self.get(block, "model.emf.uri", Attribute::text)?,
            context: self.get(block, "context", Attribute::structure)?,
            payload: self.get(block, "fields", Attribute::structure)?,
        };
        if event.name.is_none() {
            self.ledger.quirk(block.at, "the event has no `name`");
        }
        let stream = self.get(block, if self.early { "stream" } else { "stream_id" }, Attribute::unsigned)?;
        self.events.push(DeclaredEvent { event, at: block.at, stream });
        Ok(())
    }

    fn finish(mut self) -> Parsed<TraceClass> {
        if !self.has_trace {
            return Err(Flaw::new(0, "the metadata has no `trace` block"));
        }
        if self.class.streams.len() > 1 && !self.has_stream_id() {
            return Err(Flaw::new(0, "there are several streams, but the packet header has no `stream_id`"));
        }
        if self.class.streams.is_empty() {
            let id = self.events.iter().find_map(|event| event.stream).unwrap_or(0);
            self.class.streams.push(StreamClass { id, ..StreamClass::default() });
        }
        let mut known = HashSet::default();
        for DeclaredEvent { event, at, stream } in self.events {
            let (id, stream) = match (stream, &self.class.streams[..]) {
                (Some(stream), _) | (None, &[StreamClass { id: stream, .. }]) => (event.id, stream),
                _ => return Err(Flaw::new(at, "there are several streams, so the event needs a `stream_id`")),
            };
            if !self.class.add_event(stream, event, &mut known).map_err(|cause| Flaw::new(at, cause))? {
                self.ledger.quirk(at, format_args!("event id {id} is declared twice"));
            }
        }
        roles::assign(&mut self.class, self.ledger)?;
        Ok(self.class)
    }
}
