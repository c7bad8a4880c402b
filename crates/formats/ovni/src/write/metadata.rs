//! The JSON files of a written trace: what the source said, and what ovniemu demands beyond that.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::{Map, Value, json};
use tracemill_core::Material;

use super::thread::{MAX_CPU, Thread};

/// What version 3 keeps under `ovni`; anything else belongs to a programming model.
const OVNI_KEYS: [&str; 5] = ["app_id", "rank", "nranks", "require", "mark"];
/// The first letter of each model's codes, its name, and a version that ovniemu 1.11 and later accept.
const MODELS: [(u8, &str, &str); 8] = [
    (b'O', "ovni", "1.1.0"),
    (b'6', "nanos6", "1.0.0"),
    (b'D', "nodes", "1.0.0"),
    (b'K', "kernel", "1.0.0"),
    (b'M', "mpi", "1.0.0"),
    (b'P', "openmp", "1.1.0"),
    (b'T', "tampi", "1.0.0"),
    (b'V', "nosv", "2.0.0"),
];

/// What the sources say of their looms and processes.
#[derive(Default)]
pub struct Metadata {
    /// By the process's folder, such as `loom.node1/proc.7`.
    processes: HashMap<String, Map<String, Value>>,
    /// By the loom's folder: the operating system's number for each index of a CPU.
    cpus: HashMap<String, BTreeMap<u64, u64>>,
}

impl Metadata {
    pub fn new(material: &Material<'_>) -> Self {
        let mut metadata = Self::default();
        for (name, value) in material.sources.iter().flat_map(|(source, _)| &source.info.env) {
            let [loom, process, key] = name.splitn(3, '/').collect::<Vec<_>>()[..] else { continue };
            let value: Value = serde_json::from_str(&value.to_string()).unwrap_or_default();
            if key == "cpus" {
                let cpus = value.as_array().into_iter().flatten();
                let cpus = cpus.filter_map(|cpu| cpu["index"].as_u64().zip(cpu["phyid"].as_u64()));
                metadata.cpus.entry(loom.into()).or_default().extend(cpus);
            } else {
                metadata.processes.entry(format!("{loom}/{process}")).or_default().insert(key.into(), value);
            }
        }
        metadata
    }

    /// The CPUs of the loom that has these threads. Their indices must count from 0 without a hole.
    pub fn cpus(&self, loom: &str, threads: &[&Thread]) -> Value {
        let none = BTreeMap::new();
        let declared = self.cpus.get(&format!("loom.{loom}")).unwrap_or(&none);
        let used = threads.iter().map(|thread| thread.usage.highest_cpu);
        let highest = used.chain(declared.keys().copied().filter(|&index| index < MAX_CPU)).max().unwrap_or(0);
        let mut unused = declared.values().max().map_or(0, |phyid| phyid.saturating_add(1));
        let mut cpus = Vec::new();
        for index in 0..=highest {
            let phyid = declared.get(&index).copied().unwrap_or(unused);
            if phyid == unused {
                unused = unused.saturating_add(1);
            }
            cpus.push(json!({"index": index, "phyid": phyid}));
        }
        cpus.into()
    }

    /// Version 1's `metadata.json` for a thread's process. One process of each loom is given the `cpus`.
    pub fn of_process(&self, thread: &Thread, cpus: Option<Value>) -> Value {
        let mut about = json!({"version": 1, "app_id": 1});
        for (key, value) in self.known(thread) {
            about[key] = value.clone();
        }
        if let Some(cpus) = cpus {
            about["cpus"] = cpus;
        }
        about
    }

    /// Version 3's `stream.json`. One thread of each loom is given the `cpus`.
    pub fn of_thread(&self, thread: &Thread, cpus: Option<Value>) -> Value {
        let mut about = json!({
            "version": 3,
            "ovni": {
                "part": "thread",
                "tid": thread.tid,
                "pid": thread.pid,
                "loom": thread.loom,
                "finished": 1,
                "lib": {"version": "1.11.0", "commit": "tracemill"},
                "app_id": 1,
            },
        });
        for (key, value) in self.known(thread) {
            let holder = if OVNI_KEYS.contains(&key.as_str()) { &mut about["ovni"] } else { &mut about };
            holder[key] = value.clone();
        }
        let mut require = about["ovni"]["require"].as_object().cloned().unwrap_or_default();
        for (letter, name, version) in MODELS {
            if letter == b'O' || thread.usage.models.contains(&letter) {
                require.entry(name).or_insert(version.into());
            }
        }
        about["ovni"]["require"] = require.into();
        if let Some(cpus) = cpus {
            about["ovni"]["loom_cpus"] = cpus;
        }
        about
    }

    fn known(&self, thread: &Thread) -> impl Iterator<Item = (&String, &Value)> {
        let about = self.processes.get(&format!("loom.{}/proc.{}", thread.loom, thread.pid));
        about.into_iter().flatten().filter(|(key, _)| !matches!(key.as_str(), "version" | "ovni"))
    }
}
