//! Templates for babeltrace2's text.

use tracemill_core::text::{printable, text_in};
use tracemill_core::{EventClass, Form, Int, Layout, Member, Scope, Shown, Slots, Type};

use super::escape::Quoting;
use super::options::PrintOptions;
use super::out::Out;
use super::template::{Builder, Op, Template};

const LOG_LEVELS: [&str; 15] = [
    "EMERG",
    "ALERT",
    "CRIT",
    "ERR",
    "WARNING",
    "NOTICE",
    "INFO",
    "DEBUG_SYSTEM",
    "DEBUG_PROGRAM",
    "DEBUG_PROCESS",
    "DEBUG_MODULE",
    "DEBUG_UNIT",
    "DEBUG_FUNCTION",
    "DEBUG_LINE",
    "DEBUG",
];
const SCOPE_NAMES: [&str; 4] = ["stream.packet.context", "stream.event.context", "event.context", "event.fields"];

#[derive(Clone, Copy, Default)]
pub struct Palette {
    bold: &'static str,
    field: &'static str,
    unknown: &'static str,
    event: &'static str,
    pub time: &'static str,
    pub reset: &'static str,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub palette: Palette,
    quoting: Quoting,
}

impl Style {
    pub fn new(options: &PrintOptions) -> Self {
        let colors = Palette {
            bold: "\x1b[1m",
            field: "\x1b[36m",
            unknown: "\x1b[1m\x1b[1m\x1b[31m",
            event: "\x1b[1m\x1b[1m\x1b[35m",
            time: "\x1b[1m\x1b[1m\x1b[33m",
            reset: "\x1b[0m",
        };
        let quoting = if options.terminal { Quoting::Terminal } else { Quoting::C };
        Self { palette: if options.color { colors } else { Palette::default() }, quoting }
    }

    pub fn label(&self, name: &str) -> String {
        format!("{}{name}{} = ", self.palette.bold, self.palette.reset)
    }

    /// A line, from after its time.
    pub fn line(&self, class: &EventClass, options: &PrintOptions, has_time: bool, is_described: bool) -> Template {
        Builder::build(|line| {
            self.heading(line, class, options, has_time);
            let mut separator = "";
            if class.trace.has_kinds {
                line.text(class.kind.as_str());
                separator = " ";
            }
            for (scope, name) in Scope::ALL.into_iter().zip(SCOPE_NAMES) {
                let Some(members) = class.layout.scope(scope) else { continue };
                if !members.is_empty() && members.iter().all(|member| member.shown == Shown::NotInText) {
                    if scope != Scope::Shared {
                        line.op(Op::Skip(Box::new(Type::Struct(members.clone()))));
                    }
                    continue;
                }
                line.text(std::mem::replace(&mut separator, ", "));
                if options.scope_names {
                    line.text(self.label(name));
                }
                let named = if scope == Scope::Payload { options.payload_names } else { options.context_names };
                if scope == Scope::Shared {
                    self.shared(line, &class.layout, named);
                } else if scope == Scope::Common && is_described {
                    self.members(line, members, named);
                    line.op(Op::Insertion).text(" }");
                } else {
                    self.structure(line, members, named);
                }
            }
            line.text("\n");
        })
    }

    /// A name from the trace. babeltrace2 prints names raw; we do for line feeds and tabs, unless on a terminal.
    fn name(&self, name: &str) -> String {
        let is_raw = |c: char| self.quoting == Quoting::C && matches!(c, '\n' | '\t');
        name.chars().map(|c| if is_raw(c) { c.into() } else { printable(&c.to_string()).into_owned() }).collect()
    }

