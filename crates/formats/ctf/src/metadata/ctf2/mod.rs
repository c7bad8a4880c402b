//! CTF2-SPEC-2.0's metadata, and that of its release candidates. This file has the fragments.

mod fields;
mod names;
mod parser;
pub mod print;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;
use tracemill_core::{Clock, Identity, Rounding};

use self::names::{BABELTRACE, LOG_LEVELS, LTTNG};
use self::parser::Parser;
use super::json::{self, Checked, Object};
use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::ledger::Ledger;
use crate::metadata::model::{Dialect, EventRecordClass, Field, Register, Role, Root, Shape, StreamClass, TraceClass};
use crate::metadata::text::Text;
use crate::metadata::uuids::parse_uuid;

pub fn parse(source: &Text, ledger: &mut Ledger) -> Parsed<TraceClass> {
    if !source.text.starts_with('\x1e') {
        ledger.quirk(0, "the first fragment does not follow a record separator (0x1E)");
    }
    let fragments = json::fragments(&source.text, 0, b"\x1e", ledger)?;
    if fragments.first().is_none_or(|(_, first)| first["type"] != "preamble") {
        return Err(Flaw::new(0, "the first fragment must be a preamble"));
    }
    let class = TraceClass { dialect: Dialect::Ctf2, ..TraceClass::default() };
    let (aliases, event_ids) = Default::default();
    let mut parser = Parser { ledger, at: 0, aliases, class, has_trace: false, is_draft: false, event_ids };
    for (index, (at, fragment)) in fragments.iter().enumerate() {
        parser.at = *at;
        parser
            .fragment(fragment, index == 0)
            .map_err(|cause| Flaw::new(*at, format_args!("in this fragment, {cause}")))?;
    }
    Ok(parser.class)
}

