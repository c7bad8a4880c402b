//! The commands that sum up spans, and can set them beside another run's.

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::path::Path;

use tracemill::{Account, AccountFormat, AccountOptions, Error, GrowthLimits, Outcome, Result, StackOptions};

use crate::args::{self, Baseline, Input};
use crate::console::Console;
use crate::output::{self, Output};
use crate::status::Status;

pub fn account(account: &args::Account, console: &Console) -> Result<Status> {
    let input = &account.input;
    let mut options = AccountOptions::default();
    options.spans = account.spans.options()?;
    options.then_by.clone_from(&account.group_by);
    options.sort = account.sort;
    options.slowest = account.slowest.into();
    let limits = limits(account)?;
    let show = |text: &dyn Display, outcome: &Outcome| {
        console.finish();
        let end = if account.format == AccountFormat::Json { "\n" } else { "" };
        output::print(format_args!("{text}{end}")).map(|()| Status::of(outcome))
    };

    let trace = input.open(console)?;
    if account.open {
        let open = trace.open_spans(&options.spans)?;
        return show(&open.text(account.format, account.top), &open.outcome);
    }
    let Some(other) = account.baseline.open(input, console)? else {
        let summed = trace.compact_account(&options)?;
        return show(&summed.text(account.format, account.top), summed.outcome());
    };
    let compared = trace.account(&options)?.compare(other.account(&options)?);
    let shown = show(&compared.text(account.format, account.top), &compared.outcome);
    // A reader that has closed the pipe must not turn a failure into a success.
    if !account.fail_over.is_empty() && has_regressed(&compared, &limits, console)? {
        Ok(Status::Regressed)
    } else {
        shown
    }
}

pub fn stacks(stacks: &args::Stacks, console: &Console) -> Result<Outcome> {
    let args::Stacks { input, baseline, .. } = stacks;
    let output = checked_output(stacks.output.as_deref(), input, baseline, console)?;
    let mut options = StackOptions::default();
    options.spans = stacks.spans.options()?;
    options.by_thread = stacks.group_by.is_some();
    options.by_count = stacks.count;
    options.samples = stacks.samples;

    let mut found = input.open(console)?.stacks_with(&options)?;
    if let Some(other) = baseline.open(input, console)? {
        found = found.compare(other.stacks_with(&options)?)?;
    }
    if stacks.invert {
        found = found.inverted()?;
    }
    console.finish();
    output.write(|file| match &*stacks.format {
        "svg" => found.write_svg(file),
        "json" => found.write_json(file),
        _ => found.write_folded(file),
    })?;
    Ok(found.outcome)
}

pub fn graph(graph: &args::Graph, console: &Console) -> Result<Outcome> {
    let args::Graph { input, baseline, around, .. } = graph;
    let output = checked_output(graph.output.as_deref(), input, baseline, console)?;
    let options = graph.spans.options()?;

    let mut found = input.open(console)?.graph(&options)?;
    if let Some(other) = baseline.open(input, console)? {
        found = found.compare(other.graph(&options)?);
    }
    if let Some(name) = around {
        found = found.around(name)?;
    }
    if let Some(count) = graph.top {
        found = found.top(count);
    }
    console.finish();
    output.write(|file| {
        let mut file = BufWriter::new(file);
        match graph.format.as_deref().unwrap_or(if around.is_some() { "table" } else { "dot" }) {
            "dot" => write!(file, "{}", found.dot(graph.edges))?,
            "json" => writeln!(file, "{}", found.to_json())?,
            _ => write!(file, "{found}")?,
        }
        Ok(file.flush()?)
    })?;
    Ok(found.outcome)
}

/// The other run and its maps are inputs too.
fn checked_output<'a>(
    path: Option<&'a Path>,
    input: &Input,
    baseline: &Baseline,
    console: &Console,
) -> Result<Output<'a>> {
    if path.is_some() {
        console.catch_interrupts();
    }
    let mut reading = input.options(console, false)?;
    for (name, paths) in baseline.settings() {
        reading = paths.iter().fold(reading, |options, path| options.add_setting(name, path));
    }
    let inputs: Vec<_> = input.paths.iter().chain(&baseline.baseline).cloned().collect();
    Output::new(path, &reading, &inputs)
}

fn limits(account: &args::Account) -> Result<GrowthLimits> {
    let mut limits = account.fail_over.iter().try_fold(GrowthLimits::default(), |limits, rule| limits.limit(rule))?;
    limits.min_count = account.min_count.unwrap_or(limits.min_count);
    if let Some(text) = &account.min_duration {
        let nanos = u64::try_from(tracemill::parse_duration(text)?);
        limits.min_duration = nanos.map_err(|_| Error::usage("--min-duration takes a duration such as 10us"))?;
    }
    Ok(limits)
}

/// Names what has grown.
fn has_regressed(compared: &Account, limits: &GrowthLimits, console: &Console) -> Result<bool> {
    let (spared, failed): (Vec<_>, Vec<_>) =
        compared.regressions(limits)?.into_iter().partition(|it| it.is_below_floor);
    let mut unpaired = compared.rows.iter().filter(|row| row.count == 0 || row.baseline.is_none());
    if let Some(first) = unpaired.next() {
        let count = unpaired.count() + 1;
        console.say("warning", format_args!("in only one run, so not judged: {count}, such as {:?}", first.name));
    }
    if let Some(first) = spared.first() {
        let count = spared.len();
        console.say(
            "warning",
            format_args!("below --min-count or --min-duration, so no failure: {count}, such as {first}"),
        );
    }
    for regression in &failed {
        console.say("regression", regression);
    }
    Ok(!failed.is_empty())
}