    /// All up to the fields. The odd separators are babeltrace2's.
    fn heading(&self, line: &mut Builder, class: &EventClass, options: &PrintOptions, has_time: bool) {
        let (trace, named) = (&class.trace, options.header_names);
        let comma = if named && has_time { ", " } else { "" };
        if options.trace_name {
            line.text(comma).text(if named { self.label("trace") } else { String::new() }).text(self.name(&trace.name));
            line.text(if named { ", " } else { "" });
        }
        let text = |key| trace.env_text(key).map(String::from);
        let level = class
            .log_level
            .and_then(|level| Some(format!("TRACE_{} ({level})", LOG_LEVELS.get(usize::try_from(level).ok()?)?)));
        let parts = [
            (options.hostname, "trace:hostname", text("hostname")),
            (options.domain, "trace:domain", text("domain")),
            (options.procname, "trace:procname", text("procname")),
            (options.vpid, "trace:vpid", trace.env_int("vpid").map(|vpid| format!("({vpid})"))),
            (options.log_level, "loglevel", level),
            (options.model_uri, "model.emf.uri", class.model_uri.clone()),
        ];
        let mut any = false;
        for (name, value) in parts.into_iter().filter_map(|(shown, name, value)| Some((name, value.filter(|_| shown)?)))
        {
            line.text(comma)
                .text(if named { self.label(name) } else { if any { ":" } else { "" }.into() })
                .text(self.name(&value));
            any = true;
        }
        line.text(if any && !named { " " } else { "" }).text(comma).text(if named {
            self.label("name")
        } else {
            String::new()
        });
        let color = if class.name == "<unknown>" { self.palette.unknown } else { self.palette.event };
        line.text(color).text(self.name(&class.name)).text(self.palette.reset).text(if named { ", " } else { ": " });
    }

    /// The shared scope. Most often it shows a CPU's number alone, which is quicker to write than to look up.
    fn shared(&self, line: &mut Builder, layout: &Layout, named: bool) {
        let members = layout.members(Scope::Shared);
        let mut shown = members.iter().filter(|member| member.shown != Shown::NotInText);
        if let (Some(member), None) = (shown.next(), shown.next())
            && matches!(member.ty, Type::Int(Int { signed: false, base: 10, form: Form::Number, .. }))
            && let Some(offset) = layout.locate(Scope::Shared, &[&member.name]).and_then(|field| field.fixed_offset())
        {
            self.member_name(line.text("{ "), member, named);
            line.text(self.palette.bold).op(Op::SharedSmall(offset)).text(self.palette.reset).text(" }");
        } else {
            line.op(Op::shared(Builder::build(|line| self.structure(line, members, named))));
        }
    }

    /// What stands before a member's value.
    pub fn member_label(&self, name: &str, named: bool) -> String {
        if named {
            format!("{}{}{} = ", self.palette.field, self.name(name), self.palette.reset)
        } else {
            String::new()
        }
    }

    pub fn write_text(&self, out: &mut Out, text: &str) {
        out.display(format_args!("{}\"", self.palette.bold));
        out.escaped(text.as_bytes(), text.len(), false, self.quoting);
        out.display(format_args!("\"{}", self.palette.reset));
    }

    fn member_name(&self, line: &mut Builder, member: &Member, named: bool) {
        line.text(self.member_label(&member.name, named));
    }

    fn structure(&self, line: &mut Builder, members: &[Member], named: bool) {
        self.members(line, members, named);
        line.text(" }");
    }

    /// A structure, but for its end.
    fn members(&self, line: &mut Builder, members: &[Member], named: bool) {
        let mut separator = " ";
        line.text("{");
        for member in members {
            if member.shown == Shown::NotInText {
                line.op(Op::Skip(Box::new(member.ty.clone())));
                continue;
            }
            self.member_name(line.text(std::mem::replace(&mut separator, ", ")), member, named);
            if member.shown == Shown::AsTextIfAny {
                let style = *self;
                line.op(Op::Rendered(Box::new(move |out, mut slots| style.text_or_blob(out, slots.bytes()))));
            } else {
                self.value(line, &member.ty, named);
            }
        }
    }

    fn text_or_blob(&self, out: &mut Out, blob: &[u8]) {
        if let Some(text) = text_in(blob) {
            return self.write_text(out, text);
        }
        out.bytes(b"{");
        out.hex_bytes(blob, true);
        out.bytes(b" }");
    }

