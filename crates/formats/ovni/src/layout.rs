//! The folders and JSON files of a trace, in any version.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde_json::{Map, Value};
use tracemill_core::text::counted;
use tracemill_core::{EnvValue, Error, Input, Note};

pub const STREAM_FILE: &str = "stream.obs";
pub const STREAM_METADATA: &str = "stream.json";
pub const PROCESS_METADATA: &str = "metadata.json";

const NEWEST: u64 = 3;
const MAX_JSON_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 64;
/// What a thread's metadata says of that thread alone, and the keys that only hold others.
const OWN_KEYS: [&str; 8] = ["tid", "pid", "loom", "part", "finished", "lib", "version", "ovni"];
/// What all threads of a process must say the same of.
const AGREED_KEYS: [&str; 4] = ["app_id", "rank", "nranks", "mark"];

#[derive(Default)]
pub struct Layout {
    pub version: u64,
    pub threads: Vec<ThreadFile>,
    pub notes: Vec<Note>,
    /// The threads that cannot be read.
    pub refusals: Vec<(PathBuf, Error)>,
    /// By loom and process: `app_id`, `rank`, `cpus`, and what the programming models add.
    processes: BTreeMap<(String, u64), Map<String, Value>>,
    /// The device and inode of each folder that was entered, so that links give no thread twice.
    entered: HashSet<(u64, u64)>,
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

/// Whether this is what libovni names the folder of a loom, a process or a thread.
pub fn is_part_name(name: &Path) -> bool {
    name.to_string_lossy().starts_with("loom.") || number(name, "proc.").is_some() || number(name, "thread.").is_some()
}

/// Whether a file of this name holds a thread's events.
pub fn is_thread_name(name: &Path) -> bool {
    name == Path::new(STREAM_FILE) || number(name, "thread.").is_some()
}

/// Whether the JSON file at `path` is ovni's, and not another program's of the same name.
pub fn is_stream_metadata(path: &Path) -> bool {
    read_json(path).is_ok_and(|about| about["ovni"].is_object())
}

impl Layout {
    /// Finds the threads in all the folders of one trace.
    pub fn read(folders: &[&Path], growing: bool) -> io::Result<Self> {
        let mut layout = Self { version: 1, growing, ..Self::default() };
        for folder in folders {
            // It may be a loom's or a process's folder, and then those above it still name them.
            let walked = folder.canonicalize().and_then(|full| layout.walk(folder, &full, 0));
            match walked {
                Err(error) if folders.len() > 1 => layout.notes.push(Note::unreadable(folder, 0, 0, &error)),
                walked => walked?,
            }
        }
        layout.share_looms();
        layout.threads.sort_by(|a, b| (&a.loom, a.pid, a.tid).cmp(&(&b.loom, b.pid, b.tid)));
        Ok(layout)
    }

    /// Each process's metadata, under keys such as `loom.node1/proc.7/rank`. Lists and objects are JSON text.
    pub fn environment(&self) -> Vec<(String, EnvValue)> {
        let mut environment = Vec::new();
        for ((loom, pid), about) in &self.processes {
            for (key, value) in about {
                let value = match value.as_i64() {
                    Some(number) => EnvValue::Int(number.into()),
                    None => EnvValue::Text(value.to_string()),
                };
                environment.push((format!("loom.{loom}/proc.{pid}/{key}"), value));
            }
        }
        environment
    }

    /// A warning if the MPI ranks that the processes count are not all there.
    pub fn missing_ranks(&self, root: &Path) -> Option<Note> {
        let numbers = |key| self.processes.values().filter_map(move |about| whole_number(about.get(key)?));
        let count = numbers("nranks").max()?;
        let present: BTreeSet<_> = numbers("rank").filter(|&rank| rank < count).collect();
        let first = (0..count).find(|rank| !present.contains(rank))?;
        let reason = format!(
            "the metadata counts {}, but only {} are here; rank {first} is missing",
            counted(count, "rank"),
            present.len()
        );
        Some(Note::warning(root, reason).advise("Copy the `loom.*` folders of all nodes into one folder."))
    }

