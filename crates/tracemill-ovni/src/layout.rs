//! The folders and JSON files of a trace, in any version.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tracemill_core::text::decode;
use tracemill_core::{EnvValue, Error, Input, Note};

const NEWEST: u64 = 3;
const MAX_JSON_BYTES: usize = 64 << 20;
/// What a thread's metadata says of that thread alone.
const OWN_KEYS: [&str; 6] = ["tid", "pid", "loom", "part", "finished", "lib"];

pub struct Layout {
    pub version: u64,
    pub threads: Vec<ThreadFile>,
    pub notes: Vec<Note>,
    /// The threads that cannot be read.
    pub refusals: Vec<(PathBuf, Error)>,
    /// By loom and process: `app_id`, `rank`, `cpus`, and what the programming models add.
    processes: BTreeMap<(String, u64), Map<String, Value>>,
    growing: bool,
}

pub struct ThreadFile {
    pub path: PathBuf,
    pub loom: String,
    pub pid: u64,
    pub tid: u64,
}

/// The number in a name such as `thread.12` or `thread.12.obs`.
pub fn number(name: &Path, prefix: &str) -> Option<u64> {
    let rest = name.file_name()?.to_str()?.strip_prefix(prefix)?;
    rest.strip_suffix(".obs").unwrap_or(rest).parse().ok()
}

impl Layout {
    pub fn read(root: &Path, growing: bool) -> io::Result<Self> {
        let (threads, notes, refusals, processes) = Default::default();
        let mut layout = Self { version: 1, threads, notes, refusals, processes, growing };
        // The root may be a loom's or a process's folder, and then those above it still name them.
        layout.walk(root, &root.canonicalize()?, 0)?;
        layout.threads.sort_by(|a, b| (&a.loom, a.pid, a.tid).cmp(&(&b.loom, b.pid, b.tid)));
        Ok(layout)
    }

    /// Each process's metadata, under keys such as `loom.node1/proc.7/rank`. Lists and objects are JSON text.
    pub fn environment(&self) -> Vec<(String, EnvValue)> {
        let entries =
            self.processes.iter().flat_map(|(process, about)| about.iter().map(move |entry| (process, entry)));
        let value = |value: &Value| {
            value.as_i64().map_or_else(|| EnvValue::Text(value.to_string()), |number| EnvValue::Int(number.into()))
        };
        entries.map(|((loom, pid), (key, entry))| (format!("loom.{loom}/proc.{pid}/{key}"), value(entry))).collect()
    }

    fn walk(&mut self, folder: &Path, full: &Path, depth: usize) -> io::Result<()> {
        let mut names =
            folder.read_dir()?.map(|entry| Ok(PathBuf::from(entry?.file_name()))).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        let process = names
            .iter()
            .any(|name| name == Path::new("metadata.json"))
            .then(|| self.json(&folder.join("metadata.json")))
            .flatten();
        for name in names {
            let (path, full) = (folder.join(&name), full.join(&name));
            if path.is_dir() && depth < 3 && tracemill_core::Format::owns_folder(&crate::Ovni, &name) {
                self.walk(&path, &full, depth + 1)
                    .unwrap_or_else(|error| self.notes.push(Note::unreadable(&path, 0, 0, &error)));
            } else if path.is_file() && (name == Path::new("stream.obs") || number(&name, "thread.").is_some()) {
                self.thread(path, &full, process.as_ref());
            } else if name == Path::new("stream.json") && !path.with_extension("obs").exists() && !self.growing {
                self.notes.push(
                    Note::damage(&path, 0, 0, "the thread's `stream.obs` is missing").advise("Copy the trace again."),
                );
            }
        }
        Ok(())
    }

    fn thread(&mut self, path: PathBuf, full: &Path, process: Option<&Value>) {
        let beside = path.with_extension("json");
        let own = path.extension().is_some_and(|extension| extension == "obs").then(|| self.json(&beside)).flatten();
        let given = own.iter().chain(process).find_map(|about| about.get("version")).cloned().unwrap_or(1.into());
        let Some(version) = (1..=NEWEST).find(|&version| given.as_f64() == Some(version as f64)) else {
            let file = if own.is_some() { beside } else { path.with_file_name("metadata.json") };
            let cause =
                format!("metadata version {:.40} is unknown; versions 1 to {NEWEST} are read", given.to_string());
            return self.refusals.push((path, Error::file(&file, cause)));
        };
        self.version = self.version.max(version);
        let ovni = own.as_ref().map_or(&Value::Null, |own| &own["ovni"]);
        let id = |key: &str, prefix: &str| {
            ovni[key].as_u64().or_else(|| full.ancestors().find_map(|part| number(part, prefix))).unwrap_or(0)
        };
        let loom = ovni["loom"]
            .as_str()
            .or_else(|| full.ancestors().find_map(|part| part.file_name()?.to_str()?.strip_prefix("loom.")));
        let thread = ThreadFile {
            loom: loom.unwrap_or_default().into(),
            pid: id("pid", "proc."),
            tid: id("tid", "thread."),
            path,
        };
        if own.is_some() && ovni["finished"] != 1 && !self.growing {
            let note = Note::damage(
                &thread.path,
                thread.path.metadata().map_or(0, |about| about.len()),
                0,
                "the thread never finished",
            );
            self.notes.push(note.advise("It died or was killed, so its last events were not written."));
        }
        let about = self.processes.entry((thread.loom.clone(), thread.pid)).or_default();
        let objects = process.into_iter().chain([ovni]).chain(&own).filter_map(Value::as_object);
        for (key, value) in objects
            .flatten()
            .filter(|(key, _)| !OWN_KEYS.contains(&key.as_str()) && *key != "version" && *key != "ovni")
        {
            match (about.entry(if key == "loom_cpus" { "cpus" } else { key }).or_insert(Value::Null), value) {
                (Value::Array(known), Value::Array(more)) => {
                    known.extend(more.iter().filter(|item| !known.contains(item)).cloned().collect::<Vec<_>>())
                }
                (Value::Object(known), Value::Object(more)) => known.extend(more.clone()),
                (known, _) => *known = value.clone(),
            }
        }
        self.threads.push(thread);
    }

    /// A JSON file's content. The events do not depend on it, so a broken one is damage and no refusal.
    fn json(&mut self, path: &Path) -> Option<Value> {
        let advice = "The events are read all the same, with the ids that the folders' names give.";
        let text = Input::open(path).and_then(|input| input.bytes(0, MAX_JSON_BYTES)).map(|bytes| decode(&bytes).0);
        let cause = match text.as_deref().map(serde_json::from_str::<Value>) {
            Ok(Ok(value)) if value.is_object() => return Some(value),
            Ok(Ok(_)) => "the metadata is not a JSON object".into(),
            Ok(Err(error)) => format!("the metadata is not valid JSON: {error}"),
            Err(error) => format!("the metadata cannot be read: {error}"),
        };
        self.notes.extend((!self.growing).then(|| Note::damage(path, 0, 0, cause).advise(advice)));
        None
    }
}
