//! The ways of reading a trace, each reduced to the same list of facts.

use std::fmt::{Debug, Display};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use tracemill::tables::{Projection, Tables};
use tracemill::{Event, Fields, Outcome, PrintFormat, PrintOptions, SpanOptions, Trace, Value};

/// What all ways of reading say about an event.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fact {
    pub ts: i128,
    pub name: String,
    /// As compact JSON, without the braces.
    pub fields: String,
}

impl Fact {
    pub fn new(ts: impl Into<i128>, name: &str, fields: &str) -> Self {
        Self { ts: ts.into(), name: name.into(), fields: fields.into() }
    }

    pub fn of(event: Event<'_>) -> Self {
        Self::new(event.ts().unwrap(), event.name(), &members(event.fields()))
    }

    /// The field `n`.
    pub fn serial(&self) -> Option<u64> {
        self.fields.strip_prefix(r#""n":"#)?.split(',').next()?.parse().ok()
    }
}

impl Debug for Fact {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {{{:.60}}}", self.ts, self.name, self.fields)
    }
}

/// Like `assert_eq!`, but shows only the first difference.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(got: &[T], want: &[T], what: impl Display) {
    if let Some(index) = (0..got.len().max(want.len())).find(|&index| got.get(index) != want.get(index)) {
        let (got_one, wanted_one) = (got.get(index), want.get(index));
        panic!("{what}: {} events for {}; number {index} is {got_one:?}, not {wanted_one:?}", got.len(), want.len());
    }
}

pub fn by_iterator(trace: &Trace) -> (Vec<Fact>, Outcome) {
    let mut events = trace.events();
    let mut facts = Vec::new();
    while let Some(event) = events.next().unwrap() {
        facts.push(Fact::of(event));
    }
    (facts, events.outcome().clone())
}

pub fn by_json_lines(trace: &Trace) -> (Vec<Fact>, Outcome) {
    let (text, outcome) = print(trace, PrintFormat::JsonLines);
    let fact = |line: &str| {
        let event: serde_json::Value = serde_json::from_str(line).unwrap();
        Fact::new(event["ts"].as_u64().unwrap(), event["name"].as_str().unwrap(), &unbraced(&event["fields"]))
    };
    (text.lines().map(fact).collect(), outcome)
}

pub fn by_arrow(trace: &Trace) -> (Vec<Fact>, Outcome) {
    let mut reader = Tables::new(trace)
        .unwrap()
        .reader(&["events".into()], &Projection::default(), &SpanOptions::default(), None, None)
        .unwrap();
    let mut facts = Vec::new();
    while let Some((_, batch)) = reader.next_batch().unwrap() {
        let texts = |name| batch.column_by_name(name).unwrap().as_string::<i32>().iter();
        for ((ts, name), fields) in times(&batch).into_iter().zip(texts("name")).zip(texts("fields")) {
            let fields = serde_json::from_str(fields.unwrap_or("{}")).unwrap();
            facts.push(Fact::new(ts, name.unwrap(), &unbraced(&fields)));
        }
    }
    (facts, reader.outcome().clone())
}

pub fn times(batch: &RecordBatch) -> Vec<i128> {
    let column = batch.column_by_name("ts").unwrap().as_primitive::<Int64Type>();
    column.values().iter().map(|&ts| ts.into()).collect()
}

pub fn print(trace: &Trace, format: PrintFormat) -> (String, Outcome) {
    let mut options = PrintOptions::default();
    options.format = format;
    options.time = tracemill::TimeStyle::Seconds;
    let mut text = Vec::new();
    let outcome = trace.print(&options, &mut text).unwrap();
    (String::from_utf8(text).unwrap(), outcome)
}

fn unbraced(object: &serde_json::Value) -> String {
    let text = object.to_string();
    if object.is_null() { String::new() } else { text[1..text.len() - 1].into() }
}

fn members(fields: Fields<'_>) -> String {
    fields.map(|(name, value)| format!(r#""{name}":{}"#, json(value))).collect::<Vec<_>>().join(",")
}

fn json(value: Value<'_>) -> String {
    match value {
        Value::Text(_) | Value::Blob(_) => format!(r#""{value}""#),
        Value::Array(items) => format!("[{}]", items.map(json).collect::<Vec<_>>().join(",")),
        _ => value.to_string(),
    }
}
