//! The looms, CPUs, processes and threads that the metadata declares, in the order of Paraver's rows.
//!
//! It comes from the environment, whose keys are such as `loom.a/proc.1/rank`, and from the streams' names.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;
use tracemill_core::{Note, SourceId, StreamId};

use super::channels::MAX_COUNTERS;
use super::marks::{Marks, numbered};
use super::models::MODELS;
use crate::engine::trace::Opened;

const FORMAT: &str = "ovni";

#[derive(Default)]
pub struct Topology {
    /// The last is for the threads of no known loom.
    pub looms: Vec<Loom>,
    pub cpus: Vec<Cpu>,
    pub marks: Marks,
    /// The names of the hardware counters.
    pub counters: Vec<String>,
    /// By model, whether a process requires it.
    pub required: [bool; MODELS.len()],
    requires_any: bool,
    /// Whether a nOS-V process says that it recorded too little for a breakdown.
    pub lacks_breakdown: bool,
    /// What is wrong with the metadata.
    pub breaches: Vec<Note>,
}

#[derive(Default)]
pub struct Loom {
    source: Option<SourceId>,
    name: String,
    path: PathBuf,
    /// Whether its metadata is of a version that names the models.
    must_require: bool,
    pub processes: Vec<Process>,
    /// Its part of all CPUs, of which the last is virtual.
    cpus: Range<usize>,
    /// By the index that events give, the place among all CPUs.
    indexes: BTreeMap<i64, usize>,
}

#[derive(Default)]
pub struct Process {
    pub pid: u64,
    pub application: Option<i64>,
    pub rank: Option<i64>,
    /// Each one's id and stream. A copy in another format has none.
    pub threads: Vec<(u64, StreamId)>,
    about: BTreeMap<String, Value>,
}

#[derive(Clone, Copy)]
pub struct Cpu {
    pub loom: usize,
    /// The system's. `None` for the virtual CPU, which has all threads that are pinned to no other.
    pub number: Option<i64>,
}

impl Topology {
    pub fn new(opened: &Opened) -> Self {
        let mut topology = Self::default();
        let mut looms = declared_looms(opened);
        // Ranks give the order if they can.
        let least_rank = |loom: &Loom| loom.processes.iter().filter_map(|process| process.rank).min();
        if looms.iter().all(|loom| least_rank(loom).is_some()) {
            looms.sort_by_cached_key(least_rank);
        }
        for loom in looms {
            topology.add_processes(&loom);
            topology.add_loom(loom);
        }
        for source in opened.sources.iter().filter(|_| !topology.looms.is_empty()) {
            topology.marks.add(&source.info);
            for mark in std::mem::take(&mut topology.marks.conflicts) {
                let reason = format!("the marks of type {mark} are declared wrongly, or in different ways");
                topology.breaches.push(Note::quirk(&source.info.path, reason));
            }
        }
        topology.add_loom(Loom::default());
        topology
    }

    /// Whether a source is in ovni's own format, where each stream is a thread.
    pub fn is_native(opened: &Opened, source: SourceId) -> bool {
        opened.source(source).info.format == FORMAT
    }

    /// Whether a model's events may occur. Before libovni 1.5, the metadata required none.
    #[inline]
    pub fn allows(&self, model: usize) -> bool {
        self.required[model] || model == 0 || !self.requires_any
    }

    pub fn is_empty(&self) -> bool {
        self.looms.len() == 1
    }

    /// All but that of the threads of no known loom.
    pub fn declared_cpus(&self) -> &[Cpu] {
        &self.cpus[..self.cpus.len() - 1]
    }

    pub fn loom_of(&self, source: SourceId, host: &str) -> usize {
        let named = |name: &str| self.looms.iter().position(|loom| loom.source == Some(source) && loom.name == name);
        let as_in_ctf = || host.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        named(host).or_else(|| named(&as_in_ctf())).unwrap_or(self.looms.len() - 1)
    }

    fn add_loom(&mut self, mut loom: Loom) {
        let first = self.cpus.len();
        let mut indexes = BTreeMap::new();
        let declared = loom.processes.iter().filter_map(|process| process.about.get("cpus")?.as_array()).flatten();
        let mut is_sound = true;
        for cpu in declared {
            match whole(&cpu["index"]).zip(whole(&cpu["phyid"])).filter(|&(index, number)| index >= 0 && number >= 0) {
                Some((index, number)) => is_sound &= *indexes.entry(number).or_insert(index) == index,
                None => is_sound = false,
            }
        }
        for (&number, &index) in &indexes {
            is_sound &= *loom.indexes.entry(index).or_insert(self.cpus.len()) == self.cpus.len();
            is_sound &= (index as usize) < indexes.len();
            self.cpus.push(Cpu { loom: self.looms.len(), number: Some(number) });
        }
        self.cpus.push(Cpu { loom: self.looms.len(), number: None });
        loom.cpus = first..self.cpus.len();
        if !is_sound {
            self.complain(&loom, "must give its CPUs the indexes from 0 on, one each");
        } else if indexes.is_empty() && loom.source.is_some() {
            self.complain(&loom, "declares no CPU");
        }
        self.looms.push(loom);
    }

