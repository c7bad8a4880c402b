//! What several answers have: times, texts, labels and the places of spans.

use foldhash::HashMap;
use serde_json::{Value, json};
use tracemill_core::text::printable;
use tracemill_symbols::short_name;

use crate::analysis::names::NameId;
use crate::analysis::scene::Scene;
use crate::output::index::item::{Item, RowId, Time, What};
use crate::output::index::piece::Piece;
use crate::output::short_names::is_function;

/// In a piece's flags.
const UNMEASURED: u8 = 1;
const ROUNDED: u8 = 2;

/// The characters of a name, and of a text that is shown on its own.
const MAX_NAME: usize = 200;
const MAX_TEXT: usize = 2000;

/// The labels of an answer, which its pieces refer to by index.
#[derive(Default)]
pub struct Labels {
    pub list: Vec<Value>,
    places: HashMap<What, usize>,
}

impl Labels {
    pub fn place(&mut self, what: What, scene: &Scene) -> usize {
        *self.places.entry(what).or_insert_with(|| {
            let mut label = json!({"text": label_text(what, scene), "kind": kind(what, scene)});
            if let What::Slice(_, thread) = what {
                label["row"] = RowId::of_thread(thread).0.into();
            }
            self.list.push(label);
            self.list.len() - 1
        })
    }
}

/// JavaScript's numbers cannot hold a time.
pub fn exact(time: Time) -> Value {
    time.to_string().into()
}

pub fn name(text: &str) -> String {
    cut(text, MAX_NAME)
}

pub fn text(text: &str) -> String {
    cut(text, MAX_TEXT)
}

/// A function's is short.
pub fn span_name(id: NameId, scene: &Scene) -> String {
    let whole = scene.names().text(id);
    if is_function(scene.names().kind(id)) { name(&short_name(whole)) } else { name(whole) }
}

pub fn span_place(item: &Item, scene: &Scene) -> Value {
    json!({
        "row": item.row.0,
        "lane": item.lane.0,
        "begin": exact(item.start),
        "end": exact(item.end),
        "name": label_text(item.what, scene),
        "kind": kind(item.what, scene),
    })
}

fn label_text(what: What, scene: &Scene) -> String {
    match what {
        What::Span(id) | What::Idle(id) | What::Instant(id) => span_name(id, scene),
        What::Slice(id, thread) => {
            let own = span_name(id, scene);
            // A thread with no name is already called by its id.
            match scene.threads().get(thread).tid.filter(|tid| own != format!("thread {tid}")) {
                Some(tid) => format!("{own} {tid}"),
                None => own,
            }
        }
        What::State(state) => state.as_str().into(),
        What::Value(bits) => f64::from_bits(bits).to_string(),
    }
}

fn kind(what: What, scene: &Scene) -> &'static str {
    match what {
        What::Span(id) | What::Slice(id, _) | What::Idle(id) => scene.names().kind(id).as_str(),
        What::Instant(_) | What::Value(_) => "instant",
        What::State(state) => state.as_str(),
    }
}

fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text).into(),
    }
}

/// The four numbers of a piece that follow its start and its length.
pub fn piece_numbers(piece: &Piece, labels: &mut Labels, scene: &Scene) -> [Value; 4] {
    if let What::Value(last) = piece.what {
        return [piece.least.into(), piece.count.into(), piece.greatest.into(), f64::from_bits(last).into()];
    }
    let mut flags = if piece.ending.is_measured() { 0 } else { UNMEASURED };
    flags |= if piece.rounding > 0 { ROUNDED } else { 0 };
    [labels.place(piece.what, scene).into(), piece.count.into(), piece.busy_share().into(), flags.into()]
}
