//! The types of marks, as the programs have declared them.

use std::collections::BTreeMap;

use serde_json::Value;
use tracemill_core::TraceInfo;

#[derive(Default)]
pub struct Marks {
    pub types: BTreeMap<i64, MarkType>,
    /// The types that are declared wrongly, or in two ways. The first way holds.
    pub conflicts: Vec<i64>,
}

pub struct MarkType {
    pub title: String,
    /// Whether its values are pushed and popped, and not set.
    pub is_stack: bool,
    pub labels: BTreeMap<i64, String>,
}

impl Marks {
    /// Each process's declarations are an entry of the environment, such as `loom.a/proc.1/mark`. A copy in CTF 1.8 has
    /// underscores in place of the punctuation.
    pub fn add(&mut self, trace: &TraceInfo) {
        let entries = trace.env.iter().filter(|(key, _)| key.ends_with("/mark") || key.ends_with("_mark"));
        for (_, text) in entries {
            let declarations: Value = serde_json::from_str(&text.to_string()).unwrap_or_default();
            for (number, about) in numbered(&declarations) {
                self.declare(number, about);
            }
        }
    }

    /// That of a span.
    pub fn name(&self, mark: i64, value: i64) -> String {
        match self.types.get(&mark).map(|own| (&own.title, own.labels.get(&value))) {
            Some((title, Some(label))) => format!("{title}: {label}"),
            Some((title, None)) => format!("{title}: {value}"),
            None => format!("mark {value} of type {mark}"),
        }
    }

    fn declare(&mut self, number: i64, about: &Value) {
        let Some(title) = about["title"].as_str() else { return };
        let is_stack = about["chan_type"] == "stack";
        let new = || MarkType { title: title.into(), is_stack, labels: BTreeMap::new() };
        let known = self.types.entry(number).or_insert_with(new);
        let is_sound = (0..100).contains(&number) && (is_stack || about["chan_type"] == "single");
        let mut agrees = is_sound && known.title == title && known.is_stack == is_stack;
        for (value, label) in numbered(&about["labels"]) {
            let label = label.as_str().unwrap_or_default();
            agrees &= known.labels.entry(value).or_insert_with(|| label.into()) == label;
        }
        if !agrees && !self.conflicts.contains(&number) {
            self.conflicts.push(number);
        }
    }
}

/// The members of an object whose keys are numbers.
pub(super) fn numbered(object: &Value) -> impl Iterator<Item = (i64, &Value)> {
    object.as_object().into_iter().flatten().filter_map(|(key, member)| Some((key.parse().ok()?, member)))
}
