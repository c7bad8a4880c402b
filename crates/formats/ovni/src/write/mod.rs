//! Writes events of any format as an ovni trace of version 1 or 3.
//!
//! An event of another format gets a code of its own, and its name and fields become its payload, as text.

mod metadata;
mod thread;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use tracemill_core::{
    Appender, ByteOrder, Event, EventClass, Kind, Locator, Material, Nanos, Note, Omissions, PerClass, Result, Scope,
    Sink, StreamId, ThreadIds, Type, summary,
};

use self::metadata::Metadata;
use self::thread::{Thread, Usage};
use crate::frames::{JUMBO, MAGIC};
use crate::layout::{PROCESS_METADATA, STREAM_FILE, STREAM_METADATA};
use crate::{known, offsets};

/// All threads' buffers are written out once they come to this many bytes.
const BUFFERED_BYTES: usize = 8 << 20;
/// A loom's name must fit a folder's.
const MAX_LOOM_BYTES: usize = 200;

pub struct Writer {
    folder: PathBuf,
    version: u32,
    order: ByteOrder,
    metadata: Metadata,
    /// Each class's code, and its payload if it is an ovni event already.
    shapes: PerClass<([u8; 3], Option<Locator>)>,
    codes: HashMap<(String, Kind), [u8; 3]>,
    ids: ThreadIds,
    /// Each thread's place in `threads`, by its stream, process and own id.
    places: HashMap<(StreamId, u64, Option<u64>), usize>,
    /// The same by its path in the output, which several streams can share.
    paths: HashMap<PathBuf, usize>,
    threads: Vec<Thread>,
    offsets: BTreeMap<String, Nanos>,
    buffered: usize,
    omissions: Omissions,
}

impl Writer {
    pub fn new(folder: &Path, version: u32, order: ByteOrder, material: &Material<'_>) -> Self {
        let mut omissions = Omissions::default();
        omissions.add_environments(material, "ovni");
        Self {
            folder: folder.into(),
            version,
            order,
            metadata: Metadata::new(material),
            shapes: PerClass::default(),
            codes: HashMap::default(),
            ids: ThreadIds::default(),
            places: HashMap::default(),
            paths: HashMap::default(),
            threads: Vec::new(),
            offsets: BTreeMap::new(),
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
        let fitting = name.char_indices().take_while(|(at, _)| *at < MAX_LOOM_BYTES);
        let loom: String =
            fitting.map(|(_, c)| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' }).collect();
        let loom = if loom.is_empty() || loom.starts_with('.') { format!("host{loom}") } else { loom };
        self.omissions.add("host names that cannot be folder names", (loom != name).into());
        let is_native = event.class().trace.format == "ovni";
        let own_offset = if is_native { event.batch().base } else { 0 };
        let offset = *self.offsets.entry(offsets::host(&loom).into()).or_insert(own_offset);
        let pid = event.pid().unwrap_or(1) & 0xFFFF_FFFF;
        let process = std::hash::BuildHasher::hash_one(&foldhash::fast::FixedState::default(), (&loom, pid));
        let tid = self.ids.get(event, None, process, 0x7FFF_FFFF, &mut self.omissions);
        let path = self.folder.join(format!("loom.{loom}/proc.{pid}/thread.{tid}"));
        if let Some(&place) = self.paths.get(&path) {
            return place;
        }
        self.paths.insert(path.clone(), self.threads.len());
        let mut bytes = Vec::new();
        if self.version > 1 {
            bytes.extend(MAGIC);
            self.order.write::<4>(&mut bytes, 1);
        }
        let file = Appender(if self.version > 1 { path.join(STREAM_FILE) } else { path });
        self.threads.push(Thread { loom, pid, tid, offset, file, bytes, usage: Usage::default() });
        self.threads.len() - 1
    }

    fn flush(&mut self) -> Result<()> {
        self.buffered = 0;
        let mut filled = self.threads.iter_mut().filter(|thread| !thread.bytes.is_empty());
        filled.try_for_each(|thread| thread.file.append(&std::mem::take(&mut thread.bytes)))
    }

    fn write_metadata(&self) -> Result<()> {
        let mut threads: Vec<_> = self.threads.iter().collect();
        threads.sort_by_key(|thread| (&thread.loom, thread.pid));
        for loom in threads.chunk_by(|a, b| a.loom == b.loom) {
            let mut cpus = Some(self.metadata.cpus(&loom[0].loom, loom));
            let write = |thread: &Thread, name: &str, about: serde_json::Value| {
                Appender(thread.file.0.with_file_name(name)).append(format!("{about:#}\n").as_bytes())
            };
            if self.version > 1 {
                for thread in loom {
                    write(thread, STREAM_METADATA, self.metadata.of_thread(thread, cpus.take()))?;
                }
            } else {
                for process in loom.chunk_by(|a, b| a.pid == b.pid) {
                    write(process[0], PROCESS_METADATA, self.metadata.of_process(process[0], cpus.take()))?;
                }
            }
        }
        Ok(())
    }
}

impl Sink for Writer {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        let key = (event.batch().stream_id, event.pid().unwrap_or(0), event.tid());
        let place = self.places.get(&key).copied().unwrap_or_else(|| self.add_thread(event));
        self.places.insert(key, place);
        let ((code, payload), thread) =
            (self.shapes.get(event, |class| Self::shape(class, &mut self.codes)), &mut self.threads[place]);
        thread.usage.add(*code, event);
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
                self.omissions
                    .add("the names, field types and spans of events, which become a code and a payload of text", 1);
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

    fn loss(&mut self, _: StreamId, note: &Note) -> Result<()> {
        self.omissions.add_loss(note);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Omissions> {
        self.flush()?;
        self.write_metadata()?;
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
