//! Writes events of any format as an FDR log of version 1 or 5.
//!
//! A span becomes an entry and an exit, and an event that is no part of a span becomes a custom event.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::Path;

use foldhash::HashMap;
use tracemill_core::{
    Appender, ByteOrder, Event, EventClass, Kind, Locator, Material, Note, Omissions, PerClass, Placement, Result,
    Scope, Sink, StreamId, ThreadIds, Type, summary, text,
};

use crate::header::{Header, METADATA, action, kind};

const BUFFER_BYTES: usize = 64 << 10;
/// Once the open buffers take this much memory, all are written out. Each counts for a little more than its bytes.
const OPEN_BYTES: usize = 16 << 20;
const BUFFER_OVERHEAD: usize = 192;

/// The exit of a whole span. Of those at one time, that of the latest entry comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Exit {
    time: u64,
    entry: Reverse<u64>,
    thread: Thread,
    function: u32,
    cpu: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Thread {
    pid: u64,
    tid: u64,
}

pub struct Writer {
    file: Appender,
    header: Header,
    /// Whether there is one source, an XRay log, whose cycles and function ids can stay as they are.
    is_native: bool,
    needs_placements: bool,
    shapes: PerClass<Shape>,
    functions: HashMap<String, u32>,
    names: BTreeMap<u32, String>,
    ids: ThreadIds,
    threads: BTreeMap<Thread, Buffer>,
    /// About how much memory the buffers in `threads` take.
    open_bytes: usize,
    /// The exits of whole spans that are still to come.
    exits: BinaryHeap<Reverse<Exit>>,
    count: u64,
    /// The last buffer's wall time, in microseconds.
    wall_time: u128,
    finished: Vec<u8>,
    omissions: Omissions,
}

/// What the events of a class become.
#[derive(Clone)]
struct Shape {
    /// The fields that XRay has itself.
    id: Option<Locator>,
    args: Option<Locator>,
    tail: Option<Locator>,
    data: Option<Locator>,
    data_type: Option<Locator>,
    has_more: bool,
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    /// Its share of [`Writer::open_bytes`].
    weight: usize,
    tsc: u64,
    cpu: u64,
}

impl Writer {
    /// Writes `path`, and beside it `PATH.yaml` with the functions' names if they have any.
    pub fn new(path: &Path, version: u16, order: ByteOrder, material: &Material<'_>) -> Self {
        let native = match material.sources[..] {
            [(source, 0)] if source.info.format == "xray" => {
                source.streams.first().and_then(|stream| stream.info().clock.clone())
            }
            _ => None,
        };
        let frequency = native.as_ref().map_or(1_000_000_000, |clock| clock.frequency);
        let header = Header { order, version, is_fdr: true, frequency, buffer_size: BUFFER_BYTES as u64 };
        let mut finished = Vec::new();
        order.write::<2>(&mut finished, version.into());
        order.write::<2>(&mut finished, 1);
        finished.extend([if order == ByteOrder::Big { 0xC0 } else { 3 }, 0, 0, 0]);
        [frequency, header.buffer_size, 0].into_iter().for_each(|word| order.write::<8>(&mut finished, word));
        let mut omissions = Omissions::default();
        omissions.add_environments(material, "xray");
        Self {
            file: Appender(path.into()),
            header,
            is_native: native.is_some(),
            needs_placements: !material.is_all(&["xray"]),
            shapes: PerClass::default(),
            functions: HashMap::default(),
            names: BTreeMap::new(),
            ids: ThreadIds::default(),
            threads: BTreeMap::new(),
            open_bytes: 0,
            exits: BinaryHeap::new(),
            count: 0,
            wall_time: 0,
            finished,
            omissions,
        }
    }

    fn shape(class: &EventClass) -> Shape {
        let layout = &class.layout;
        let field = |name: &str, fits: fn(&Type) -> bool| {
            layout.locate(Scope::Payload, &[name]).filter(|found| fits(&found.ty))
        };
        let is_int = |ty: &Type| matches!(ty, Type::Int(_) | Type::Bool);
        let data = field("data", |ty| *ty == Type::Blob).filter(|_| class.name == "custom" || class.name == "typed");
        let shape = Shape {
            id: field("function_id", is_int),
            args: field(
                "args",
                |ty| matches!(ty, Type::Array(array) if array.length.is_none() && matches!(array.element, Type::Int(_))),
            ),
            tail: field("tail", is_int),
            data_type: field("type", is_int).filter(|_| data.is_some()),
            data,
            has_more: false,
        };
        let own = [&shape.id, &shape.args, &shape.tail, &shape.data, &shape.data_type].into_iter().flatten().count();
        let context = Scope::CONTEXTS
            .into_iter()
            .any(|scope| layout.members(scope).iter().any(|m| layout.is_in_context(scope, m)));
        Shape { has_more: context || layout.members(Scope::Payload).len() > own, ..shape }
    }

