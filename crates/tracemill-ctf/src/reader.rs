//! Decodes a segment's packets, one window of bytes at a time.

use std::io;
use std::iter::Peekable;
use std::sync::Arc;

use tracemill_core::{Batch, Input, MAX_EVENT_BYTES, Mark, Note, NoteKind, Scan, Segment};

use crate::decoder::{BATCH_SLOTS, Decoder, Guard, Stop};
use crate::machine::{Fault, Machine, State, extend};
use crate::model::{Dialect, Register};
use crate::packet::{Item, Packet, run_head};
use crate::salvage::{self, Salvager, Verdict};
use crate::schema::Schema;

/// The marks of a growing file: the next packet, the next event of a packet that is partly read, and the loss counters.
pub const PACKET_MARK: u64 = 0;
const EVENT_MARK: u64 = 1;
pub const LOSS_MARK: u64 = 2;
/// How many scans have waited for metadata that has an event's id, and how many do before the event is damage.
const WAIT_MARK: u64 = 3;
const MAX_WAITS: u64 = 20;

pub struct Reader {
    schema: Arc<Schema>,
    decoders: Arc<[Decoder]>,
    scan: Arc<Scan>,
    items: Peekable<Box<dyn Iterator<Item = Item> + Send>>,
    /// The offset past which the segment has nothing.
    end: u64,
    open: Option<Open>,
    state: State,
    /// The last event's time.
    last: Option<u64>,
    /// How much to read next; it grows for an event that does not fit.
    window: usize,
    /// Whether the rest of a growing stream is left for a later scan.
    is_waiting: bool,
}

/// The packet that is being decoded.
pub struct Open {
    pub packet: Packet,
    /// For an unpacked packet, where it stands in its file.
    pub packed_at: Option<u64>,
    /// Its header and context, once they are decoded and if later windows need them.
    head: Option<Vec<u8>>,
    pub guard: Guard,
    /// Whether the rest of it is known to decode.
    pub proven: bool,
}

/// The bytes that a batch holds.
struct Held {
    input: Arc<Input>,
    start: u64,
    count: usize,
    stream: usize,
}

impl Open {
    /// The bit at which the events that are there end.
    pub fn end(&self) -> u64 {
        self.packet.content_bits.min(self.packet.present * 8)
    }

    /// The offset in the file to report for a bit of the packet.
    pub fn offset(&self, bit: u64) -> u64 {
        self.packed_at.unwrap_or(self.packet.offset + bit / 8)
    }
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let mut held = None;
        loop {
            if self.open.is_none() {
                // Loss is told before the events that follow it, so it starts a batch.
                let is_loss = |item: &Item| matches!(item, Item::Note(note) if note.kind == NoteKind::Loss);
                if !batch.after.is_empty() || (!batch.records.is_empty() && self.items.peek().is_some_and(is_loss)) {
                    return true;
                }
                match self.items.next() {
                    None => return false,
                    Some(Item::Note(note)) => batch.note(note),
                    Some(Item::Packet(packet)) => self.open_packet(packet, batch),
                }
            }
            let Some(mut open) = self.open.take() else { continue };
            match self.decode(&mut open, &mut held, batch) {
                Ok(true) if self.is_waiting => return false,
                Ok(true) => self.close_packet(&open, batch),
                Ok(false) => {
                    self.open = Some(open);
                    return true;
                }
                Err(error) => {
                    let (input, offset) = (&open.packet.input, open.offset(self.state.position));
                    batch.note(Note::unreadable(input.path(), offset, input.size().saturating_sub(offset), &error));
                    return false;
                }
            }
        }
    }
}

impl Reader {
    pub fn new(
        schema: &Arc<Schema>,
        decoders: Arc<[Decoder]>,
        scan: &Arc<Scan>,
        items: Box<dyn Iterator<Item = Item> + Send>,
        end: u64,
    ) -> Self {
        let state = State { registers: vec![0; schema.registers], ..State::default() };
        let (schema, scan, window) = (schema.clone(), scan.clone(), scan.window);
        Self {
            schema,
            decoders,
            scan,
            items: items.peekable(),
            end,
            open: None,
            state,
            last: None,
            window,
            is_waiting: false,
        }
    }

