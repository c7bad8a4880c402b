//! CTF2-PROP-1.0's metadata. This file has the fragments and their tags.

mod fields;
mod names;
mod parser;
pub mod print;
#[cfg(test)]
mod tests;

use foldhash::{HashMap, HashSet};
use serde_json::Value;
use tracemill_core::{ByteOrder, Clock};

use self::names::{CLOCK_AFTER, CLOCK_NOW, SOLE_MEMBER, STD, TAGS};
use self::parser::Parser;
use super::json::{self, Checked, Object};
use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::ledger::Ledger;
use crate::metadata::model::{
    Dialect, EventRecordClass, Field, Origin, Register, Role, Root, Shape, StreamClass, TraceClass,
};
use crate::metadata::uuids::parse_uuid;

pub fn parse(text: &str, ledger: &mut Ledger) -> Parsed<TraceClass> {
    let fragments = json::fragments(text, text.find('[').map_or(0, |at| at + 1), b",]", ledger)?;
    if !text.trim_end().ends_with(']') && ledger.cut.is_none() {
        ledger.quirk(text.len(), "the metadata array is not closed");
    }
    let Some(((_, version), fragments)) = fragments.split_first() else {
        return Err(Flaw::new(0, "the metadata is empty"));
    };
    if version != "CTF 2" {
        return Err(Flaw::new(0, "the metadata array must start with \"CTF 2\""));
    }
    let mut parser = Parser {
        ledger,
        at: 0,
        aliases: HashMap::default(),
        class: TraceClass { dialect: Dialect::Prop, ..TraceClass::default() },
        has_trace: false,
        has_default_order: false,
        uses_default_order: false,
        wrapped: [false; 6],
        event_ids: HashSet::default(),
    };
    for (at, fragment) in fragments {
        parser.at = *at;
        parser.fragment(fragment).map_err(|cause| Flaw::new(*at, format_args!("in this fragment, {cause}")))?;
    }
    if !parser.has_trace {
        return Err(Flaw::new(0, "the metadata has no `trace-class` fragment"));
    }
    if parser.uses_default_order && !parser.has_default_order {
        return Err(Flaw::new(
            0,
            "a field has the default byte order, but the trace class has no `default-byte-order`",
        ));
    }
    for stream in &mut parser.class.streams {
        stream.clock = stream.clock_names().into_iter().next();
    }
    Ok(parser.class)
}

