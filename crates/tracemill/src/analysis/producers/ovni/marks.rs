//! The names of marks: a type's title and a value's label, as the program declared them.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::{Class, Naming, integer};

pub fn naming(class: &mut Class<'_>) -> Option<Naming> {
    let fields = [integer(class.class, &["type"])?, integer(class.class, &["value"])?];
    // Each process's declarations are an entry of the environment, such as `loom.a/proc.1/mark`. A copy in CTF 1.8 has
    // underscores in place of the punctuation.
    let entries = class.class.trace.env.iter().filter(|(key, _)| key.ends_with("/mark") || key.ends_with("_mark"));
    let mut texts: Vec<_> = entries.map(|(_, value)| value.to_string()).collect();
    texts.dedup();
    let declarations: Vec<Value> = texts.iter().filter_map(|text| serde_json::from_str(text).ok()).collect();
    let text = move |[mark, value]: [i64; 2]| {
        let types = || declarations.iter().map(|declaration| &declaration[mark.to_string()]);
        let title = types().find_map(|about| about["title"].as_str());
        let label = types().find_map(|about| about["labels"][value.to_string()].as_str());
        match (title, label) {
            (Some(title), Some(label)) => format!("{title}: {label}"),
            (Some(title), None) => format!("{title}: {value}"),
            (None, _) => format!("mark {value} of type {mark}"),
        }
    };
    Some(Naming::Computed { id: class.names.id(SpanKind::Mark, "mark"), fields, text: Arc::new(text) })
}