    fn open_packet(&mut self, packet: Packet, batch: &mut Batch) {
        if self.last.is_none() && self.scan.is_growing() {
            self.state.clock = self.scan.mark(packet.input.path(), PACKET_MARK).clock;
        }
        let guard = salvage::guard(&self.schema, &packet, self.last);
        let mut open = Open { packet, packed_at: None, head: None, guard, proven: false };
        if open.packet.packed {
            batch.consumed += open.packet.present;
            match crate::codec::unpack(&self.schema, &open.packet) {
                Ok(plain) => open.packed_at = Some(std::mem::replace(&mut open.packet, plain).offset),
                Err(failure) => return batch.note(failure.note(&open.packet)),
            }
        }
        self.state.position = 0;
        self.open = Some(open);
    }

    fn close_packet(&mut self, open: &Open, batch: &mut Batch) {
        let (packet, plan) = (&open.packet, &self.schema.streams[open.packet.stream]);
        self.last = Some(open.guard.last).filter(|&last| last != salvage::NO_TIME);
        if open.packed_at.is_none() {
            batch.consumed += packet.present.saturating_sub(self.state.position / 8);
        }
        if let Some(low) = plan.context_widths.get(Register::ClockEnd, &self.state.registers)
            && self.schema.dialect() == Dialect::Prop
        {
            self.state.clock = extend(self.state.clock, low, plan.context_widths.bits(Register::ClockEnd));
        }
        let (part, position) = match open.packed_at {
            _ if !plan.has_packets() => (EVENT_MARK, self.state.position),
            Some(offset) => (PACKET_MARK, offset + packet.size),
            None => (PACKET_MARK, packet.offset + packet.size),
        };
        self.scan.set_mark(packet.input.path(), EVENT_MARK, Mark::default());
        self.scan.set_mark(packet.input.path(), part, Mark { position, clock: self.state.clock });
    }

    /// Decodes what the batch can hold of a packet. Returns whether the packet is finished.
    fn decode(&mut self, open: &mut Open, held: &mut Option<Held>, batch: &mut Batch) -> io::Result<bool> {
        let Some(held) = self.hold(open, held, batch)? else { return Ok(false) };
        let decoders = self.decoders.clone();
        let (decoder, first) = (&decoders[open.packet.stream], held.start as i64 - open.packet.offset as i64);
        let (shared, start) = (batch.slots.len() as u32, self.state.position);
        batch.base = decoder.plan().scale.base;
        self.decode_head(open, held, batch);
        let window_end = (first + held.count as i64) as u64 * 8;
        let (mut salvager, resumed) = (None, self.state.position);
        let finished = loop {
            let mut machine =
                Machine::new(&batch.bytes, first, held.count, &mut self.state, &mut batch.slots, &mut batch.extra);
            machine.limit = window_end.min(open.end());
            let stop = decoder.events(&mut machine, &mut open.guard, shared, &mut batch.records);
            let (position, detail) = (machine.position, machine.detail);
            (self.state.position, self.state.clock) = (position, machine.clock);
            let is_cut = open.end() < open.packet.content_bits;
            match stop {
                Stop::Limit if position < open.end() => break false,
                Stop::Limit if !is_cut => break true,
                Stop::Fault(Fault::Short)
                    if window_end < open.end() && (position > resumed || held.count < MAX_EVENT_BYTES) =>
                {
                    let is_stuck = position == resumed && held.start >= open.packet.offset;
                    self.window = if is_stuck { (4 * held.count).min(MAX_EVENT_BYTES) } else { self.scan.window };
                    break false;
                }
                Stop::Fault(Fault::Short) if self.scan.is_growing() && !decoder.plan().has_packets() => break true,
                Stop::Fault(Fault::UnknownEvent) if self.waits_for_metadata(open) => break true,
                _ => {}
            }
            let salvager = salvager.get_or_insert_with(|| Salvager::new(decoder, &open.packet.input));
            let is_early = matches!(stop, Stop::Suspect(cycles) if cycles < open.guard.last)
                && decoder.plan().has_packets()
                && position == open.packet.head_bits;
            if is_early && !batch.records.is_empty() {
                break false;
            }
            match salvager.judge(open, &self.state, stop, detail)? {
                Verdict::Sound(note) => {
                    if is_early && open.packet.not_before == Some(open.guard.last) {
                        batch.held_until = decoder.plan().scale.nanos(open.guard.last);
                    }
                    open.guard.cleared = position;
                    note.into_iter().for_each(|note| batch.note(note));
                }
                Verdict::Resume(note, position) => {
                    batch.note(note);
                    (self.state.position, open.guard.cleared) = (position, position);
                    if self.scan.strict || batch.before.len() + batch.after.len() > 1000 {
                        break false;
                    }
                }
                Verdict::Finished(note) => {
                    note.into_iter().for_each(|note| batch.note(note));
                    break true;
                }
            }
        };
        if open.packed_at.is_none() {
            batch.consumed += self.state.position / 8 - start / 8;
        }
        let is_late = batch.records.last().is_some_and(|last| batch.event(last).time() > self.scan.range.end);
        Ok(finished || (is_late && open.guard.ceiling != u64::MAX))
    }

