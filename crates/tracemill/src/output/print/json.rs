//! Templates for JSON.

use tracemill_core::text::text_in;
use tracemill_core::{Event, EventClass, Kind, Locator, Member, Scope, Shown, Type, Value};

use super::escape::Quoting;
use super::out::{Out, Put};
use super::template::{Builder, Op, Template};

/// One event as a line.
pub fn line(class: &EventClass, has_time: bool, is_described: bool) -> Template {
    Builder::build(|line| {
        line.text("{");
        if has_time {
            line.text("\"ts\":").op(Op::times(",\"cycles\":")).text(",");
        }
        line.text("\"name\":").json(&class.name).text(",\"stream\":\"");
        line.op(Op::shared(Builder::build(|name| _ = name.op(Op::Stream(Quoting::Json)))));
        line.text("\",\"kind\":").json(class.kind.as_str());
        if let Some(host) = class.trace.env_text("hostname") {
            line.text(",\"host\":").json(host);
        }
        for (name, locator) in keys(class) {
            if let Some(locator) = locator {
                key(line.text(",").json(name).text(":"), locator);
            }
        }
        if has_context(class) {
            context(line.text(",\"context\":"), class, is_described);
        }
        if class.layout.scope(Scope::Payload).is_some() {
            fields(line.text(",\"fields\":"), class);
        }
        line.text("}\n");
    })
}

/// The keys that stand in an event's own values.
pub fn keys(class: &EventClass) -> [(&'static str, Option<&Locator>); 5] {
    let keys = &class.layout.keys;
    [
        ("host", keys.host.as_ref().filter(|_| class.trace.env_text("hostname").is_none())),
        ("pid", keys.pid.as_ref()),
        ("tid", keys.tid.as_ref()),
        ("cpu", keys.cpu.as_ref()),
        ("dur", keys.dur.as_ref().filter(|_| class.kind == Kind::Span)),
    ]
}

/// A key is a plain number or string, even if its field has labels.
pub fn key(line: &mut Builder, locator: &Locator) {
    line.seek(locator);
    match &locator.ty {
        Type::Int(int) => _ = line.op(Op::decimal(int)),
        other => value(line, other),
    }
}

pub fn has_context(class: &EventClass) -> bool {
    let layout = &class.layout;
    Scope::CONTEXTS
        .into_iter()
        .any(|scope| layout.members(scope).iter().any(|member| layout.is_in_context(scope, member)))
}

pub fn context(line: &mut Builder, class: &EventClass, is_described: bool) {
    let layout = &class.layout;
    let mut separator = "";
    line.text("{");
    for scope in Scope::CONTEXTS.into_iter().rev() {
        let mut in_place = false;
        for member in layout.members(scope) {
            let shown = layout.is_in_context(scope, member);
            if shown {
                let seek = layout.locate(scope, &[&member.name]).filter(|_| !in_place);
                if let Some(locator) = seek {
                    line.seek(&locator);
                }
                value(line.text(std::mem::replace(&mut separator, ",")).json(&member.name).text(":"), &member.ty);
            }
            in_place = shown;
        }
    }
    if is_described {
        line.text(separator).op(Op::Insertion);
    }
    line.text("}");
}

pub fn fields(line: &mut Builder, class: &EventClass) {
    if let Some(locator) = class.layout.locate(Scope::Payload, &[]) {
        line.seek(&locator);
    }
    object(line, class.layout.members(Scope::Payload));
}

/// The payload's members with no braces around them, for people: a BLOB that is text shows as that.
pub fn readable_members(line: &mut Builder, class: &EventClass) {
    if let Some(locator) = class.layout.locate(Scope::Payload, &[]) {
        line.seek(&locator);
    }
    for (index, member) in class.layout.members(Scope::Payload).iter().enumerate() {
        line.text(if index > 0 { "," } else { "" }).json(&member.name).text(":");
        if member.shown == Shown::AsTextIfAny {
            line.op(Op::Rendered(Box::new(|out, mut slots| {
                let blob = slots.bytes();
                out.json_string(text_in(blob).map_or_else(|| Value::Blob(blob).to_string(), String::from).as_bytes());
            })));
        } else {
            value(line, &member.ty);
        }
    }
}

/// One event's payload, for where there are too few to keep a template.
pub fn fields_text(event: Event<'_>) -> String {
    let mut out = Out::default();
    Builder::build(|text| fields(text, event.class())).write(&mut out, event);
    String::from_utf8_lossy(out.as_bytes()).into()
}

fn object(line: &mut Builder, members: &[Member]) {
    line.text("{");
    for (index, member) in members.iter().enumerate() {
        value(line.text(if index > 0 { "," } else { "" }).json(&member.name).text(":"), &member.ty);
    }
    line.text("}");
}

pub fn value(line: &mut Builder, ty: &Type) {
    let template = |line: &Builder, ty: &Type| line.part(|part| value(part, ty));
    match ty {
        Type::Null => line.text("null"),
        Type::Bool => line.op(Op::boolean()),
        Type::Int(int) if int.has_labels() => {
            let ty = ty.clone();
            line.op(Op::cached(move |out, slots| {
                let Value::Enum(labelled) = Value::read(&ty, slots) else { return };
                out.display(format_args!("{{\"value\":{},\"labels\":[", labelled.value()));
                for (index, label) in labelled.labels().into_iter().enumerate() {
                    out.put(b",", usize::from(index > 0));
                    out.json_string(label.as_bytes());
                }
                out.text(b"]}");
            }))
        }
        Type::Int(int) => line.op(Op::decimal(int)),
        Type::Wide(_) => line.op(Op::displayed(ty)),
        Type::Float(bits) => line.op(Op::Shortest { bits: *bits, quote: "\"" }),
        Type::Text { padded, .. } => {
            line.text("\"").op(Op::Text { padded: *padded, quoting: Quoting::Json }).text("\"")
        }
        Type::Blob => line.text("\"").op(Op::Blob { spaced: false }).text("\""),
        Type::Struct(members) => {
            object(line, members);
            line
        }
        Type::Array(array) => {
            line.text("[").list(array, ["", ","], false, |line| value(line, &array.element)).text("]")
        }
        Type::Variant(variant) => {
            line.op(Op::Choice(variant.choices.iter().map(|choice| template(line, &choice.ty)).collect()))
        }
        Type::Optional(content) => line.op(Op::Choice([template(line, &Type::Null), template(line, content)].into())),
    };
}
