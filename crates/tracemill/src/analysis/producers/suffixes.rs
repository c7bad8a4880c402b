//! Events whose names differ only in a last word, such as `x_begin` and `x_end` or `xBegin` and `xEnd`.

use tracemill_core::Locator;

use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::{Action, Class, Declared, Half, Place, Producer};

pub struct Suffixes;

/// The last words of the two halves.
const WORDS: [(&str, &str); 10] = [
    ("begin", "end"),
    ("start", "end"),
    ("start", "stop"),
    ("start", "finish"),
    ("entry", "exit"),
    ("entry", "return"),
    ("enter", "exit"),
    ("enter", "leave"),
    ("enter", "end"),
    ("switched_in", "switched_out"),
];
const SEPARATORS: [char; 4] = ['_', ':', '.', '-'];

/// An event's part in a pair whose other half is declared too.
pub struct Suffixed<'a> {
    /// The name without the last word.
    pub stem: &'a str,
    pub opens: bool,
}

impl Producer for Suffixes {
    fn action(&self, class: &mut Class<'_>) -> Option<Action> {
        let Suffixed { stem, opens } = suffixed(class.name(), class.declared)?;
        let layout = &class.class.layout;
        let context = |name| layout.context(&[name]).filter(Locator::is_integer);
        // ROCm gives both halves one id. An operation runs in a GPU's queue, beside the thread that asked for it.
        let tag = context("correlation_id");
        let place = match context("queue_id") {
            Some(queue) if stem.ends_with("_op") => class.aside("queue", Some(queue)),
            _ => Place::Thread,
        };
        Some(Half { place, name: class.fixed(SpanKind::Region, stem), tag }.action(opens))
    }
}

pub fn suffixed<'a>(name: &'a str, declared: &Declared) -> Option<Suffixed<'a>> {
    let stem = |own: &str, other: &str| {
        let spellings: [fn(&str) -> String; 3] = [str::to_owned, str::to_uppercase, capitalized];
        spellings.into_iter().find_map(|spell| {
            let word = spell(own);
            let start = name.strip_suffix(&word)?;
            let stem = match start.strip_suffix(SEPARATORS) {
                Some(stem) => stem,
                None if word == capitalized(own) => start,
                None => return None,
            };
            (!stem.is_empty() && declared.has(&format!("{start}{}", spell(other)))).then_some(stem)
        })
    };
    WORDS.into_iter().find_map(|(begin, end)| {
        let opening = stem(begin, end).map(|stem| Suffixed { stem, opens: true });
        opening.or_else(|| stem(end, begin).map(|stem| Suffixed { stem, opens: false }))
    })
}

fn capitalized(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}