    /// A tracer may write an event a moment before it declares its class.
    fn waits_for_metadata(&mut self, open: &Open) -> bool {
        let (path, place) = (open.packet.input.path(), open.packet.offset * 8 + self.state.position);
        let waited =
            Some(self.scan.mark(path, WAIT_MARK)).filter(|mark| mark.position == place).map_or(0, |mark| mark.clock);
        self.is_waiting = self.scan.is_growing() && waited < MAX_WAITS;
        if self.is_waiting {
            self.scan.set_mark(path, WAIT_MARK, Mark { position: place, clock: waited + 1 });
            self.scan.set_mark(path, EVENT_MARK, Mark { position: self.state.position, clock: self.state.clock });
        }
        self.is_waiting
    }

    /// Has the batch hold the packet's next bytes; `None` if it holds others already.
    fn hold<'h>(&mut self, open: &Open, held: &'h mut Option<Held>, batch: &mut Batch) -> io::Result<Option<&'h Held>> {
        let packet = &open.packet;
        let start = packet.offset + self.state.position / 8;
        let least = if open.head.is_none() { packet.head_bits.div_ceil(8) } else { 0 };
        if let Some(held) = held {
            let same = Arc::ptr_eq(&held.input, &packet.input) && held.stream == packet.stream;
            let fits = held.start <= start && start + least <= held.start + held.count as u64;
            return Ok((same && fits && batch.slots.len() < BATCH_SLOTS).then_some(held));
        }
        let left = if open.packed_at.is_some() { packet.present } else { self.end.max(start) - start };
        let count = packet.input.fill(start, (self.window as u64).min(left).max(least) as usize, &mut batch.bytes)?;
        self.window = self.scan.window;
        Ok(Some(held.insert(Held { input: packet.input.clone(), start, count, stream: packet.stream })))
    }

    /// Stores the packet context's values in the batch, which each window of a packet needs anew.
    fn decode_head(&mut self, open: &mut Open, held: &Held, batch: &mut Batch) {
        let plan = &self.schema.streams[open.packet.stream];
        let Batch { bytes, slots, extra, .. } = batch;
        let Some(head) = &open.head else {
            let first = held.start as i64 - open.packet.offset as i64;
            let mut machine = Machine::new(bytes, first, held.count, &mut self.state, slots, extra);
            let unchanged = run_head(&self.schema, &mut machine).is_ok_and(|stream| stream == open.packet.stream);
            (self.state.position, self.state.clock) = (machine.position, machine.clock);
            let kept = if plan.has_context { self.state.position.div_ceil(8) } else { 0 };
            open.head = Some(bytes[-first as usize..][..kept as usize].to_vec());
            if !unchanged {
                // The file changed since its headers were walked: report the packet as cut.
                (open.packet.present, self.state.position) = (0, 0);
            }
            let mark = self.scan.mark(open.packet.input.path(), EVENT_MARK);
            if mark.position > self.state.position {
                (self.state.position, self.state.clock, open.guard.last) = (mark.position, mark.clock, mark.clock);
            }
            return;
        };
        if !head.is_empty() {
            bytes.resize(bytes.len().max(held.count + head.len() + Input::SLACK), 0);
            bytes[held.count..][..head.len()].copy_from_slice(head);
            let mut state = self.state.clone();
            let mut machine =
                Machine::new(bytes, -(held.count as i64), held.count + head.len(), &mut state, slots, extra);
            let _ = run_head(&self.schema, &mut machine);
        }
    }
}