impl Parser<'_> {
    fn fragment(&mut self, value: &Value, first: bool) -> Checked<()> {
        let object = Object::new(value)?;
        match object.need("type", json::text)? {
            "preamble" if first => {
                object.need("version", |version| if *version == 2 { Ok(()) } else { Err("must be 2".into()) })?;
                self.class.uuid = object.get("uuid", uuid)?;
            }
            "field-class-alias" => {
                let name = object.need("name", json::owned)?;
                let field = object.need("field-class", |v| self.field(v, 0))?;
                if self.aliases.insert(name.clone(), field).is_some() {
                    self.quirk(format_args!("the alias `{name}` is declared twice; the later one counts from here on"));
                }
            }
            "trace-class" => self.trace(&object)?,
            "clock-class" => self.clock(&object)?,
            "data-stream-class" => self.stream(&object)?,
            "event-record-class" => self.event(&object)?,
            other => return Err(format!("the type `{other:.60}` is not allowed here")),
        }
        self.close(&object)
    }

    fn identity(object: &Object<'_>) -> Checked<Option<String>> {
        object.get("namespace", json::text)?;
        object.get("uid", json::text)?;
        object.get("name", json::owned)
    }

    fn trace(&mut self, object: &Object<'_>) -> Checked<()> {
        if std::mem::replace(&mut self.has_trace, true) {
            self.quirk("the trace class is declared twice; the later one counts");
        }
        Self::identity(object)?;
        if let Some(uuid) = object.get("uuid", uuid)? {
            self.class.uuid = Some(uuid);
            self.draft();
        }
        self.class.env = object.get("environment", json::environment)?.unwrap_or_default();
        self.class.packet_header =
            object.get("packet-header-field-class", |v| self.root(v, Root::PacketHeader, None))?;
        Ok(())
    }

    fn clock(&mut self, object: &Object<'_>) -> Checked<()> {
        let name = Self::identity(object)?;
        let id = object.get("id", json::owned)?;
        if id.is_none() {
            self.draft();
        }
        let mut clock = Clock::nanoseconds(&id.or(name).ok_or("`id` is missing")?);
        clock.frequency = object.need("frequency", json::positive)?;
        clock.rounding = Rounding::Float;
        clock.uuid = object.get("uuid", uuid)?.or(object.get("uid", json::text)?.and_then(parse_uuid));
        clock.identity = whole_identity(object)?;
        clock.unix_epoch = object.get("origin-is-unix-epoch", json::boolean)?.unwrap_or(false);
        object.get("origin", |origin| {
            if origin.is_object() {
                let origin = Object::new(origin)?;
                origin.need("name", json::text)?;
                clock.origin = whole_identity(&origin)?;
                clock.unix_epoch = false;
            } else {
                clock.unix_epoch = json::one_of(origin, &[("unix-epoch", true)])?;
            }
            Ok(())
        })?;
        object.get("description", json::text)?;
        object.get("precision", json::unsigned)?;
        object.get("accuracy", json::unsigned)?;
        let offset = object.get(if object.has("offset") { "offset" } else { "offset-from-origin" }, |offset| {
            let offset = Object::new(offset)?;
            Ok((offset.get("seconds", json::integer)?.unwrap_or(0), offset.get("cycles", json::unsigned)?.unwrap_or(0)))
        })?;
        let (seconds, cycles) = offset.unwrap_or_default();
        if cycles >= clock.frequency {
            self.quirk("the clock's offset in cycles is not less than its frequency");
        }
        if self.class.clocks.extract_if(.., |other| other.name == clock.name).count() > 0 {
            self.quirk(format_args!("the clock `{}` is declared twice; the later one counts", clock.name));
        }
        self.class.clocks.push(clock.with_offset(seconds, cycles.into()));
        Ok(())
    }

    fn stream(&mut self, object: &Object<'_>) -> Checked<()> {
        Self::identity(object)?;
        let mut clock = object.get("default-clock-class-id", json::owned)?;
        if let Some(name) = object.get("default-clock-class-name", json::owned)? {
            clock = Some(name);
            self.draft();
        }
        if let Some(name) = clock.as_ref().filter(|name| self.class.clock(name).is_none()) {
            return Err(format!("the clock class `{name}` is not declared"));
        }
        let name = clock.as_deref();
        let stream = StreamClass {
            id: object.get("id", json::unsigned)?.unwrap_or(0),
            packet_context: object.get("packet-context-field-class", |v| self.root(v, Root::PacketContext, name))?,
            event_header: object.get("event-record-header-field-class", |v| self.root(v, Root::EventHeader, name))?,
            event_context: object
                .get("event-record-common-context-field-class", |v| self.root(v, Root::CommonContext, name))?,
            clock,
            events: Vec::new(),
        };
        let id = stream.id;
        if !self.class.add_stream(stream)? {
            self.quirk(format_args!("stream {id} is declared twice"));
        }
        Ok(())
    }

    fn event(&mut self, object: &Object<'_>) -> Checked<()> {
        let attributes =
            object.get(if object.has("user-attributes") { "user-attributes" } else { "attributes" }, json::map)?;
        let attribute = |key: &str| [BABELTRACE, LTTNG].into_iter().find_map(|owner| attributes?.get(owner)?.get(key));
        let event = EventRecordClass {
            id: object.get("id", json::unsigned)?.unwrap_or(0),
            name: Self::identity(object)?,
            log_level: attribute("log-level").and_then(log_level),
            model_uri: attribute("emf-uri").and_then(Value::as_str).map(Into::into),
            context: object.get("specific-context-field-class", |v| self.root(v, Root::SpecificContext, None))?,
            payload: object.get("payload-field-class", |v| self.root(v, Root::Payload, None))?,
        };
        let stream = object.get("data-stream-class-id", json::unsigned)?.unwrap_or(0);
        let id = event.id;
        if !self.class.add_event(stream, event, &mut self.event_ids)? {
            self.quirk(format_args!("event id {id} is declared twice"));
        }
        Ok(())
    }

    fn root(&mut self, value: &Value, root: Root, clock: Option<&str>) -> Checked<Field> {
        let mut field = self.field(value, 0)?;
        if !matches!(field.shape, Shape::Struct(_)) {
            return Err("must be a structure".into());
        }
        self.place_roles(&mut field, root, clock);
        Ok(field)
    }

    /// Names the clock in the roles that need one, and drops the roles that do not belong in this root.
    fn place_roles(&mut self, field: &mut Field, root: Root, clock: Option<&str>) {
        use Register::*;
        let count = field.roles.len();
        field.roles.retain_mut(|role| match (role, root, clock) {
            (Role::Clock(name), Root::PacketContext | Root::EventHeader, Some(clock))
            | (Role::ClockEnd(name), Root::PacketContext, Some(clock)) => {
                *name = clock.into();
                true
            }
            (Role::Register(Magic | Uuid | StreamClassId | StreamId), Root::PacketHeader, _)
            | (Role::Register(TotalSize | ContentSize | Discarded | Sequence), Root::PacketContext, _)
            | (Role::Register(EventId), Root::EventHeader, _) => true,
            _ => false,
        });
        if field.roles.len() < count {
            self.quirk("a role is outside its scope, or needs a default clock class; it is ignored");
        }
        match &mut field.shape {
            Shape::Array(_, inner) | Shape::Optional(_, _, inner) => self.place_roles(inner, root, clock),
            _ => {
                for part in field.parts_mut() {
                    self.place_roles(&mut part.field, root, clock);
                }
            }
        }
    }
}

/// An object's identity, if it has both the name and the unique id that make one.
fn whole_identity(object: &Object<'_>) -> Checked<Option<Arc<Identity>>> {
    let namespace = object.get("namespace", json::owned)?;
    let parts = object.get("name", json::owned)?.zip(object.get("uid", json::owned)?);
    Ok(parts.map(|(name, uid)| Arc::new(Identity { namespace, name, uid })))
}

/// CTF 1.8's number for a log level, which is given by name or as that number.
fn log_level(level: &Value) -> Option<i64> {
    let named = LOG_LEVELS.iter().position(|name| level == name);
    named.map(|place| place as i64).or(level.as_i64())
}

fn uuid(value: &Value) -> Checked<[u8; 16]> {
    let bytes = json::list(value, |byte| u8::try_from(json::unsigned(byte)?).map_err(|_| "must hold bytes".into()))?;
    bytes.try_into().map_err(|_| "must hold 16 bytes".into())
}