    fn add_processes(&mut self, loom: &Loom) {
        for Process { pid, application, rank, threads, about } in &loom.processes {
            let ranks = 0..about.get("nranks").and_then(whole).unwrap_or(0);
            if about.contains_key("rank") && rank.is_none_or(|rank| !ranks.contains(&rank)) {
                self.complain(
                    loom,
                    &format!("has a `rank` for the process {pid} that is not from 0 to under `nranks`"),
                );
            }
            if let Some(twins) = threads.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                self.complain(loom, &format!("has two threads with the id {} in the process {pid}", twins[0].0));
            }
            if application.is_none_or(|id| id <= 0) {
                self.complain(loom, &format!("has no `app_id` from 1 on for the process {pid}"));
            }
            let required = about.get("require").and_then(Value::as_object);
            if required.is_none() && loom.must_require {
                self.complain(loom, &format!("does not say which models the process {pid} requires"));
            }
            for (name, version) in required.into_iter().flatten() {
                self.require(loom, name, version.as_str().unwrap_or_default());
            }
            let Some(nosv) = about.get("nosv") else { continue };
            self.lacks_breakdown |= nosv["can_breakdown"] == false;
            let counters: BTreeMap<_, _> = numbered(&nosv["hwc"]).collect();
            let names = counters.values().map(|counter| counter["name"].as_str().unwrap_or("counter").to_owned());
            let names: Vec<_> = names.take(MAX_COUNTERS).collect();
            if self.counters.is_empty() {
                self.counters = names;
            } else if !names.is_empty() && names != self.counters {
                self.complain(loom, &format!("has other hardware counters in the process {pid} than the first has"));
            }
        }
        let ranked = loom.processes.iter().filter(|process| process.rank.is_some()).count();
        if ranked > 0 && ranked < loom.processes.len() {
            self.complain(loom, "has processes with an MPI rank and others without");
        }
    }

    fn require(&mut self, loom: &Loom, name: &str, version: &str) {
        let Some(place) = MODELS.iter().position(|model| model.name == name) else { return };
        self.required[place] = true;
        self.requires_any = true;
        let [major, minor] = MODELS[place].version;
        let parts: Vec<_> = version.splitn(3, '.').map(|part| part.parse::<u64>().ok()).collect();
        if !matches!(parts[..], [Some(own_major), Some(own_minor), _] if own_major == major && own_minor <= minor) {
            let known = format!("the versions from {major}.0 to {major}.{minor} are known");
            self.complain(loom, &format!("requires the model {name} at version `{version:.40}`, and {known}"));
        }
    }

    /// Of a rule that many break, the first tells enough.
    fn complain(&mut self, loom: &Loom, what: &str) {
        const MAX_BREACHES: usize = 5;
        let note = Note::quirk(&loom.path, format_args!("the loom `{:.100}` {what}", loom.name));
        if self.breaches.len() < MAX_BREACHES && !self.breaches.contains(&note) {
            self.breaches.push(note);
        }
    }
}

impl Loom {
    /// The place among all CPUs of the one that an event names.
    pub fn cpu(&self, index: i64) -> Option<usize> {
        if index == -1 { Some(self.virtual_cpu()) } else { self.indexes.get(&index).copied() }
    }

    pub fn virtual_cpu(&self) -> usize {
        self.cpus.end - 1
    }
}

/// By source and name.
fn declared_looms(opened: &Opened) -> Vec<Loom> {
    let mut all = BTreeMap::<(u32, &str), BTreeMap<u64, Process>>::new();
    for (source, id) in opened.sources.iter().zip(0..) {
        for (key, value) in &source.info.env {
            let Some((loom, pid, key)) = split(key) else { continue };
            let value = serde_json::from_str(&value.to_string()).unwrap_or_default();
            all.entry((id, loom)).or_default().entry(pid).or_default().about.insert(key.into(), value);
        }
    }
    for stream in opened.streams.iter().filter(|stream| Topology::is_native(opened, stream.source)) {
        let Some((loom, pid, thread)) = split(&stream.info().name) else { continue };
        let tid = thread.trim_start_matches("thread.").parse().unwrap_or(0);
        all.entry((stream.source.0, loom)).or_default().entry(pid).or_default().threads.push((tid, stream.id));
    }

    let process = |(pid, mut process): (u64, Process)| {
        process.pid = pid;
        process.application = process.about.get("app_id").and_then(whole);
        process.rank = process.about.get("rank").and_then(whole).filter(|&rank| rank >= 0);
        process.threads.sort_by_key(|&(tid, _)| tid);
        process
    };
    let loom = |((source, name), processes): ((u32, &str), BTreeMap<_, _>)| {
        let mut processes: Vec<_> = processes.into_iter().map(process).collect();
        processes.sort_by_key(|process| process.rank);
        let source = SourceId(source);
        let info = &opened.source(source).info;
        let must_require = info.format == FORMAT && info.version != "1";
        Loom {
            source: Some(source),
            name: name.into(),
            path: info.path.clone(),
            must_require,
            processes,
            ..Loom::default()
        }
    };
    all.into_iter().map(loom).collect()
}

/// The loom, the process and the rest of `loom.LOOM/proc.PID/REST`, or of that with underscores.
fn split(key: &str) -> Option<(&str, u64, &str)> {
    [("loom.", "/proc.", '/'), ("loom_", "_proc_", '_')].into_iter().find_map(|(first, middle, last)| {
        let (loom, rest) = key.strip_prefix(first)?.rsplit_once(middle)?;
        let (pid, rest) = rest.split_once(last)?;
        Some((loom, pid.parse().ok()?, rest))
    })
}

/// ovni's tools read all numbers as floats.
fn whole(value: &Value) -> Option<i64> {
    value.as_f64().filter(|real| real.fract() == 0.0).map(|real| real as i64)
}