    fn value(&self, line: &mut Builder, ty: &Type, named: bool) {
        let (Palette { bold, reset, .. }, style) = (self.palette, *self);
        let braced = |ty: &Type| {
            Builder::build(|line| {
                self.value(line.text("{ "), ty, named);
                line.text(" }");
            })
        };
        match ty {
            Type::Null => line.text("<none>"),
            Type::Bool => line.text(bold).op(Op::boolean()).text(reset),
            Type::Int(int) if int.has_labels() => {
                let int = int.clone();
                line.op(Op::cached(move |out, mut slots| style.labelled(out, &int, slots.take())))
            }
            Type::Int(int) => {
                let (prefix, op) = match int.base {
                    16 if (5..=8).contains(&int.bits) => ("0x", Op::HexByte),
                    16 => ("0x", Op::Hex(mask(int, 4))),
                    2 => ("0b", Op::Binary(int.bits)),
                    8 => {
                        let int = int.clone();
                        ("", Op::cached(move |out, mut slots| number(out, &int, slots.take())))
                    }
                    _ => ("", Op::decimal(int)),
                };
                line.text(bold).text(prefix).op(op).text(reset)
            }
            Type::Wide(int) if int.base == 16 => line.text(bold).op(Op::Rendered(Box::new(wide_hex))).text(reset),
            Type::Wide(_) => line.text(bold).op(Op::displayed(ty)).text(reset),
            Type::Float(bits) => line.text(bold).op(Op::General(*bits)).text(reset),
            Type::Text { padded, .. } => line
                .text(bold)
                .text("\"")
                .op(Op::Text { padded: *padded, quoting: self.quoting })
                .text("\"")
                .text(reset),
            Type::Blob => line.text("{").op(Op::Blob { spaced: true }).text(" }"),
            Type::Struct(members) => {
                self.structure(line, members, named);
                line
            }
            Type::Array(array) => {
                let element =
                    |line: &mut Builder| self.value(line.text(if named { "] = " } else { "" }), &array.element, named);
                line.text("[").list(array, if named { [" [", ", ["] } else { [" ", ", "] }, named, element).text(" ]")
            }
            Type::Variant(variant) => {
                line.op(Op::Choice(variant.choices.iter().map(|choice| braced(&choice.ty)).collect()))
            }
            Type::Optional(content) => line
                .op(Op::Choice([Builder::build(|line| self.value(line, &Type::Null, named)), braced(content)].into())),
        };
    }

    fn labelled(&self, out: &mut Out, int: &Int, slot: u64) {
        let Palette { bold, reset, unknown, .. } = self.palette;
        let labels: Vec<_> = int.labels(slot).collect();
        let list = |out: &mut Out| {
            for (index, label) in labels.iter().enumerate() {
                out.display(format_args!("{}{bold}\"", if index > 0 { ", " } else { "" }));
                out.escaped(label.as_bytes(), label.len(), false, self.quoting);
                out.display(format_args!("\"{reset}"));
            }
        };
        let number = |out: &mut Out| {
            out.bytes(bold.as_bytes());
            number(out, int, slot);
            out.bytes(reset.as_bytes());
        };
        if matches!(int.form, Form::Flags(_)) {
            number(out);
            out.bytes(if labels.is_empty() { b" {" } else { b" { " });
            list(out);
            return out.bytes(b" }");
        }
        out.bytes(if labels.len() > 1 { b"( { " } else { b"( " });
        if labels.is_empty() {
            out.display(format_args!("{unknown}<unknown>{reset}"));
        }
        list(out);
        out.bytes(if labels.len() > 1 { b" } : container = " } else { b" : container = " });
        number(out);
        out.bytes(b" )");
    }
}

/// The bits that are shown of a negative number: its own, rounded up to whole digits.
fn mask(int: &Int, digit_bits: u32) -> u64 {
    u64::MAX >> 64u32.saturating_sub(int.bits.next_multiple_of(digit_bits))
}

fn number(out: &mut Out, int: &Int, slot: u64) {
    match int.base {
        16 => out.display(format_args!("0x{:X}", slot & mask(int, 4))),
        8 => out.display(format_args!("0{:o}", slot & mask(int, 3))),
        2 => out.display(format_args!("0b{:01$b}", slot & mask(int, 1), int.bits as usize)),
        _ => out.wide(int.number(slot)),
    }
}

fn wide_hex(out: &mut Out, mut slots: Slots<'_>) {
    let digits: String = slots.bytes().iter().rev().map(|byte| format!("{byte:02X}")).collect();
    let digits = digits.trim_start_matches('0');
    out.display(format_args!("0x{}", if digits.is_empty() { "0" } else { digits }));
}