    /// The thread's buffer, with room for `size` bytes and ready for a record at this time; gives the time's delta too.
    fn buffer(&mut self, thread: Thread, tsc: u64, cpu: u64, size: usize) -> Result<(&mut Vec<u8>, u64)> {
        if self.open_bytes > OPEN_BYTES {
            self.close_all()?;
        } else if self
            .threads
            .get(&thread)
            .is_some_and(|buffer| buffer.bytes.len() + size + 2 * METADATA > BUFFER_BYTES)
        {
            self.close(thread)?;
        }
        let header = self.header;
        let buffer = self.threads.entry(thread).or_default();
        let is_new = buffer.bytes.is_empty();
        let out = &mut buffer.bytes;
        let weight = size + if is_new { BUFFER_OVERHEAD } else { 0 };
        buffer.weight += weight;
        self.open_bytes += weight;
        if is_new {
            // It rises even where the cycles fall, or readers would take the log for a ring that has wrapped.
            let micros = (u128::from(tsc) * 1_000_000 / u128::from(header.frequency)).max(self.wall_time + 1);
            self.wall_time = micros;
            metadata(header, out, kind::NEW_BUFFER, &[(thread.tid, if header.version == 1 { 2 } else { 4 })]);
            metadata(
                header,
                out,
                kind::WALL_TIME,
                &[((micros / 1_000_000) as u64, 8), ((micros % 1_000_000) as u64, 4)],
            );
            if header.has_pid() {
                metadata(header, out, kind::PID, &[(thread.pid, 4)]);
            }
        }
        let mut delta = tsc.wrapping_sub(std::mem::replace(&mut buffer.tsc, tsc));
        if std::mem::replace(&mut buffer.cpu, cpu) != cpu || is_new {
            metadata(header, out, kind::NEW_CPU, &[(cpu, 2), (tsc, 8)]);
            delta = 0;
        } else if delta > i32::MAX as u64 {
            metadata(header, out, kind::TSC_WRAP, &[(tsc, 8)]);
            delta = 0;
        }
        Ok((out, delta))
    }

    fn function(&mut self, thread: Thread, tsc: u64, cpu: u64, action: u32, id: u32, args: &[u64]) -> Result<()> {
        let header = self.header;
        let (out, delta) = self.buffer(thread, tsc, cpu, 8 + METADATA * args.len())?;
        let word = if header.order == ByteOrder::Big { action << 28 | id } else { id << 4 | action << 1 };
        [word.into(), delta].into_iter().for_each(|word| header.order.write::<4>(out, word));
        args.iter().for_each(|&argument| metadata(header, out, kind::ARGUMENT, &[(argument, 8)]));
        Ok(())
    }

    fn data(&mut self, thread: Thread, tsc: u64, cpu: u64, data: &[u8], data_type: Option<u64>) -> Result<()> {
        let header = self.header;
        let most = if header.version == 1 { BUFFER_BYTES - 8 * METADATA } else { data.len() };
        self.omissions.add("the end of events that do not fit a version 1 buffer", (data.len() > most).into());
        self.omissions.add(
            "the type of typed events, which version 1 lacks",
            (header.version == 1 && data_type.is_some()).into(),
        );
        let data = text::prefix(data, most);
        let (out, delta) = self.buffer(thread, tsc, cpu, 2 * METADATA + data.len())?;
        let size = (data.len() as u64, 4);
        match data_type {
            _ if header.version == 1 => {
                // In version 1 a custom event does not move the time that later deltas count from.
                metadata(header, out, kind::TSC_WRAP, &[(tsc, 8)]);
                metadata(header, out, kind::CUSTOM, &[size, (tsc, 8)]);
            }
            Some(data_type) => metadata(header, out, kind::TYPED, &[size, (delta, 4), (data_type, 2)]),
            None => metadata(header, out, kind::CUSTOM, &[size, (delta, 4)]),
        }
        out.extend_from_slice(data);
        Ok(())
    }

    fn exits_until(&mut self, time: u64) -> Result<()> {
        while let Some(&Reverse(exit)) = self.exits.peek().filter(|Reverse(next)| next.time <= time) {
            self.exits.pop();
            self.function(exit.thread, exit.time, exit.cpu, action::EXIT, exit.function, &[])?;
        }
        Ok(())
    }

    fn close(&mut self, thread: Thread) -> Result<()> {
        let Buffer { mut bytes, weight, .. } = self.threads.remove(&thread).unwrap_or_default();
        self.open_bytes -= weight;
        if self.header.version == 1 {
            metadata(self.header, &mut bytes, kind::END_OF_BUFFER, &[]);
            bytes.resize(BUFFER_BYTES, 0);
        } else {
            metadata(self.header, &mut self.finished, kind::EXTENTS, &[(bytes.len() as u64, 8)]);
        }
        self.finished.append(&mut bytes);
        self.file.append(&std::mem::take(&mut self.finished))
    }

    fn close_all(&mut self) -> Result<()> {
        self.threads.keys().copied().collect::<Vec<_>>().into_iter().try_for_each(|thread| self.close(thread))
    }

