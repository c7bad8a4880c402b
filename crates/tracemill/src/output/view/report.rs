//! The page with its data in it: one file that works offline, and whose size is bounded whatever the trace's.

use std::cmp::Reverse;
use std::path::Path;

use foldhash::HashSet;
use serde_json::{Value, json};
use tracemill_core::text::counted;
use tracemill_core::{Appender, Result, TimeRange};

use super::answer::{Labels, exact, name, piece_numbers, text};
use super::figures::Figures;
use super::overview::{overview, quoted};
use super::page::page_with;
use super::rows::{self, Row};
use crate::analysis::run::{Analysed, Study, Verdict};
use crate::analysis::scene::Scene;
use crate::analysis::spans::SpanOptions;
use crate::engine::outcome::Outcome;
use crate::engine::scan::{Job, Needs};
use crate::engine::trace::Trace;
use crate::output::index::Shortcut;
use crate::output::index::analyses::analyses;
use crate::output::index::build::further_warnings;
use crate::output::index::facts::{Facts, RATE_STEPS};
use crate::output::index::item::{Arrow, RowId, Time, time};
use crate::output::index::items::Recorder;
use crate::output::index::marks::Mark;
use crate::output::index::sketch::Sketch;
use crate::output::stats::Stats;
use crate::output::text_table::duration;

/// Beside those that the figures name, the busiest rows are kept while there are fewer rows and lanes than these.
const MAX_ROWS: usize = 4000;
const MAX_LANES: usize = 30_000;
const MAX_PIECES: usize = 100_000;
/// With more labels, there are fewer pieces.
const MAX_LABELS: usize = 10_000;
const COMMONEST: usize = 12;
/// JavaScript's numbers hold integers up to here.
const MAX_EXACT: u64 = 1 << 53;

/// What reading gives.
struct Reading {
    analysed: Analysed<Figures<Recorder>>,
    marks: Vec<Mark>,
    verdict: Verdict,
}

impl Trace {
    /// Writes a page with the viewer's timeline, loss and damage, a flame graph and tables of spans and threads.
    /// With `force`, it replaces a file that exists.
    pub fn report(&self, output: impl AsRef<Path>, options: &SpanOptions, force: bool) -> Result<Outcome> {
        self.publish(output.as_ref(), force, |draft| {
            let (data, outcome) = data(&Study::new(self, options)?)?;
            Appender(draft.into()).append(page_with(Some(&data)).as_bytes()).map(|()| outcome)
        })
    }
}

fn data(study: &Study) -> Result<(Value, Outcome)> {
    let trace = study.trace();
    let Reading { analysed: Analysed { results, scene }, mut marks, mut verdict } = read(study)?;
    let stats = trace.stats_of(Job::new(&trace.quiet(), Needs::NOTHING), RATE_STEPS)?;
    study.explain_emptiness(&mut verdict)?;
    study.warn(&mut verdict.outcome, further_warnings(study, stats.times.range), &scene)?;

    let (figures, named_rows) = results.sums.into_json(&scene);
    let Recorder { sketch, arrows, rows_of_programs, .. } = results.timeline;
    let mut sketch = sketch.unwrap_or_default();
    let selected = study.setup().source_ids().map(|source| trace.criteria.range(source)).reduce(TimeRange::union);
    let selected = selected.unwrap_or(TimeRange::ALL);
    marks.retain(|mark| mark.begin <= time(selected.end) && mark.end >= time(selected.begin));
    let extent = extent(&mut sketch, &stats, &scene, selected);

    let mut limits = Vec::new();
    let mut rows = keep_busiest(&mut sketch, &named_rows, &mut limits);
    rows::sort(&mut rows, &rows_of_programs, &scene);
    let (lanes, labels) = lanes_json(&mut sketch, &rows, extent.0, &scene);
    if sketch.grain > 0 {
        let grain = duration(sketch.grain.into());
        limits.push(format!("On the timeline, neighbours that together last under {grain} are one piece."));
    }
    if arrows.is_none() {
        limits.push("The arrows of wake-ups and messages are too many, and are left out.".into());
    }

    if selected != TimeRange::ALL && !study.options().counters.is_empty() {
        limits.push("A counter is drawn from its first value within the time range on.".into());
    }

    let Verdict { census, outcome } = verdict;
    let mut facts = Facts { rate: stats.times.clone(), marks, ..Facts::of(&outcome, &census, &trace.opened.paths) };
    if selected != TimeRange::ALL {
        facts.count_only_marked();
    }
    let mut overview = overview(study, &facts, extent);
    overview["commonest"] = commonest(&stats);
    overview["selection"] = selection(study).into();
    overview["limits"] = limits.into();

    let mut data = json!({});
    data["overview"] = overview;
    data["rows"] = rows.iter().map(|row| row.json(&scene)).collect();
    data["labels"] = labels.list.into();
    data["lanes"] = lanes;
    data["arrows"] = arrows.iter().flatten().map(arrow_json).collect();
    data["figures"] = figures;
    Ok((data, outcome))
}