    /// `full` is the canonical path of `folder`.
    fn walk(&mut self, folder: &Path, full: &Path, depth: usize) -> io::Result<()> {
        let about = folder.metadata()?;
        if depth > MAX_DEPTH || !self.entered.insert((about.dev(), about.ino())) {
            return Ok(());
        }
        let entries = folder.read_dir()?.map(|entry| Ok(PathBuf::from(entry?.file_name())));
        let mut names = entries.collect::<io::Result<BTreeSet<_>>>()?;
        names.retain(|name| !name.as_os_str().as_encoded_bytes().starts_with(b"."));
        let has_threads = names.iter().any(|name| is_thread_name(name));
        let process = match has_threads && names.contains(Path::new(PROCESS_METADATA)) {
            true => self.json(&folder.join(PROCESS_METADATA)),
            false => None,
        };
        let findings = self.findings();
        for name in &names {
            let path = folder.join(name);
            let is_ours = is_part_name(name) || is_thread_name(name);
            let visited = match path.metadata() {
                // Folders of other names beside the looms are searched for traces of any format.
                Ok(about) if about.is_dir() && (is_part_name(name) || depth > 0) => {
                    self.walk(&path, &full.join(name), depth + 1)
                }
                Ok(about) if about.is_file() && is_thread_name(name) => {
                    self.thread(path.clone(), &full.join(name), about.len(), process.as_ref());
                    Ok(())
                }
                Ok(_) if is_thread_name(name) => Err(io::Error::other("this is not a regular file")),
                Err(error) if is_ours => Err(error),
                _ => Ok(()),
            };
            if let Err(error) = visited {
                self.notes.push(Note::unreadable(&path, 0, 0, &error));
            }
            let events = name.with_extension("obs");
            if name.extension() == Some("json".as_ref()) && is_thread_name(&events) && !names.contains(&events) {
                self.missing(&path, format_args!("the thread's `{}` is missing", events.display()));
            }
        }
        if self.findings() == findings {
            if number(full, "thread.").is_some() {
                self.missing(folder, format_args!("the thread's `{STREAM_FILE}` is missing"));
            } else if number(full, "proc.").is_some() && !self.growing {
                self.notes.push(Note::warning(folder, "the process has no threads; their files may be missing"));
            }
        }
        Ok(())
    }

    /// A count that rises whenever a thread is found or something is said.
    fn findings(&self) -> usize {
        self.threads.len() + self.refusals.len() + self.notes.len()
    }

    fn missing(&mut self, path: &Path, reason: impl std::fmt::Display) {
        if !self.growing {
            self.notes.push(Note::damage(path, 0, 0, reason).advise("Copy the trace again."));
        }
    }

    /// Adds the thread whose events are in a file of `size` bytes.
    fn thread(&mut self, path: PathBuf, full: &Path, size: u64, process: Option<&Value>) {
        let has_header = path.extension() == Some("obs".as_ref());
        let beside = path.with_extension("json");
        // libovni 1.1 to 1.4 write version 1, in which only processes have metadata.
        let is_version_1 = process.is_some_and(|about| about["version"].as_f64().is_none_or(|version| version == 1.0));
        let own = if has_header && (!is_version_1 || beside.exists()) { self.json(&beside) } else { None };
        let process_file = path.with_file_name(PROCESS_METADATA);
        if !has_header && !self.growing && !process_file.exists() {
            let note = Note::warning(&process_file, "the process's metadata is missing");
            if self.notes.last() != Some(&note) {
                self.notes.push(note);
            }
        }

        let given = own.iter().chain(process).find_map(|about| about.get("version")).cloned().unwrap_or(1.into());
        let Some(version) = (1..=NEWEST).find(|&version| given.as_f64() == Some(version as f64)) else {
            let file = if own.is_some() { beside } else { process_file };
            let cause =
                format!("metadata version {:.40} is unknown; versions 1 to {NEWEST} are read", given.to_string());
            self.refusals.push((path, Error::file(&file, cause)));
            return;
        };
        self.version = self.version.max(version);

        let ovni = own.as_ref().map_or(&Value::Null, |own| &own["ovni"]);
        if own.is_some() && whole_number(&ovni["finished"]) != Some(1) && !self.growing {
            let note = Note::damage(&path, size, 0, "the thread never finished");
            self.notes.push(note.advise("It died or was killed, so its last events were not written."));
        } else if has_header && size == 0 {
            self.missing(&path, "the file is empty, and lacks even its header");
        }

        let mut id = |key: &str, prefix: &str| {
            let id = whole_number(&ovni[key]).or_else(|| full.ancestors().find_map(|part| number(part, prefix)));
            if id.is_none() && own.is_some() {
                self.notes.push(Note::quirk(&beside, format_args!("`ovni.{key}` is not a number, and is taken as 0")));
            }
            id.unwrap_or(0)
        };
        let loom = ovni["loom"]
            .as_str()
            .or_else(|| full.ancestors().find_map(|part| part.file_name()?.to_str()?.strip_prefix("loom.")));
        let loom = loom.unwrap_or_default().to_owned();
        let thread = ThreadFile { loom, pid: id("pid", "proc."), tid: id("tid", "thread."), path };
        let about = self.processes.entry((thread.loom.clone(), thread.pid)).or_default();
        for object in process.into_iter().chain([ovni]).chain(&own).filter_map(Value::as_object) {
            if let Some(key) = merge(about, object).filter(|_| !self.growing) {
                self.notes
                    .push(Note::quirk(&beside, format_args!("another thread of the process has another `{key}`")));
            }
        }
        self.threads.push(thread);
    }

