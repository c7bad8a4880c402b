//! Writes events of any format as an ovni trace of version 1 or 3.
//!
//! An event of another format gets a code of its own, and its name and fields become its payload, as text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Value, json};
use tracemill_core::{
    Appender, ByteOrder, EnvValue, Event, EventClass, Kind, Locator, Material, Nanos, Note, Omissions, PerClass,
    Result, Scope, Sink, StreamInfo, ThreadIds, Type, summary,
};

use crate::frames::{JUMBO, MAGIC};
use crate::{known, offsets};

/// All threads' buffers are written out once they come to this many bytes.
const BUFFERED_BYTES: usize = 8 << 20;
/// What version 3 keeps under `ovni`; anything else belongs to a programming model.
const OVNI_KEYS: [&str; 5] = ["app_id", "rank", "nranks", "require", "mark"];

pub struct Writer {
    folder: PathBuf,
    version: u32,
    order: ByteOrder,
    env: Vec<(String, EnvValue)>,
    /// Each class's code, and its payload if it is an ovni event already.
    shapes: PerClass<([u8; 3], Option<Locator>)>,
    codes: HashMap<(String, Kind), [u8; 3]>,
    ids: ThreadIds,
    /// Each thread's place in `threads`, by its stream, process and own id.
    places: HashMap<(usize, u64, Option<u64>), usize>,
    threads: Vec<Thread>,
    offsets: BTreeMap<String, Nanos>,
    buffered: usize,
    omissions: Omissions,
}

struct Thread {
    loom: String,
    pid: u64,
    tid: u64,
    offset: Nanos,
    file: Appender,
    bytes: Vec<u8>,
}

impl Writer {
    pub fn new(folder: &Path, version: u32, order: ByteOrder, material: &Material<'_>) -> Self {
        let (shapes, codes, ids, places, threads, offsets) = Default::default();
        let mut omissions = Omissions::default();
        omissions.add_environments(material, "ovni");
        let env = material.sources.iter().flat_map(|(source, _)| source.info.env.iter().cloned()).collect();
        Self {
            folder: folder.into(),
            version,
            order,
            env,
            shapes,
            codes,
            ids,
            places,
            threads,
            offsets,
            buffered: 0,
            omissions,
        }
    }

    fn shape(class: &EventClass, codes: &mut HashMap<(String, Kind), [u8; 3]>) -> ([u8; 3], Option<Locator>) {
        let own = class
            .name
            .chars()
            .map(|c| u8::try_from(c).ok())
            .collect::<Option<Vec<_>>>()
            .and_then(|code| code.try_into().ok());
        let payload = class.layout.locate(Scope::Payload, &["payload"]).filter(|payload| payload.ty == Type::Blob);
        if let (Some(code), Some(_)) = (own, &payload) {
            return (code, payload);
        }
        // No programming model starts with a small letter.
        let next = codes.len();
        let code = [b'a' + (next / 94 / 94 % 26) as u8, b'!' + (next / 94 % 94) as u8, b'!' + (next % 94) as u8];
        (*codes.entry((class.name.clone(), class.kind)).or_insert(code), None)
    }

