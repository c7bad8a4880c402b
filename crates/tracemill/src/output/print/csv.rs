//! Templates for CSV: a column for each key, and the context and fields as JSON.

use tracemill_core::text::printable;
use tracemill_core::{EventClass, Scope, Type};

use super::escape::Quoting;
use super::json;
use super::out::{Out, Pen, Put};
use super::template::{Builder, Op, Template};

pub const HEADER: &str = "ts,cycles,name,stream,kind,host,pid,tid,cpu,dur,context,fields\n";

pub fn line(class: &EventClass, has_time: bool) -> Template {
    let built = |fill: &dyn Fn(&mut Builder)| Op::Cell(Box::new(Builder::build(fill)));
    Builder::build(|line| {
        if has_time {
            line.op(Op::times(","))
        } else {
            line.text(",")
        };
        line.text(",").text(cell(&class.name)).text(",");
        line.op(built(&|cell| _ = cell.op(Op::Stream(Quoting::Json)))).text(",").text(class.kind.as_str());
        for (name, locator) in json::keys(class) {
            line.text(",");
            match locator.map(|locator| (locator, &locator.ty)) {
                Some((locator, &Type::Text { padded, .. })) => {
                    line.seek(locator);
                    line.op(built(&|cell| _ = cell.op(Op::Text { padded, quoting: Quoting::Json })));
                }
                Some((locator, _)) => json::key(line, locator),
                None if name == "host" => _ = line.text(cell(class.trace.env_text("hostname").unwrap_or_default())),
                None => {}
            }
        }
        line.text(",");
        if json::has_context(class) {
            line.op(built(&|cell| json::context(cell, class)));
        }
        line.text(",");
        if class.layout.scope(Scope::Payload).is_some() {
            line.op(built(&|cell| json::fields(cell, class)));
        }
        line.text("\n");
    })
}

/// Text from a trace as a cell.
pub fn cell(text: &str) -> String {
    let mut out = Out::default();
    out.bytes(printable(text).as_bytes());
    make_cell(&mut out, 0);
    String::from_utf8_lossy(out.as_bytes()).into_owned()
}

/// Makes the text from `start` on a cell. One that a spreadsheet would take for a formula gets an apostrophe first.
pub fn make_cell(out: &mut Out, start: usize) {
    let text = &out.as_bytes()[start..];
    let is_formula = text.trim_ascii_start().first().is_some_and(|first| b"=+-@".contains(first));
    if !is_formula && memchr::memchr3(b'"', b',', b';', text).is_none() {
        return;
    }
    let text = text.to_vec();
    out.truncate(start);
    out.put(b"\"'", 1 + usize::from(is_formula));
    for piece in text.chunks(Pen::ROOM / 4) {
        out.with_pen(|pen| piece.iter().for_each(|&byte| pen.put(&[byte, byte], 1 + usize::from(byte == b'"'))));
    }
    out.byte(b'"');
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_starts_a_formula() {
        assert_eq!(super::cell("plain"), "plain");
        assert_eq!(super::cell("=cmd(\"x\")"), r#""'=cmd(""x"")""#);
        assert_eq!(super::cell(&"\"".repeat(5000)), "\"".repeat(10_002));
        assert_eq!(super::cell("\t@a"), "\\x09@a");
    }
}