    /// `half` is the kind and name of the span that the event is half of, or all of.
    fn write(&mut self, event: Event<'_>, placement: Option<&Placement<'_>>, half: Option<(Kind, &str)>) -> Result<()> {
        let shape = self.shapes.get(event, Self::shape).clone();
        let tsc = if self.is_native { event.record().cycles } else { self.omissions.unsigned_time(event.ts()) };
        let cpu = event.cpu().unwrap_or(0);
        let own_pid = placement.map_or_else(|| event.pid(), |placement| placement.pid).unwrap_or(0);
        let pid = if self.header.has_pid() { own_pid & 0xFFFF_FFFF } else { 0 };
        self.omissions.add("process ids", (pid != own_pid).into());
        self.omissions.add("host names", event.class().layout.keys.host.is_some().into());
        let most = if self.header.version == 1 { 0xFFFF } else { 0x7FFF_FFFF };
        let thread = Thread { pid, tid: self.ids.get(event, placement, pid, most, &mut self.omissions) };
        self.exits_until(tsc)?;
        self.count += 1;

        let Some((kind, name)) = half else {
            let Some(data) = shape.data.filter(|_| !shape.has_more) else {
                self.omissions
                    .add("the names and field types of events that are no span, which become custom events of text", 1);
                return self.data(thread, tsc, cpu, summary(event).as_bytes(), None);
            };
            let data_type = shape.data_type.map(|field| field.slot(event));
            return self.data(thread, tsc, cpu, data.slots(event).bytes(), data_type);
        };
        let id = match shape.id.filter(|_| self.is_native) {
            Some(own) => own.slot(event) as u32 & 0x0FFF_FFFF,
            None => self.function_id(name),
        };
        // A reader tells functions of one name apart by their ids again.
        let is_function = self.is_native || event.class().trace.format == "xray";
        self.names.entry(id).or_insert_with(|| if is_function { event.name() } else { name }.into());
        self.omissions.add("the fields of spans", shape.has_more.into());
        let mut args = Vec::new();
        if let Some(mut slots) = shape.args.map(|args| args.slots(event)) {
            let count = slots.take();
            self.omissions.add("arguments past a function's first 1,000", count.saturating_sub(1000));
            args.extend((0..count.min(1000)).map(|_| slots.take()));
        }
        let action = match kind {
            Kind::End if shape.tail.is_some_and(|tail| tail.slot(event) != 0) => action::TAIL_EXIT,
            Kind::End => action::EXIT,
            _ if args.is_empty() => action::ENTRY,
            _ => action::ENTRY_WITH_ARGS,
        };
        if kind == Kind::Span {
            let time = tsc.saturating_add(event.dur().unwrap_or(0));
            self.exits.push(Reverse(Exit { time, entry: Reverse(self.count), thread, function: id, cpu }));
        }
        self.function(thread, tsc, cpu, action, id, if kind == Kind::End { &[] } else { &args })
    }

    fn function_id(&mut self, name: &str) -> u32 {
        if let Some(&id) = self.functions.get(name) {
            return id;
        }
        let id = self.functions.len() as u32 + 1;
        self.functions.insert(name.into(), id);
        id
    }
}

impl Sink for Writer {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        self.write(event, None, own_half(event))
    }

    fn needs_placements(&self) -> bool {
        self.needs_placements
    }

    fn has_calls_only(&self) -> bool {
        true
    }

    fn placed(&mut self, event: Event<'_>, placement: &Placement<'_>) -> Result<()> {
        self.write(event, Some(placement), placement.half.or_else(|| own_half(event)))
    }

    fn loss(&mut self, _: StreamId, note: &Note) -> Result<()> {
        self.omissions.add_loss(note);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Omissions> {
        self.exits_until(u64::MAX)?;
        self.close_all()?;
        self.file.append(&self.finished)?;
        if self.names.iter().any(|(id, name)| *name != id.to_string()) {
            let sled = |(id, name): (&u32, &String)| {
                let name = text::printable(name).replace('\'', "''");
                format!(
                    "- {{ id: {id}, address: {id:#x}, function: {id:#x}, kind: function-enter, always-instrument: true, function-name: '{name}', version: 2 }}\n"
                )
            };
            let mut path = self.file.0.into_os_string();
            path.push(".yaml");
            Appender(path.into())
                .append(format!("---\n{}...\n", self.names.iter().map(sled).collect::<String>()).as_bytes())?;
        }
        Ok(self.omissions)
    }
}

/// What the event's own format says of its span.
fn own_half(event: Event<'_>) -> Option<(Kind, &str)> {
    let class = event.class();
    (class.kind != Kind::Instant).then(|| (class.kind, class.span_name().unwrap_or(&class.name)))
}

/// Appends a metadata record with these numbers, each of so many bytes.
fn metadata(header: Header, out: &mut Vec<u8>, kind: u8, numbers: &[(u64, usize)]) {
    let start = out.len();
    out.push(header.first_byte(kind));
    for &(number, bytes) in numbers {
        out.extend_from_slice(
            &if header.order == ByteOrder::Big {
                (number << (64 - 8 * bytes)).to_be_bytes()
            } else {
                number.to_le_bytes()
            }[..bytes],
        );
    }
    out.resize(start + METADATA, 0);
}
