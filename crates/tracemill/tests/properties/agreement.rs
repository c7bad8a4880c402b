//! Every way of reading a sound trace gives the generated events, and every writer keeps them.

use std::collections::BTreeMap;
use std::path::Path;

use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use prost::bytes::Buf;
use prost::encoding::{DecodeContext, decode_key, decode_varint, skip_field};
use tracemill::{ConvertOptions, Options, Outcome, PrintFormat, Target, Trace};

use crate::generate::{Demands, Format, Generated};
use crate::observe::{self, Fact, assert_same};
use crate::{THREADS, any_options, any_pieces, for_seeds, pick};

/// Reads a trace in one way and compares it with the facts. The text describes the case.
type Way = fn(&Trace, &[Fact], &str) -> Outcome;

#[test]
fn every_way_of_reading_gives_the_generated_events() {
    for_seeds(120, |rng| {
        let generated = Generated::new(rng, Demands::Any);
        let want = generated.facts();
        let mut ways: [Way; 4] = [iterate, print, count, tabulate];
        rng.shuffle(&mut ways);
        for (way, threads) in ways.into_iter().zip(THREADS) {
            let trace = any_pieces(rng, threads).open([generated.path()]).unwrap();
            let what = format!("{generated}, on {threads} threads");
            let outcome = way(&trace, &want, &what);
            assert_eq!(outcome.events, want.len() as u64, "{what}");
            let faults = (outcome.gaps, outcome.lost_events, outcome.lost_packets);
            assert_eq!(faults, (0, 0, 0), "{what}: {:?}", outcome.notes);
        }
    });
}

/// A large event fills a run of the usual size by itself.
#[test]
fn large_events_cost_no_others() {
    for_seeds(12, |rng| {
        let generated = Generated::new(rng, Demands::LargeEvents);
        let want: Vec<_> = generated.events.iter().map(|event| event.fact.ts).collect();
        for threads in THREADS {
            let mut events = Options::new().threads(threads).open([generated.path()]).unwrap().events();
            let got: Vec<_> = std::iter::from_fn(|| events.next().unwrap()?.ts()).collect();
            assert_same(&got, &want, format_args!("{generated}, on {threads} threads"));
        }
    });
}

#[test]
fn every_writer_keeps_the_generated_events() {
    use Target::*;
    for_seeds(200, |rng| {
        let generated = Generated::new(rng, Demands::Any);
        let is_ctf = matches!(generated.format, Format::Ctf(_));
        let target = match pick(rng, &[Ctf1, Ctf2, Ctf2Prop, Ctf16, XRay, Ovni, Heph, Parquet, Chrome, Perfetto]) {
            // A timeline pairs events into slices, and only those of the CTF traces all stay what they are.
            Chrome | Perfetto if !is_ctf => Parquet,
            target => target,
        };
        let (what, output) = (format!("{generated}, to {target:?}"), generated.output_path());
        let trace = any_options(rng).open([generated.path()]).unwrap();
        let outcome = trace.convert(&output, &ConvertOptions::new(target)).unwrap();
        assert_eq!(outcome.events, generated.events.len() as u64, "{what}");

        let mut want = generated.facts();
        let mut got = match target {
            Parquet => parquet_times(&output).into_iter().map(|ts| Fact::new(ts, "", "")).collect(),
            Chrome => return assert_eq!(chrome_instants(&output), want.len(), "{what}"),
            Perfetto => return assert_eq!(perfetto_events(&output), want.len(), "{what}"),
            _ => {
                let (facts, outcome) = observe::by_iterator(&any_options(rng).open([&output]).unwrap());
                assert!(!outcome.is_damaged(), "{what}: {:?}", outcome.notes);
                facts
            }
        };
        if (generated.format, target) == (Format::Heph, XRay) {
            want.extend(generated.facts().into_iter().map(|begin| Fact { ts: begin.ts + 70, ..begin }));
        }
        let keeps_fields = match generated.format {
            Format::Ctf(_) => matches!(target, Ctf1 | Ctf2 | Ctf2Prop | Ctf16),
            Format::XRayFdr | Format::XRayBasic => target == XRay,
            Format::Ovni => target == Ovni,
            Format::Heph => matches!(target, Ctf1 | Ctf2 | Ctf2Prop | Heph),
            Format::Perf | Format::Ftrace => matches!(target, Ctf1 | Ctf2 | Ctf2Prop),
        };
        let keeps_names = keeps_fields || !matches!(target, XRay | Ovni | Parquet);
        for facts in [&mut want, &mut got] {
            for fact in facts.iter_mut() {
                fact.fields.truncate(if keeps_fields { usize::MAX } else { 0 });
                fact.name.truncate(if keeps_names { usize::MAX } else { 0 });
            }
            // A writer may arrange its streams differently, which changes the order at ties and where clocks step back.
            facts.sort();
        }
        assert_same(&got, &want, what);
    });
}

