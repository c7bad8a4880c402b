//! Prints a trace class that the writer made as TSDL, in 1.8's syntax or 1.6's.

use std::fmt::Write;

use tracemill_core::{EnvValue, Form, Type};

use crate::metadata::model::{Dialect, Field, Length, Part, Role, Shape, TraceClass};
use crate::metadata::uuids::uuid_text;

pub fn print(class: &TraceClass) -> String {
    let mut printer = Printer { text: String::new(), early: class.dialect == Dialect::Early };
    printer.trace(class);
    printer.text
}

struct Printer {
    text: String,
    early: bool,
}

/// Writing to a `String` cannot fail.
macro_rules! put {
    ($printer:expr, $($format:tt)*) => {{ let _ = write!($printer.text, $($format)*); }};
}

impl Printer {
    fn trace(&mut self, class: &TraceClass) {
        let uuid = class.uuid.map_or(String::new(), |uuid| format!("\tuuid = \"{}\";\n", uuid_text(uuid)));
        if self.early {
            put!(self, "trace {{\n\tmajor = 1;\n\tminor = 6;\n{uuid}\tword_size = 64;\n}};\n");
        } else {
            put!(self, "/* CTF 1.8 */\n\ntrace {{\n\tmajor = 1;\n\tminor = 8;\n{uuid}\tbyte_order = le;\n");
            self.root("packet.header :=", &class.packet_header);
            put!(self, "}};\n\nenv {{\n");
            for (key, value) in &class.env {
                put!(
                    self,
                    "\t{key} = {};\n",
                    if let EnvValue::Text(text) = value { quoted(text) } else { value.to_string() }
                );
            }
            put!(self, "}};\n");
            for clock in &class.clocks {
                put!(self, "\nclock {{\n\tname = {};\n\tfreq = {};\n", clock.name, clock.frequency);
                if let Some(uuid) = clock.uuid {
                    put!(self, "\tuuid = \"{}\";\n", uuid_text(uuid));
                }
                put!(
                    self,
                    "\toffset_s = {};\n\toffset = {};\n\tabsolute = {};\n}};\n",
                    clock.offset_seconds,
                    clock.offset_cycles,
                    clock.unix_epoch
                );
            }
        }
        for stream in &class.streams {
            put!(self, "\nstream {{\n\tid = {};\n", stream.id);
            if self.early {
                put!(self, "\tevent {{\n\theader_type = event_header_2;\n\theader_type_ext = event_header_2_ext;\n");
                self.root("context_type =", &stream.event_context);
                put!(self, "\t}};\n\tpacket {{\n");
                self.root("context_type =", &stream.packet_context);
                put!(self, "\t}};\n");
            } else {
                self.root("packet.context :=", &stream.packet_context);
                self.root("event.header :=", &stream.event_header);
                self.root("event.context :=", &stream.event_context);
            }
            put!(self, "}};\n");
        }
        for (stream, event) in
            class.streams.iter().flat_map(|stream| stream.events.iter().map(move |event| (stream.id, event)))
        {
            let name = quoted(event.name.as_deref().unwrap_or_default());
            let key = if self.early { "stream" } else { "stream_id" };
            put!(self, "\nevent {{\n\tname = {name};\n\tid = {};\n\t{key} = {stream};\n", event.id);
            if let Some(level) = event.log_level {
                put!(self, "\tloglevel = {level};\n");
            }
            if let Some(uri) = &event.model_uri {
                put!(self, "\tmodel.emf.uri = {};\n", quoted(uri));
            }
            self.root("context :=", &event.context);
            self.root(if self.early { "fields =" } else { "fields :=" }, &event.payload);
            put!(self, "}};\n");
        }
    }

    fn root(&mut self, lead: &str, field: &Option<Field>) {
        if let Some(field) = field {
            put!(self, "\t{lead} ");
            self.field(field, 1);
            put!(self, ";\n");
        }
    }

    fn parts(&mut self, parts: &[Part], depth: usize) {
        put!(self, "{{\n");
        for Part { name, field, .. } in parts {
            let mut base = field;
            let mut lengths = String::new();
            while let (false, Shape::Array(length, _) | Shape::Blob(length) | Shape::Text(Some(length), _)) =
                (self.early, &base.shape)
            {
                lengths += &match length {
                    Length::Fixed(count) => format!("[{count}]"),
                    Length::Field(at) => format!("[{}]", at.path.join(".")),
                    Length::Prefix(_) => String::new(),
                };
                let Some(element) = base.children().next() else { break };
                base = element;
            }
            put!(self, "{}", "\t".repeat(depth + 1));
            self.field(base, depth + 1);
            put!(self, " {name}{lengths};\n");
        }
        put!(self, "{}}}", "\t".repeat(depth));
    }

    fn field(&mut self, field: &Field, depth: usize) {
        match &field.shape {
            Shape::Scalar(scalar) => self.scalar(field, &scalar.ty),
            Shape::Text(None, _) => put!(self, "string"),
            Shape::Text(..) => put!(self, "integer {{ size = 8; align = 8; encoding = UTF8; }}"),
            Shape::Blob(_) => put!(self, "integer {{ size = 8; align = 8; base = 16; }}"),
            Shape::Variant(selector, options) => {
                put!(self, "variant <{}> ", selector.path.join("."));
                self.parts(options, depth);
            }
            Shape::Array(length, element) => {
                match length {
                    Length::Fixed(count) => put!(self, "array {{ length = {count}; elem_type = "),
                    _ => put!(self, "sequence {{ length_type = uint32_t; elem_type = "),
                }
                self.field(element, depth);
                put!(self, "; }}");
            }
            _ => {
                put!(self, "struct ");
                self.parts(field.parts(), depth);
                put!(self, "{}", if self.early { "" } else { " align(8)" });
            }
        }
    }

    fn scalar(&mut self, field: &Field, ty: &Type) {
        let (Type::Int(int) | Type::Wide(int)) = ty else {
            let digits =
                if *ty == Type::Float(64) { "exp_dig = 11; mant_dig = 53;" } else { "exp_dig = 8; mant_dig = 24;" };
            return put!(self, "floating_point {{ {digits} align = 8; }}");
        };
        let mut integer = format!("integer {{ size = {}; align = 8; signed = {};", int.bits, int.signed);
        if int.base != 10 {
            integer.push_str(&format!(" base = {};", int.base));
        }
        if let (false, [Role::Clock(clock) | Role::ClockEnd(clock)]) = (self.early, &field.roles[..]) {
            integer += &format!(" map = clock.{clock}.value;");
        }
        let Form::Enum(labels) = &int.form else { return put!(self, "{integer} }}") };
        if self.early {
            put!(self, "enum <{integer} }}> {{")
        } else {
            put!(self, "enum : {integer} }} {{")
        }
        for (name, &(low, high)) in
            labels.iter().flat_map(|label| label.ranges.iter().map(|range| (&label.name, range)))
        {
            put!(self, " {} = {low}{},", quoted(name), if high > low { format!(" ... {high}") } else { String::new() });
        }
        put!(self, " }}");
    }
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\0' => "\u{fffd}".into(),
        _ if c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