    /// Only one thread of a process has to name its loom. Gives it to the others.
    fn share_looms(&mut self) {
        let mut looms: HashMap<u64, Vec<String>> = HashMap::default();
        for (loom, pid) in self.processes.keys().filter(|(loom, _)| !loom.is_empty()) {
            looms.entry(*pid).or_default().push(loom.clone());
        }
        for thread in self.threads.iter_mut().filter(|thread| thread.loom.is_empty()) {
            let Some([loom]) = looms.get(&thread.pid).map(Vec::as_slice) else { continue };
            thread.loom.clone_from(loom);
            if let Some(about) = self.processes.remove(&(String::new(), thread.pid)) {
                merge(self.processes.entry((loom.clone(), thread.pid)).or_default(), &about);
            }
        }
    }

    /// A JSON file's content. The events do not depend on it, so a broken one is damage and no refusal.
    fn json(&mut self, path: &Path) -> Option<Value> {
        let about = read_json(path);
        if let Err(cause) = &about
            && !self.growing
        {
            let advice = "The events are read all the same, with the ids that the folders' names give.";
            self.notes.push(Note::damage(path, 0, 0, cause).advise(advice));
        }
        about.ok()
    }
}

/// ovni's tools read all numbers as floats, so `1.0` is as good as `1`.
fn whole_number(value: &Value) -> Option<u64> {
    let real = || value.as_f64().filter(|real| real.fract() == 0.0 && *real >= 0.0).map(|real| real as u64);
    value.as_u64().or_else(real)
}

/// A JSON object, or why the file holds none.
fn read_json(path: &Path) -> Result<Value, String> {
    let bytes = Input::open(path)
        .and_then(|input| input.bytes(0, MAX_JSON_BYTES))
        .map_err(|error| format!("the metadata cannot be read: {error}"))?;
    match serde_json::from_str::<Value>(&encoding_rs::UTF_8.decode(&bytes).0) {
        Ok(value) if value.is_object() => Ok(value),
        Ok(_) => Err("the metadata is not a JSON object".into()),
        Err(error) => Err(format!("the metadata is not valid JSON: {error}")),
    }
}

/// Adds what one file says of a process to what is known of it. Gives a key on which they must agree and do not.
fn merge(known: &mut Map<String, Value>, more: &Map<String, Value>) -> Option<&'static str> {
    let mut conflict = None;
    for (key, value) in more.iter().filter(|(key, _)| !OWN_KEYS.contains(&key.as_str())) {
        let key = if key == "loom_cpus" { "cpus" } else { key };
        match (known.entry(key).or_insert(Value::Null), value) {
            (Value::Array(items), Value::Array(more)) => {
                let present: HashSet<_> = items.iter().collect();
                let new: Vec<_> = more.iter().filter(|item| !present.contains(item)).cloned().collect();
                items.extend(new);
            }
            (place, _) => {
                if !merge_value(place, value) {
                    conflict = conflict.or(AGREED_KEYS.into_iter().find(|&own| own == key));
                }
            }
        }
    }
    conflict
}

/// Threads may each declare some members of an object, such as the labels of a mark. Returns whether they agree.
fn merge_value(known: &mut Value, more: &Value) -> bool {
    match (known, more) {
        (Value::Object(members), Value::Object(more)) => {
            let mut agrees = true;
            for (key, value) in more {
                agrees &= merge_value(members.entry(key).or_insert(Value::Null), value);
            }
            agrees
        }
        (place, _) => {
            let earlier = std::mem::replace(place, more.clone());
            earlier.is_null() || earlier == *more || earlier.as_f64().is_some_and(|own| more.as_f64() == Some(own))
        }
    }
}
