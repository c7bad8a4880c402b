//! Metadata in CTF 1.8's language.

use std::fmt::{self, Write};

use super::names::{FieldName, Quoted};
use super::origin::Origin;
use crate::field::FieldType;
use crate::registry::{Entry, Members, Role};

const TRACE: &str = "/* CTF 1.8 */

trace {
	major = 1;
	minor = 8;
	byte_order = le;
	packet.header := struct {
		integer { size = 32; align = 8; signed = false; } magic;
		integer { size = 32; align = 8; signed = false; } stream_id;
		integer { size = 64; align = 8; signed = false; } stream_instance_id;
	} align(8);
};
";

const STREAM: &str = "
stream {
	id = 0;
	packet.context := struct {
		integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } timestamp_begin;
		integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } timestamp_end;
		integer { size = 64; align = 8; signed = false; } content_size;
		integer { size = 64; align = 8; signed = false; } packet_size;
		integer { size = 64; align = 8; signed = false; } packet_seq_num;
		integer { size = 64; align = 8; signed = false; } events_discarded;
		integer { size = 32; align = 8; signed = false; } _pid;
		integer { size = 32; align = 8; signed = false; } _tid;
		integer { size = 8; align = 8; encoding = UTF8; } _procname[16];
	} align(8);
	event.header := struct {
		integer { size = 32; align = 8; signed = false; } id;
		integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } timestamp;
	} align(8);
};
";

pub fn write(out: &mut dyn Write, origin: &Origin, entries: impl Iterator<Item = &'static Entry>) -> fmt::Result {
    writeln!(out, "{TRACE}\nenv {{")?;
    for (key, value) in origin.environment() {
        writeln!(out, "\t{key} = {};", quoted(value))?;
    }
    writeln!(out, "}};\n\nclock {{\n\tname = monotonic;\n\tfreq = 1000000000;")?;
    if let Some(id) = &origin.boot_id {
        writeln!(out, "\tuuid = {};", quoted(id))?;
    }
    let (seconds, nanos) = origin.offset();
    write!(out, "\toffset_s = {seconds};\n\toffset = {nanos};\n\tabsolute = true;\n}};\n{STREAM}")?;
    entries.enumerate().try_for_each(|(id, entry)| event(out, id, entry))
}

fn event(out: &mut dyn Write, id: usize, entry: &Entry) -> fmt::Result {
    writeln!(out, "\nevent {{\n\tname = {};\n\tid = {id};\n\tstream_id = 0;", quoted(entry.name))?;
    if let Some(uri) = entry.role.model_uri() {
        writeln!(out, "\tmodel.emf.uri = \"{uri}\";")?;
    }
    out.write_str("\tcontext := struct {\n\t\t")?;
    enumeration(out, &Role::KINDS)?;
    out.write_str(" kind;\n")?;
    members(out, entry.role.context())?;
    out.write_str("\t} align(8);\n\tfields := struct {\n")?;
    members(out, entry.fields)?;
    out.write_str("\t} align(8);\n};\n")
}

/// Readers take off the underscore before a name, which keeps it from being a keyword.
fn members(out: &mut dyn Write, fields: Members) -> fmt::Result {
    for (index, &(_, ty)) in fields.iter().enumerate() {
        out.write_str("\t\t")?;
        field_type(out, ty)?;
        writeln!(out, " _{};", FieldName { fields, index, allows: |letter| letter.is_ascii_alphanumeric() })?;
    }
    Ok(())
}

fn field_type(out: &mut dyn Write, ty: FieldType) -> fmt::Result {
    match ty {
        FieldType::Str => out.write_str("string"),
        FieldType::Bool => enumeration(out, &["false", "true"]),
        FieldType::F32 => out.write_str("floating_point { exp_dig = 8; mant_dig = 24; align = 8; }"),
        FieldType::F64 => out.write_str("floating_point { exp_dig = 11; mant_dig = 53; align = 8; }"),
        FieldType::Address => out.write_str("integer { size = 64; align = 8; signed = false; base = 16; }"),
        _ => {
            write!(out, "integer {{ size = {}; align = 8; signed = {}; }}", 8 * ty.size().unwrap_or(0), ty.is_signed())
        }
    }
}

fn enumeration(out: &mut dyn Write, labels: &[&str]) -> fmt::Result {
    out.write_str("enum : integer { size = 8; align = 8; signed = false; } {")?;
    for (value, label) in labels.iter().enumerate() {
        write!(out, " \"{label}\" = {value},")?;
    }
    out.write_str(" }")
}

fn quoted(text: &str) -> Quoted<'_> {
    Quoted(text, |f, code| write!(f, "\\{code:03o}"))
}
