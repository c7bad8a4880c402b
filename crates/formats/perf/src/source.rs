//! Opens a recording: reads its header, surveys its records, and makes its lanes into streams.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracemill_core::{
    Clock, EnvValue, Error, Input, Landmarks, Note, Opening, Result, Source, Stream, StreamInfo, TraceInfo, head_of,
};

use crate::attribute::part;
use crate::description::Description;
use crate::header::{self, Head};
use crate::lanes::{Band, Key, Lane};
use crate::samples::{Samples, WITH_CPU, WITHOUT_CPU};
use crate::side_band::{PROCESSES, SWITCHES, SideBand, Switching};
use crate::stream::{LaneStream, Recording};
use crate::survey::Survey;

/// The ids of Linux's clocks.
const REALTIME: u64 = 0;
const MONOTONIC: u64 = 1;
const MONOTONIC_RAW: u64 = 4;
const BOOTTIME: u64 = 7;
const TAI: u64 = 11;

pub fn open(path: &Path, opening: &mut Opening) -> Result<Source> {
    let failed = |error: io::Error| Error::file(path, error);
    let input = Input::open(path).map_err(failed)?;
    let Head { description, records, is_of_pipe, lacks_features } =
        header::read(&input, &mut opening.notes).map_err(|error| {
            Error::file(path, format_args!("the header of this perf.data cannot be read: {error}"))
                .advise("Copy the file again if the original is whole.")
        })?;
    let mut survey = Survey::new(description);
    survey.walk_file(&input, 0, records, opening.threads).map_err(failed)?;
    let mut files = vec![input];
    if survey.description.is_in_folder || (lacks_features && path.ends_with("data")) {
        for path in further_files(path, &mut opening.notes).map_err(failed)? {
            let input = Input::open(&path).map_err(|error| Error::file(&path, error))?;
            survey
                .walk_file(&input, files.len() as u32, 0..input.size(), opening.threads)
                .map_err(|error| Error::file(&path, error))?;
            files.push(input);
        }
    }
    if survey.description.attributes.is_empty() {
        return Err(Error::file(path, "this perf.data describes no event")
            .advise("perf may have failed before it began to record."));
    }
    opening.notes.append(&mut survey.notes);
    opening.notes.extend(warnings(path, &survey));

    let Survey { description, lanes, has_dummy_samples, are_switches_cpu_wide, .. } = survey;
    let (mut lanes, spool) = lanes.finish().map_err(failed)?;
    let trace = Arc::new(trace_info(path, &description, is_of_pipe));
    let samples = Samples::new(&description, has_dummy_samples, &trace, &opening.catalog);
    let mut classes: Vec<_> = samples.classes().collect();
    // Of whole CPUs the tracepoint tells more, and the two would contradict each other.
    let has_tracepoint = classes.iter().any(|&class| opening.catalog.get(class).name.starts_with("sched:sched_switch"));
    lanes.retain(|lane| lane.key.band != Band::Switches || !has_tracepoint || description.follows_threads);
    let switching = match lanes.iter().any(|lane| lane.key.band == Band::Switches) {
        true if are_switches_cpu_wide => Switching::CpuWide,
        true => Switching::PerThread,
        false => Switching::None,
    };
    if has_tracepoint && description.follows_threads && switching == Switching::None {
        let note = Note::warning(path, "it follows only some threads, so its switches do not tell who runs");
        opening.notes.push(note.advise("For the states of threads, record with -a, or with --switch-events."));
    }
    let timed = lanes.iter().filter(|lane| lane.key.band != Band::Processes).filter_map(Lane::times);
    let start = timed.map(|times| times.earliest).min().unwrap_or(0);
    let side_band = SideBand::new(&trace, &opening.catalog, switching, start);
    classes.extend(side_band.classes());

    let clock = clock(&description);
    let spool = spool.into_input(path).map_err(failed)?;
    let recording = Arc::new(Recording { description, files, spool, samples, side_band });
    let mut streams: Vec<Arc<dyn Stream>> = Vec::new();
    let mut last_key = None;
    let mut number = 0;
    for lane in lanes {
        number = if last_key.replace(lane.key) == Some(lane.key) { number + 1 } else { 1 };
        let info = StreamInfo {
            name: stream_name(path, lane.key, number),
            path: path.into(),
            trace: trace.clone(),
            clock: clock.clone(),
            group: group(lane.key),
            size: lane.bytes(),
        };
        streams.push(Arc::new(LaneStream { info: Arc::new(info), recording: recording.clone(), lane }));
    }
    Ok(Source { info: trace, streams, classes: Some(classes) })
}

