//! Templates for CSV: a column for each key, and the context and fields as JSON.

use tracemill_core::{EventClass, Scope, Type};

use super::cell::cell;
use super::escape::Quoting;
use super::json;
use super::template::{Builder, Op, Template};

pub const HEADER: &str = "ts,cycles,name,stream,kind,host,pid,tid,cpu,dur,context,fields\n";

pub fn line(class: &EventClass, has_time: bool, is_described: bool) -> Template {
    let built = |fill: &dyn Fn(&mut Builder)| Op::Cell(Box::new(Builder::build(fill)));
    Builder::build(|line| {
        if has_time {
            line.op(Op::times(","))
        } else {
            line.text(",")
        };
        line.text(",").text(cell(&class.name)).text(",");
        let stream = built(&|cell| _ = cell.op(Op::Stream(Quoting::Json)));
        line.op(Op::shared(Builder::build(|name| _ = name.op(stream)))).text(",").text(class.kind.as_str());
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
            line.json_cell(|cell| json::context(cell, class, is_described));
        }
        line.text(",");
        if !class.layout.members(Scope::Payload).is_empty() {
            line.json_cell(|cell| json::fields(cell, class));
        } else if class.layout.scope(Scope::Payload).is_some() {
            line.text("{}");
        }
        line.text("\n");
    })
}
