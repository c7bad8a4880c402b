//! What the page is told of the whole.

use serde_json::{Value, json};
use tracemill_core::text::counted;
use tracemill_core::{Note, NoteKind};

use super::answer::{exact, name, text};
use crate::analysis::run::Study;
use crate::output::index::facts::Facts;
use crate::output::index::item::{Time, time};
use crate::output::index::marks::Mark;

/// Of each kind.
const MAX_NOTES: usize = 100;

/// What both a viewer and a report say. `extent` has the first and the last time.
pub fn overview(study: &Study, facts: &Facts, extent: (Time, Time)) -> Value {
    let opened = &study.trace().opened;
    let (begin, end) = extent;
    let title: Vec<_> = opened.paths.iter().map(|path| path.to_string_lossy()).collect();
    let mut formats: Vec<_> = opened.sources.iter().map(|source| source.info.format).collect();
    formats.dedup();
    let rate: Vec<_> = facts.rate.intervals().collect();
    json!({
        "title": name(&title.join(", ")),
        "formats": formats,
        "streams": opened.streams.len(),
        "begin": exact(begin),
        "end": exact(end),
        "events": facts.events,
        "spans": facts.spans,
        "unmatched": facts.unmatched,
        "lostEvents": facts.lost_events,
        "lostPackets": facts.lost_packets,
        "damagedPlaces": facts.damaged_places,
        "rate": {
            "begin": exact(rate.first().map_or(begin, |&(start, _)| time(start))),
            "step": facts.rate.width as f64,
            "counts": rate.iter().map(|&(_, count)| count).collect::<Value>(),
        },
        "marks": facts.marks.iter().map(|mark| mark_json(mark, extent)).collect::<Value>(),
        "notes": notes(&facts.notes(&opened.paths).collect::<Vec<_>>()),
        "commonest": [],
        "command": command(study),
        "selection": null,
        "limits": [],
        "firstRange": null,
        "firstFilter": "",
        "exports": [],
    })
}

/// Words as a shell takes them.
pub fn quoted(words: &[String]) -> String {
    let quote = |word: &String| match word.split_once('=').filter(|(option, _)| option.starts_with("--")) {
        Some((option, value)) => format!("{option}={}", shlex::try_quote(value).unwrap_or_default()),
        None => shlex::try_quote(word).unwrap_or_default().into(),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// Damage first, and then loss.
fn notes(notes: &[Note]) -> Value {
    let kind_of = |note: &Note| match note.kind {
        NoteKind::Damage => "damage",
        NoteKind::Loss => "loss",
        _ => "warning",
    };
    let mut listed = Vec::new();
    for kind in ["damage", "loss", "warning"] {
        let mut own = notes.iter().filter(|note| kind_of(note) == kind);
        for note in own.by_ref().take(MAX_NOTES) {
            let lines: Vec<_> = note.to_string().lines().map(|line| text(line.trim_start())).collect();
            listed.push(json!({"kind": kind, "text": lines.join("\n")}));
        }
        if own.next().is_some() {
            listed
                .push(json!({"kind": kind, "text": "There are more like these; `tracemill check --json` lists them."}));
        }
    }
    listed.into()
}

fn mark_json(mark: &Mark, (begin, end): (Time, Time)) -> Value {
    let lost = [(mark.events, "event"), (mark.packets, "packet")].into_iter().filter(|(count, _)| *count > 0);
    let lost: Vec<_> = lost.map(|(count, noun)| counted(count, noun)).collect();
    let mut label = match mark.is_damage {
        true if mark.bytes > 0 => format!("{} damaged", counted(mark.bytes, "byte")),
        true => "damage".into(),
        false if lost.is_empty() => "events may be lost".into(),
        false => format!("{} lost", lost.join(" and ")),
    };
    if mark.places > 1 {
        label += &format!(" in {}", counted(mark.places, "place"));
    }
    json!({
        "kind": if mark.is_damage { "damage" } else { "loss" },
        "begin": exact(if mark.begin == Time::MIN { begin.min(mark.end) } else { mark.begin }),
        "end": exact(if mark.end == Time::MAX { end.max(mark.begin) } else { mark.end }),
        "isPlaced": mark.is_placed,
        "places": mark.places,
        "events": mark.events,
        "packets": mark.packets,
        "bytes": mark.bytes,
        "label": label,
        "text": text(&mark.text),
    })
}

/// The one that views the same traces in the same way.
fn command(study: &Study) -> String {
    let options = study.trace().options();
    let spans = study.options();
    let mut words = vec!["tracemill".to_owned(), "view".to_owned()];
    for path in &study.trace().opened.paths {
        let path = path.to_string_lossy();
        words.push(if path.starts_with('-') && path != "-" { format!("./{path}") } else { path.into() });
    }
    words.extend(options.settings.iter().map(|(name, value)| format!("--{name}={}", value.to_string_lossy())));
    words.extend(options.thread_field.iter().map(|field| format!("--thread={field}")));
    words.extend(options.switch_rules.iter().map(|rule| format!("--switch={rule}")));
    words.extend(options.shifts.iter().map(|(path, by)| format!("--shift={}={by}ns", path.display())));
    words.extend((options.offset != 0).then(|| format!("--clock-offset-ns={}", options.offset)));
    words.extend(options.correlate.then(|| "--clock-force-correlate".into()));
    words.extend(spans.rules.iter().map(|rule| format!("--span={rule}")));
    words.extend(spans.kinds.iter().map(|kind| format!("--kind={kind}")));
    words.extend(spans.counters.iter().map(|field| format!("--counter={field}")));
    quoted(&words)
}