fn iterate(trace: &Trace, want: &[Fact], what: &str) -> Outcome {
    let (got, outcome) = observe::by_iterator(trace);
    assert_same(&got, want, format_args!("the iterator, {what}"));
    outcome
}

fn print(trace: &Trace, want: &[Fact], what: &str) -> Outcome {
    let (got, outcome) = observe::by_json_lines(trace);
    assert_same(&got, want, format_args!("JSON Lines, {what}"));

    let want: Vec<_> = want.iter().map(|fact| fact.ts).collect();
    let time = |line: &str| line.split([']', ',']).next().unwrap().replace(['[', '.'], "").parse().unwrap();
    let got: Vec<_> = observe::print(trace, PrintFormat::Text).0.lines().map(time).collect();
    assert_same(&got, &want, format_args!("text, {what}"));
    let got: Vec<_> = observe::print(trace, PrintFormat::Csv).0.lines().skip(1).map(time).collect();
    assert_same(&got, &want, format_args!("CSV, {what}"));
    outcome
}

fn count(trace: &Trace, want: &[Fact], what: &str) -> Outcome {
    let mut names = BTreeMap::new();
    for fact in want {
        *names.entry(fact.name.clone()).or_insert(0) += 1;
    }
    let stats = trace.stats().unwrap();
    assert_eq!(stats.names, names, "stats, {what}");
    assert_eq!(stats.streams.values().sum::<u64>(), want.len() as u64, "stats, {what}");
    let times = || want.iter().map(|fact| fact.ts);
    assert_eq!(stats.time_range(), times().min().zip(times().max()), "stats, {what}");
    trace.check().unwrap()
}

fn tabulate(trace: &Trace, want: &[Fact], what: &str) -> Outcome {
    let (got, outcome) = observe::by_arrow(trace);
    assert_same(&got, want, format_args!("Arrow, {what}"));
    outcome
}

/// The times in the tables of all event names.
fn parquet_times(folder: &Path) -> Vec<i128> {
    let mut times = Vec::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if !path.ends_with("spans.parquet") && !path.ends_with("events.parquet") {
            let rows = SerializedFileReader::new(std::fs::File::open(path).unwrap()).unwrap().into_iter();
            times.extend(rows.map(|row| match row.unwrap().get_column_iter().next().unwrap().1 {
                Field::Decimal(wide) => i128::from_be_bytes(wide.data().try_into().unwrap()),
                &Field::Long(time) => time.into(),
                other => panic!("{other} is no time"),
            }));
        }
    }
    times
}

fn chrome_instants(file: &Path) -> usize {
    let document: serde_json::Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    document["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "i").count()
}

/// A Perfetto trace is a list of packets, and field 11 of a packet is a track event.
fn perfetto_events(file: &Path) -> usize {
    let bytes = std::fs::read(file).unwrap();
    let mut rest = &bytes[..];
    let mut count = 0;
    while rest.has_remaining() {
        decode_key(&mut rest).unwrap();
        let size = decode_varint(&mut rest).unwrap() as usize;
        let mut packet = rest.split_off(..size).unwrap();
        while packet.has_remaining() {
            let (field, wire_type) = decode_key(&mut packet).unwrap();
            skip_field(wire_type, field, &mut packet, DecodeContext::default()).unwrap();
            count += usize::from(field == 11);
        }
    }
    count
}
