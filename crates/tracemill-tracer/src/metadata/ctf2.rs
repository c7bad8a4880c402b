//! Metadata as CTF 2's fragments, one on each line.

use std::fmt::{self, Write};

use super::names::{FieldName, Quoted};
use super::origin::Origin;
use crate::field::FieldType;
use crate::registry::{Entry, Members, Role};

const FIXED: &str = r#""byte-order":"little-endian","alignment":8"#;
const STRUCTURE: &str = r#"{"type":"structure","minimum-alignment":8,"member-classes":["#;

/// An integer that has a meaning to the decoder: its name, its bits and its role.
type Word = (&'static str, u32, &'static str);

const PACKET_HEADER: &[Word] = &[
    ("magic", 32, "packet-magic-number"),
    ("stream_id", 32, "data-stream-class-id"),
    ("stream_instance_id", 64, "data-stream-id"),
];
const PACKET_CONTEXT: &[Word] = &[
    ("tracemill_timestamp_begin", 64, "default-clock-timestamp"),
    ("tracemill_timestamp_end", 64, "packet-end-default-clock-timestamp"),
    ("tracemill_content_size", 64, "packet-content-length"),
    ("tracemill_packet_size", 64, "packet-total-length"),
    ("tracemill_packet_seq_num", 64, "packet-sequence-number"),
    ("tracemill_events_discarded", 64, "discarded-event-record-counter-snapshot"),
];
const EVENT_HEADER: &[Word] = &[("id", 32, "event-record-class-id"), ("timestamp", 64, "default-clock-timestamp")];

pub fn write(out: &mut dyn Write, origin: &Origin, entries: impl Iterator<Item = &'static Entry>) -> fmt::Result {
    out.write_str("\x1e{\"type\":\"preamble\",\"version\":2}\n")?;
    trace_class(out, origin)?;
    clock_class(out, origin)?;
    stream_class(out)?;
    entries.enumerate().try_for_each(|(id, entry)| event_class(out, id, entry))
}

fn trace_class(out: &mut dyn Write, origin: &Origin) -> fmt::Result {
    out.write_str("\x1e{\"type\":\"trace-class\",\"environment\":{")?;
    for (index, (key, value)) in origin.environment().into_iter().enumerate() {
        write!(out, r#"{}"{key}":{}"#, comma(index), quoted(value))?;
    }
    write!(out, r#"}},"packet-header-field-class":{STRUCTURE}"#)?;
    words(out, PACKET_HEADER)?;
    out.write_str("]}}\n")
}

fn clock_class(out: &mut dyn Write, origin: &Origin) -> fmt::Result {
    out.write_str("\x1e{\"type\":\"clock-class\",\"id\":\"monotonic\",\"name\":\"monotonic\",")?;
    if let Some(id) = &origin.boot_id {
        write!(out, r#""uid":{},"#, quoted(id))?;
    }
    let (seconds, nanos) = origin.offset();
    out.write_str(r#""frequency":1000000000,"origin":"unix-epoch","#)?;
    writeln!(out, r#""offset-from-origin":{{"seconds":{seconds},"cycles":{nanos}}}}}"#)
}

fn stream_class(out: &mut dyn Write) -> fmt::Result {
    out.write_str("\x1e{\"type\":\"data-stream-class\",\"id\":0,\"default-clock-class-id\":\"monotonic\",")?;
    write!(out, r#""packet-context-field-class":{STRUCTURE}"#)?;
    words(out, PACKET_CONTEXT)?;
    members(out, &[("pid", FieldType::U32), ("tid", FieldType::U32)], PACKET_CONTEXT.len())?;
    out.write_str(r#",{"name":"procname","field-class":{"type":"static-length-string","length":16}}]},"#)?;
    write!(out, r#""event-record-header-field-class":{STRUCTURE}"#)?;
    words(out, EVENT_HEADER)?;
    out.write_str("]}}\n")
}

fn event_class(out: &mut dyn Write, id: usize, entry: &Entry) -> fmt::Result {
    out.write_str("\x1e{\"type\":\"event-record-class\",\"data-stream-class-id\":0,")?;
    write!(out, r#""id":{id},"name":{},"#, quoted(entry.name))?;
    if let Some(uri) = entry.role.model_uri() {
        write!(out, r#""attributes":{{"babeltrace.org,2020":{{"emf-uri":"{uri}"}}}},"#)?;
    }
    write!(out, r#""specific-context-field-class":{STRUCTURE}{{"name":"kind","field-class":{{"#)?;
    write!(out, r#""type":"fixed-length-unsigned-integer","length":8,{FIXED},"mappings":{{"#)?;
    for (value, label) in Role::KINDS.iter().enumerate() {
        write!(out, r#"{}"{label}":[[{value},{value}]]"#, comma(value))?;
    }
    out.write_str("}}}")?;
    members(out, entry.role.context(), 1)?;
    write!(out, r#"]}},"payload-field-class":{STRUCTURE}"#)?;
    members(out, entry.fields, 0)?;
    out.write_str("]}}\n")
}

fn words(out: &mut dyn Write, words: &[Word]) -> fmt::Result {
    for (index, (name, bits, role)) in words.iter().enumerate() {
        write!(out, r#"{}{{"name":"{name}","field-class":{{"type":"fixed-length-unsigned-integer","#, comma(index))?;
        write!(out, r#""length":{bits},{FIXED},"roles":["{role}"]}}}}"#)?;
    }
    Ok(())
}

/// They follow `earlier` members of their structure.
fn members(out: &mut dyn Write, fields: Members, earlier: usize) -> fmt::Result {
    for (index, &(_, ty)) in fields.iter().enumerate() {
        // What JSON would have to escape becomes an underscore.
        let allows = |letter: char| !letter.is_ascii_control() && !matches!(letter, '"' | '\\');
        let name = FieldName { fields, index, allows };
        write!(out, r#"{}{{"name":"{name}","field-class":{{"#, comma(earlier + index))?;
        field_class(out, ty)?;
        out.write_str("}}")?;
    }
    Ok(())
}

fn field_class(out: &mut dyn Write, ty: FieldType) -> fmt::Result {
    let Some(size) = ty.size() else { return out.write_str(r#""type":"null-terminated-string""#) };
    let kind = match ty {
        FieldType::Bool => "boolean",
        FieldType::F32 | FieldType::F64 => "floating-point-number",
        _ if ty.is_signed() => "signed-integer",
        _ => "unsigned-integer",
    };
    let base = if ty == FieldType::Address { r#","preferred-display-base":16"# } else { "" };
    write!(out, r#""type":"fixed-length-{kind}","length":{},{FIXED}{base}"#, 8 * size)
}

fn comma(index: usize) -> &'static str {
    if index > 0 { "," } else { "" }
}

fn quoted(text: &str) -> Quoted<'_> {
    Quoted(text, |f, code| write!(f, "\\u{code:04x}"))
}