fn read(study: &Study) -> Result<Reading> {
    let results = || {
        let mut recorder = Recorder::new(study.setup(), true);
        recorder.sketch = Some(Sketch::default());
        Figures::new(recorder)
    };
    if let Some(shortcut) = Shortcut::find(study)
        && let Some((driver, verdict)) = shortcut.run(study, results)?
    {
        let marks = shortcut.0.read().head.facts.marks.clone();
        return Ok(Reading { analysed: Analysed { results: driver.results, scene: driver.scene }, marks, verdict });
    }
    let (analysed, verdict) = study.run_with(analyses(study)?, results())?;
    Ok(Reading { marks: analysed.results.timeline.marks(&analysed.scene), analysed, verdict })
}

/// The first and the last selected time at which there is anything. Of a time range, all that is within the trace.
fn extent(sketch: &mut Sketch, stats: &Stats, scene: &Scene, selected: TimeRange) -> (Time, Time) {
    let pieces = sketch.lanes.all_mut().flatten();
    let pieces = pieces.map(|piece| TimeRange { begin: piece.start.into(), end: piece.end.into() });
    let sources = scene.tables.extents.iter().flatten().copied().filter(|_| selected != TimeRange::ALL);
    let all = pieces.chain(stats.times.range).chain(sources).reduce(TimeRange::union);
    let all = all.map(|all| all.intersection(selected));
    all.map_or((0, 0), |all| (time(all.begin), time(all.end.max(all.begin))))
}

/// Empties the lanes of the other rows.
fn keep_busiest(sketch: &mut Sketch, named: &HashSet<RowId>, limits: &mut Vec<String>) -> Vec<Row> {
    let lanes = &sketch.lanes;
    let row = |id| Row::new(id, lanes.of_row(id).map(|(lane, own)| (lane, own.iter().map(|piece| piece.count).sum())));
    let mut rows: Vec<_> = lanes.rows().filter_map(row).collect();
    rows.sort_by_key(|row| Reverse(row.activity));

    let all = rows.len();
    let mut busiest = 0;
    let mut their_lanes = 0;
    rows.retain(|row| {
        let has_room = busiest < MAX_ROWS && their_lanes < MAX_LANES;
        busiest += usize::from(has_room);
        their_lanes += row.depth + 2;
        let is_kept = has_room || named.contains(&row.id);
        if !is_kept {
            sketch.lanes.clear_row(row.id);
        }
        is_kept
    });
    if rows.len() < all {
        let left_out = counted((all - rows.len()) as u64, "track");
        limits.push(format!(
            "The timeline has the busiest tracks and those that the tables name, and leaves out {left_out}."
        ));
    }
    rows
}

fn lanes_json(sketch: &mut Sketch, rows: &[Row], begin: Time, scene: &Scene) -> (Value, Labels) {
    let mut most = MAX_PIECES;
    sketch.coarsen(most);
    while most > MAX_LABELS && count_labels(sketch) > MAX_LABELS {
        most /= 2;
        sketch.coarsen(most);
    }

    let number = |nanos: i128| match i64::try_from(nanos) {
        Ok(nanos) if nanos.unsigned_abs() <= MAX_EXACT => Value::from(nanos),
        _ => nanos.to_string().into(),
    };
    let mut labels = Labels::default();
    let mut lanes = Vec::new();
    for row in rows {
        for (lane, pieces) in sketch.lanes.of_row(row.id).filter(|(_, pieces)| !pieces.is_empty()) {
            let mut pieces: Vec<_> = pieces.iter().collect();
            pieces.sort_by_key(|piece| piece.start);
            let mut last = begin;
            let mut numbers = Vec::new();
            for piece in pieces {
                numbers.extend([number(i128::from(piece.start) - i128::from(last)), number(piece.length().into())]);
                numbers.extend(piece_numbers(piece, &mut labels, scene));
                last = piece.start;
            }
            lanes.push(json!({"row": row.id.0, "lane": lane.0, "pieces": numbers}));
        }
    }
    (lanes.into(), labels)
}

fn count_labels(sketch: &mut Sketch) -> usize {
    let named = sketch.lanes.all_mut().flatten().filter(|piece| piece.what.name().is_some());
    named.map(|piece| piece.what).collect::<HashSet<_>>().len()
}

fn commonest(stats: &Stats) -> Value {
    let mut events: Vec<_> = stats.names.iter().collect();
    events.sort_by_key(|(_, count)| Reverse(**count));
    events.iter().take(COMMONEST).map(|(own, count)| json!({"name": name(own), "count": count})).collect()
}

fn selection(study: &Study) -> Option<String> {
    let mut words = study.trace().criteria.selection.words();
    words.extend(study.options().kinds.iter().map(|kind| format!("--kind={kind}")));
    (!words.is_empty()).then(|| text(&quoted(&words)))
}

fn arrow_json(arrow: &Arrow) -> Value {
    json!({"fromRow": arrow.from_row.0, "from": exact(arrow.from), "toRow": arrow.to_row.0, "to": exact(arrow.to)})
}