/// `perf record --threads` writes a folder, with the header in `data` and records in `data.0` and so on.
fn further_files(path: &Path, notes: &mut Vec<Note>) -> io::Result<Vec<PathBuf>> {
    let mut numbered = Vec::new();
    for entry in path.with_file_name(".").read_dir()? {
        let name = entry?.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("data.")?.parse::<u32>().ok());
        numbered.extend(number.map(|number| (number, path.with_file_name(name))));
    }
    numbered.retain(|(_, path)| head_of(path).is_ok_and(|head| header::byte_order(&head).is_none()));
    numbered.sort();
    if let Some(missing) = (0..numbered.len().max(1))
        .find(|&index| numbered.get(index).is_none_or(|(number, _)| *number as usize != index))
    {
        let note = Note::damage(path, 0, 0, format_args!("`data.{missing}` is missing beside it"));
        notes.push(note.advise("Copy the whole folder."));
    }
    Ok(numbered.into_iter().map(|(_, path)| path).collect())
}

fn warnings(path: &Path, survey: &Survey) -> Vec<Note> {
    let description = &survey.description;
    let mut notes = survey.unread.warnings(path, description);
    notes.extend(
        description.tracing.iter().flat_map(|tracing| &tracing.flaws).take(10).map(|flaw| Note::warning(path, flaw)),
    );
    // The kernel tells of a loss only with the next record that it has room for.
    if let untold @ 1.. = survey.lost_in_all.saturating_sub(survey.lost) {
        let advice = "They are the last of some CPUs. Record with a larger buffer, by -m.";
        notes.push(Note::loss(path, untold, 0, None).advise(advice));
    }
    if survey.lanes.is_out_of_order {
        notes.push(Note::quirk(path, "its records are too far out of order to be sorted"));
    }
    notes
}

fn trace_info(path: &Path, description: &Description, is_of_pipe: bool) -> TraceInfo {
    let known = [("sysname", "Linux"), ("domain", "kernel"), ("tracer_name", "perf")]
        .map(|(name, value)| (name, value.to_owned()));
    let followed = description.follows_threads.then(|| ("followed", "threads".into()));
    let entries = description.machine.iter().cloned().chain(known).chain(followed);
    let id = clock_id(description);
    TraceInfo {
        path: path.into(),
        format: "perf.data",
        version: if is_of_pipe { "2 (pipe)" } else { "2" }.into(),
        env: entries.map(|(name, value)| (name.into(), EnvValue::Text(value))).collect(),
        landmarks: Landmarks {
            monotonic_zero: (id == Some(MONOTONIC)).then_some(0),
            unix_zero: if id == Some(REALTIME) { Some(0) } else { description.unix_zero },
            gives_way: true,
        },
        ..TraceInfo::default()
    }
}

fn clock_id(description: &Description) -> Option<u64> {
    description.attributes.iter().find_map(|attribute| attribute.clock)
}

fn clock(description: &Description) -> Option<Clock> {
    let id = clock_id(description);
    let name = match id {
        Some(REALTIME) => "realtime",
        Some(MONOTONIC) => Clock::MONOTONIC,
        Some(MONOTONIC_RAW) => "monotonic_raw",
        Some(BOOTTIME) => "boottime",
        Some(TAI) => "tai",
        _ => "perf_clock",
    };
    let has_times = description.attributes.iter().any(|attribute| attribute.has(part::TIME));
    has_times.then(|| Clock { unix_epoch: id == Some(REALTIME), ..Clock::nanoseconds(name) })
}

fn group(key: Key) -> u64 {
    match (key.band, key.cpu) {
        (Band::Processes, _) => PROCESSES,
        (Band::Switches, _) => SWITCHES,
        (Band::Events, Some(_)) => WITH_CPU,
        (Band::Events, None) => WITHOUT_CPU,
    }
}

/// `number` counts the lanes of its key.
fn stream_name(path: &Path, key: Key, number: usize) -> String {
    let band = match key.band {
        Band::Processes => ":processes",
        Band::Switches => ":switches",
        Band::Events => "",
    };
    let cpu = key.cpu.map(|cpu| format!(":cpu{cpu}")).unwrap_or_default();
    let further = if number > 1 { format!("#{number}") } else { String::new() };
    format!("{}{band}{cpu}{further}", path.file_name().unwrap_or_default().to_string_lossy())
}