impl Parser<'_> {
    fn fragment(&mut self, value: &Value) -> Checked<()> {
        let object = &Object::new(value)?;
        match object.need("fragment", json::text)? {
            "field-type-alias" => {
                let name = object.need("name", json::owned)?;
                let field = object.need("field-type", |v| self.field(v, 0))?;
                if self.aliases.insert(name.clone(), field).is_some() {
                    self.quirk(format_args!("the alias `{name}` is declared twice; the later one counts from here on"));
                }
            }
            "trace-class" => self.trace(object, value)?,
            "data-stream-clock-class" => self.clock(object)?,
            "data-stream-class" => self.stream(object)?,
            "event-record-class" => self.event(object, value)?,
            other => self.quirk(format_args!("the fragment `{other:.60}` is unknown, and is ignored")),
        }
        Ok(())
    }

    fn trace(&mut self, object: &Object<'_>, value: &Value) -> Checked<()> {
        if std::mem::replace(&mut self.has_trace, true) {
            self.quirk("the trace class is declared twice; the later one counts");
        }
        let order = object
            .get("default-byte-order", |v| json::one_of(v, &[("le", ByteOrder::Little), ("be", ByteOrder::Big)]))?;
        self.has_default_order = order.is_some();
        self.class.order = order.unwrap_or_default();
        self.class.uuid = object.get("uuid", uuid)?;
        self.class.env = json::environment(&value["user-attrs"][STD]["env"]).unwrap_or_default();
        let mut header = self.root(object, "packet-header-field-type", Root::PacketHeader)?;
        self.tag(object, &mut [(Root::PacketHeader, &mut header)])?;
        self.class.packet_header = header;
        Ok(())
    }

    fn clock(&mut self, object: &Object<'_>) -> Checked<()> {
        let mut clock = Clock::nanoseconds(object.need("name", json::text)?);
        clock.frequency = object.need("freq", json::positive)?;
        clock.uuid = object.get("uuid", uuid)?;
        clock.unix_epoch = object.get("is-absolute", json::boolean)?.unwrap_or(false);
        if self.class.clocks.extract_if(.., |other| other.name == clock.name).count() > 0 {
            self.quirk(format_args!("the clock `{}` is declared twice; the later one counts", clock.name));
        }
        let seconds = object.get("offset-seconds", json::integer)?.unwrap_or(0);
        self.class.clocks.push(clock.with_offset(seconds, object.get("offset-cycles", json::integer)?.unwrap_or(0)));
        Ok(())
    }

    fn stream(&mut self, object: &Object<'_>) -> Checked<()> {
        let id = object.get("id", json::unsigned)?.unwrap_or(0);
        let mut stream = StreamClass {
            id,
            packet_context: self.root(object, "packet-context-field-type", Root::PacketContext)?,
            event_header: self.root(object, "event-record-header-field-type", Root::EventHeader)?,
            event_context: self.root(object, "event-record-context-field-type", Root::CommonContext)?,
            ..StreamClass::default()
        };
        let mut header = self.class.packet_header.take();
        self.tag(
            object,
            &mut [
                (Root::PacketHeader, &mut header),
                (Root::PacketContext, &mut stream.packet_context),
                (Root::EventHeader, &mut stream.event_header),
                (Root::CommonContext, &mut stream.event_context),
            ],
        )?;
        self.class.packet_header = header;
        if !self.class.add_stream(stream)? {
            self.quirk(format_args!("stream {id} is declared twice"));
        }
        Ok(())
    }

    fn event(&mut self, object: &Object<'_>, value: &Value) -> Checked<()> {
        let id = object.get("id", json::unsigned)?.unwrap_or(0);
        let attributes = &value["user-attrs"][STD];
        let mut event = EventRecordClass {
            id,
            name: attributes["name"].as_str().map(Into::into),
            log_level: attributes["log-level"].as_i64(),
            model_uri: attributes["emf-uri"].as_str().map(Into::into),
            context: self.root(object, "context-field-type", Root::SpecificContext)?,
            payload: self.root(object, "payload-field-type", Root::Payload)?,
        };
        self.tag(object, &mut [(Root::SpecificContext, &mut event.context), (Root::Payload, &mut event.payload)])?;
        let stream = object.get("parent-data-stream-class-id", json::unsigned)?.unwrap_or(0);
        if !self.class.add_event(stream, event, &mut self.event_ids)? {
            self.quirk(format_args!("event id {id} is declared twice"));
        }
        Ok(())
    }

    fn root(&mut self, object: &Object<'_>, key: &'static str, root: Root) -> Checked<Option<Field>> {
        self.wrapped[root as usize] = false;
        let field =
            object.get(key, |v| self.field(v, 0))?.filter(|field| (&field.shape, field.align) != (&Shape::Null, 1));
        self.wrapped[root as usize] = field.as_ref().is_some_and(|field| !matches!(field.shape, Shape::Struct(_)));
        let wrap = |field: Field| Field::structure(1, vec![field.named(SOLE_MEMBER)]);
        Ok(if self.wrapped[root as usize] { field.map(wrap) } else { field })
    }

    /// Gives the fields that a fragment's tags point at their roles.
    fn tag(&mut self, fragment: &Object<'_>, roots: &mut [(Root, &mut Option<Field>)]) -> Checked<()> {
        for tag in fragment.get("tags", |tags| json::list(tags, Object::new))?.unwrap_or_default() {
            let name = tag.need("tag", json::text)?;
            let role = match TAGS.iter().find(|(known, _)| *known == name) {
                Some((_, register)) => Role::Register(*register),
                None if name == CLOCK_NOW || name == CLOCK_AFTER => {
                    let clock = tag.need("data-stream-clock-class-name", json::owned)?;
                    self.class.clock(&clock).ok_or_else(|| format!("the clock class `{clock}` is not declared"))?;
                    if name == CLOCK_NOW { Role::Clock(clock) } else { Role::ClockEnd(clock) }
                }
                None => continue,
            };
            let location = tag.need("path", |v| self.location(v))?;
            let root = roots.iter_mut().find(|(root, _)| location.origin == Origin::Root(*root));
            if !root.and_then(|(_, field)| field.as_mut()).is_some_and(|field| give(field, &location.path, &role)) {
                return Err(format!("the tag `{name}` points at no suitable field: {}", location.path.join(".")));
            }
        }
        Ok(())
    }
}

/// Gives `role` to every field that `path` leads to, through any option of a variant.
fn give(field: &mut Field, path: &[String], role: &Role) -> bool {
    let is_variant = matches!(field.shape, Shape::Variant(..));
    if path.is_empty() && !is_variant {
        let is_uuid = *role == Role::Register(Register::Uuid);
        let suits = if is_uuid { field.least_bits() == 128 } else { field.int().is_some() };
        if suits {
            field.roles.push(role.clone());
        }
        return suits;
    }
    let parts = field.parts_mut().iter_mut().filter(|part| is_variant || part.name == path[0]);
    parts.fold(false, |found, part| give(&mut part.field, &path[usize::from(!is_variant)..], role) | found)
}

fn uuid(value: &Value) -> Checked<[u8; 16]> {
    parse_uuid(json::text(value)?).ok_or_else(|| "must be a UUID in its canonical form".into())
}