    fn add_thread(&mut self, event: Event<'_>) -> usize {
        let name = event.host().unwrap_or("host");
        let loom: String =
            name.chars().take(200).map(|c| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' }).collect();
        let loom = if loom.is_empty() || loom.starts_with('.') { format!("host{loom}") } else { loom };
        self.omissions.add("host names that cannot be folder names", (loom != name).into());
        let is_native = event.class().trace.format == "ovni";
        let offset = *self.offsets.entry(loom.split('.').next().unwrap_or_default().into()).or_insert(if is_native {
            event.batch().base
        } else {
            0
        });
        let pid = event.pid().unwrap_or(1) & 0xFFFF_FFFF;
        let process = std::hash::BuildHasher::hash_one(&foldhash::fast::FixedState::default(), (&loom, pid));
        let tid = self.ids.get(event, process, 0x7FFF_FFFF, &mut self.omissions);
        let path = self.folder.join(format!("loom.{loom}/proc.{pid}/thread.{tid}"));
        self.threads
            .iter()
            .position(|thread| (&thread.loom, thread.pid, thread.tid) == (&loom, pid, tid))
            .unwrap_or_else(|| {
                let mut bytes = Vec::new();
                if self.version > 1 {
                    bytes.extend(MAGIC);
                    self.order.write::<4>(&mut bytes, 1);
                }
                let file = Appender(if self.version > 1 { path.join("stream.obs") } else { path });
                self.threads.push(Thread { loom, pid, tid, offset, file, bytes });
                self.threads.len() - 1
            })
    }

    fn flush(&mut self) -> Result<()> {
        self.buffered = 0;
        let mut filled = self.threads.iter_mut().filter(|thread| !thread.bytes.is_empty());
        filled.try_for_each(|thread| thread.file.append(&std::mem::take(&mut thread.bytes)))
    }

    fn metadata(&self, thread: &Thread, is_first: bool) -> Value {
        let ovni = json!({"part": "thread", "tid": thread.tid, "pid": thread.pid, "loom": thread.loom, "finished": 1});
        let mut about = json!({"version": self.version});
        if self.version > 1 {
            about["ovni"] = ovni;
            about["ovni"]["lib"] = json!({"version": "1.11.0", "commit": "tracemill"});
            about["ovni"]["require"] = json!({"ovni": "1.1.0"});
        }
        *if self.version > 1 { &mut about["ovni"]["app_id"] } else { &mut about["app_id"] } = 1.into();
        let prefix = format!("loom.{}/proc.{}/", thread.loom, thread.pid);
        for (key, value) in self.env.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value))) {
            let place = match key {
                _ if self.version == 1 => &mut about[key],
                "cpus" if is_first => &mut about["ovni"]["loom_cpus"],
                "cpus" => continue,
                _ if OVNI_KEYS.contains(&key) => &mut about["ovni"][key],
                _ => &mut about[key],
            };
            *place = serde_json::from_str(&value.to_string()).unwrap_or_default();
        }
        about
    }
}

impl Sink for Writer {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        let key = (Arc::as_ptr(&event.batch().stream).addr(), event.pid().unwrap_or(0), event.tid());
        let place = self.places.get(&key).copied().unwrap_or_else(|| self.add_thread(event));
        self.places.insert(key, place);
        let ((code, payload), thread) =
            (self.shapes.get(event, |class| Self::shape(class, &mut self.codes)), &mut self.threads[place]);
        let mut owned = Vec::new();
        let payload = match payload {
            Some(own) => {
                let (payload, name) = (own.slots(event).bytes(), event.name());
                // The typed fields are written again, in case the byte order has changed.
                let mut slots = own.slots(event);
                slots.advance(1);
                for (_, scalar) in
                    known::fields(name).iter().take(event.class().layout.members(Scope::Payload).len() - 1)
                {
                    match scalar.size() {
                        4 => self.order.write::<4>(&mut owned, slots.take()),
                        8 => self.order.write::<8>(&mut owned, slots.take()),
                        _ => {}
                    }
                }
                owned.extend(payload.iter().skip(owned.len()));
                &owned
            }
            None => {
                self.omissions.add("the names and field types of events, which become a code and a payload of text", 1);
                owned = summary(event).into();
                &owned
            }
        };
        let clock = self.omissions.unsigned_time(event.ts().map(|time| time - thread.offset));
        let is_jumbo =
            payload.len() == 1 || payload.len() > 16 || (!payload.is_empty() && known::is_jumbo(event.name()));
        thread.bytes.push(if is_jumbo { JUMBO } else { payload.len().saturating_sub(1) as u8 });
        thread.bytes.extend(*code);
        self.order.write::<8>(&mut thread.bytes, clock);
        if is_jumbo {
            self.order.write::<4>(&mut thread.bytes, payload.len() as u64);
        }
        thread.bytes.extend(payload);
        self.buffered += 16 + payload.len();
        if self.buffered > BUFFERED_BYTES { self.flush() } else { Ok(()) }
    }

    fn loss(&mut self, _: &Arc<StreamInfo>, note: &Note) -> Result<()> {
        self.omissions.add_loss(note);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Omissions> {
        self.flush()?;
        let mut processes = foldhash::HashSet::default();
        for thread in &self.threads {
            let is_first = processes.insert((&thread.loom, thread.pid));
            if is_first || self.version > 1 {
                let file = Appender(thread.file.0.with_file_name(if self.version > 1 {
                    "stream.json"
                } else {
                    "metadata.json"
                }));
                file.append(format!("{:#}\n", self.metadata(thread, is_first)).as_bytes())?;
            }
        }
        if self.offsets.values().any(|&offset| offset != 0) {
            Appender(self.folder.join(offsets::FILE)).append(offsets::print(self.offsets.iter()).as_bytes())?;
        }
        if self.threads.is_empty() {
            std::fs::create_dir_all(self.folder.join("loom.host"))
                .map_err(|error| tracemill_core::Error::file(&self.folder, error))?;
        }
        Ok(self.omissions)
    }
}
