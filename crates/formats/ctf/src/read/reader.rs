//! Decodes a segment's packets, one window of bytes at a time.

use std::io;
use std::iter::Peekable;
use std::sync::Arc;

use tracemill_core::{Batch, Input, MAX_EVENT_BYTES, Note, NoteKind, Position, Scan, Segment};

use crate::compile::schema::Schema;
use crate::decode::decoder::{Decoder, Stop};
use crate::decode::machine::{BATCH_SLOTS, Discard, Fault, Machine, State, extend};
use crate::metadata::model::{Dialect, Register};
use crate::read::cursors::{EVENT_CURSOR, PACKET_CURSOR, counters_key};
use crate::read::open_packet::{Findings, Open};
use crate::read::packed;
use crate::read::packet::{Headless, Item, Packet, run_head};
use crate::read::salvage::{self, Joining, Salvager, Verdict};

/// A batch ends early once it has this many notes.
const BATCH_NOTES: usize = 1000;
/// The most bytes of a header and context that stand in for a lost one.
const BORROWED_HEAD: usize = 4096;

pub struct Reader {
    schema: Arc<Schema>,
    /// The stream's.
    identity: u64,
    decoders: Arc<[Decoder]>,
    scan: Arc<Scan>,
    items: Peekable<Box<dyn Iterator<Item = Item> + Send>>,
    /// The offset past which the segment has nothing.
    end: u64,
    open: Option<Open>,
    state: State,
    /// Whether any packet has been opened.
    has_begun: bool,
    /// How much to read next; it grows for an event that does not fit.
    window: usize,
}

/// The bytes that a batch holds.
struct Held {
    input: Arc<Input>,
    start: u64,
    count: usize,
    stream: usize,
}

/// Why the decoding of a packet paused.
enum Pause {
    PacketEnded,
    /// The packet goes on in the next batch.
    BatchEnded,
    /// The rest of a growing stream is left for a later scan.
    Waiting,
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let mut held = None;
        loop {
            if self.open.is_none() {
                // Loss is told before the events that follow it, so it starts a batch.
                let is_loss = |item: &Item| matches!(item, Item::Note(note) if note.kind == NoteKind::Loss);
                if !batch.after.is_empty()
                    || batch.before.len() > BATCH_NOTES
                    || (!batch.records.is_empty() && self.items.peek().is_some_and(is_loss))
                {
                    return true;
                }
                match self.items.next() {
                    None => return false,
                    Some(Item::Note(note)) => batch.note(note),
                    Some(Item::Packet(packet)) => self.open_packet(packet, batch),
                    Some(Item::Headless(headless)) => {
                        self.open_headless(*headless, batch);
                        return true;
                    }
                }
            }
            let Some(mut open) = self.open.take() else { continue };
            match self.decode(&mut open, &mut held, batch) {
                Ok(Pause::PacketEnded) => self.close_packet(&open, batch),
                Ok(Pause::BatchEnded) => {
                    self.open = Some(open);
                    return true;
                }
                Ok(Pause::Waiting) => {
                    self.mark_event(&open);
                    return false;
                }
                Err(error) => {
                    self.mark_event(&open);
                    let input = &open.packet.input;
                    let offset = open.offset(self.state.position);
                    batch.note(Note::unreadable(input.path(), offset, input.size().saturating_sub(offset), &error));
                    self.pass_file(input);
                    return true;
                }
            }
        }
    }
}

impl Reader {
    pub fn new(
        schema: &Arc<Schema>,
        identity: u64,
        decoders: Arc<[Decoder]>,
        scan: &Arc<Scan>,
        items: Box<dyn Iterator<Item = Item> + Send>,
        end: u64,
    ) -> Self {
        Self {
            schema: schema.clone(),
            identity,
            decoders,
            scan: scan.clone(),
            items: items.peekable(),
            end,
            open: None,
            state: State { registers: vec![0; schema.registers], ..State::default() },
            has_begun: false,
            window: scan.window,
        }
    }

    /// Leaves the next packets of a file that cannot be read, so that the stream's other files still are.
    fn pass_file(&mut self, input: &Arc<Input>) {
        let is_in_file = |item: &Item| matches!(item, Item::Packet(packet) if Arc::ptr_eq(&packet.input, input));
        while self.items.next_if(is_in_file).is_some() {}
    }

    fn open_packet(&mut self, packet: Packet, batch: &mut Batch) {
        if let Some(reached) = &self.scan.reached {
            reached.set_counters(counters_key(self.identity, &packet), packet.counters());
            if !self.has_begun {
                self.state.clock = self.scan.resume_from(&packet.input, PACKET_CURSOR).clock;
            }
        }
        self.has_begun = true;
        let guard = salvage::guard(&self.schema.streams[packet.stream], &packet, self.state.clock);
        let mut open = Open { packet, packed: None, head: None, guard, findings: Findings::default() };
        if open.packet.packed {
            batch.consumed += open.packet.present;
            match packed::unpack(&self.schema, &open.packet) {
                Ok(plain) => open.packed = Some(Box::new(std::mem::replace(&mut open.packet, plain))),
                Err(failure) => {
                    self.mark_next_packet(&open.packet);
                    return batch.note(packed::damage(&open.packet, &failure));
                }
            }
        }
        self.state.position = 0;
        self.open = Some(open);
    }

    /// Goes on from the first sound event of a packet whose header is lost, if it has any.
    fn open_headless(&mut self, headless: Headless, batch: &mut Batch) {
        let Headless { mut note, packet, head_offset } = headless;
        let plan = &self.schema.streams[packet.stream];
        let guard = salvage::guard(plan, &packet, 0);
        let mut open = Open { packet, packed: None, head: None, guard, findings: Findings::default() };
        open.head = self.borrow_head(&open.packet, head_offset);
        let decoder = &self.decoders[open.packet.stream];
        let found =
            open.head.is_some().then(|| Salvager::new(decoder, &open, &self.state).first_event(&mut open, &mut note));
        if let Some(Ok(Some(first))) = found {
            self.state.position = first.position;
            self.resume_at(first.clock, &mut open);
            self.open = Some(open);
        }
        batch.note(note);
    }

    /// Decodes the header and context at `offset` as if they were this packet's, and gives their bytes.
    fn borrow_head(&mut self, packet: &Packet, offset: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let count = packet.input.fill(offset, BORROWED_HEAD, &mut bytes).ok()?;
        let Discard { slots, extra } = &mut Discard::default();
        let mut machine = Machine::new(&bytes, 0, count, &mut self.state, slots, extra);
        run_head(&self.schema, &mut machine).ok()?;
        let size = machine.position.div_ceil(8) as usize;
        bytes.truncate(size);
        Some(bytes)
    }

    fn close_packet(&mut self, open: &Open, batch: &mut Batch) {
        let plan = &self.schema.streams[open.packet.stream];
        if open.packed.is_none() {
            batch.consumed += open.packet.present.saturating_sub(self.state.position / 8);
        }
        // The next packet's times count from this one's end, unless it has a whole time of its own.
        if let Some(low) = plan.context_widths.get(Register::ClockEnd, &self.state.registers) {
            let end = extend(self.state.clock, low, plan.context_widths.bits(Register::ClockEnd));
            let is_sound = (self.state.clock..u64::MAX).contains(&end);
            let is_needed = !plan.context_widths.has(Register::Clock) || open.packet.ceiling.is_some();
            if self.schema.dialect() == Dialect::Prop || (is_sound && is_needed) {
                self.state.clock = end;
            }
        }
        if plan.has_packets() { self.mark_next_packet(open.in_file()) } else { self.mark_event(open) }
    }

    fn mark_next_packet(&self, packet: &Packet) {
        let next = Position { clock: self.state.clock, ..Position::at(packet.offset + packet.size) };
        self.scan.reach(&packet.input, PACKET_CURSOR, next);
    }

    /// An unpacked packet's events have no place in the file, so none of them is marked.
    fn mark_event(&self, open: &Open) {
        if open.packed.is_none() && open.head.is_some() {
            let State { position, clock, .. } = self.state;
            let place = Position { file: 0, offset: open.offset(position), bit: (position % 8) as u8, clock };
            self.scan.reach(&open.packet.input, EVENT_CURSOR, place);
        }
    }

    /// Decodes what the batch can hold of a packet.
    fn decode(&mut self, open: &mut Open, held: &mut Option<Held>, batch: &mut Batch) -> io::Result<Pause> {
        let Some(held) = self.hold(open, held, batch)? else { return Ok(Pause::BatchEnded) };
        let shared = batch.slots.len() as u32;
        let start = self.state.position;
        batch.base = self.schema.streams[open.packet.stream].scale.base;
        self.decode_head(open, held, batch);
        let pause = self.decode_events(open, held, shared, batch);
        self.note_peak(open, batch);
        if open.packed.is_none() {
            batch.consumed += (self.state.position / 8).saturating_sub(start / 8);
        }
        if self.is_past_range(open) { Ok(Pause::PacketEnded) } else { pause }
    }

    fn decode_events(&mut self, open: &mut Open, held: &Held, shared: u32, batch: &mut Batch) -> io::Result<Pause> {
        let decoders = self.decoders.clone();
        let decoder = &decoders[open.packet.stream];
        let has_packets = decoder.plan().has_packets();
        if let Some(pause) = self.join(decoder, open, batch)? {
            return Ok(pause);
        }
        let first = held.start as i64 - open.packet.offset as i64;
        let limit = ((first + held.count as i64) as u64 * 8).min(open.end());
        let resumed = self.state.position;
        let mut salvager = None;
        // The time of the next event, once the salvager has found it sound.
        let mut judged = None;
        loop {
            let mut machine =
                Machine::new(&batch.bytes, first, held.count, &mut self.state, &mut batch.slots, &mut batch.extra);
            machine.limit = limit;
            machine.is_strict = self.scan.strict;
            let guard = &mut open.guard;
            let records = &mut batch.records;
            let judged_event =
                judged.take().map(|time| decoder.suspect_event(&mut machine, guard, time, shared, records));
            let stop = match judged_event {
                Some(Err(fault)) => Stop::Fault(fault),
                _ => decoder.events(&mut machine, guard, shared, records),
            };
            let Machine { position, clock, detail, .. } = machine;
            self.state.position = position;
            self.state.clock = clock;
            match stop {
                Stop::Limit if position < open.end() => return Ok(Pause::BatchEnded),
                Stop::Limit if !open.is_cut() => return Ok(Pause::PacketEnded),
                Stop::Fault(Fault::Short)
                    if limit < open.end() && (position > resumed || held.count < MAX_EVENT_BYTES) =>
                {
                    if position == resumed && held.start >= open.packet.offset {
                        self.window = (4 * held.count).min(MAX_EVENT_BYTES);
                    }
                    return Ok(Pause::BatchEnded);
                }
                Stop::Fault(Fault::Short) if self.scan.may_grow() && !has_packets => return Ok(Pause::Waiting),
                Stop::Fault(Fault::UnknownEvent) if self.waits_for_metadata(open) => return Ok(Pause::Waiting),
                _ => {}
            }

            let steps_back = matches!(stop, Stop::Suspect(cycles) if cycles < open.guard.last);
            let is_early = steps_back && has_packets && position == open.packet.head_bits;
            if is_early && !batch.records.is_empty() {
                // Only a batch's first event can be held back.
                return Ok(Pause::BatchEnded);
            }
            let salvager = salvager.get_or_insert_with(|| Salvager::new(decoder, open, &self.state));
            let verdict = salvager.judge(open, &self.state, stop, detail)?;
            self.note_peak(open, batch);
            match verdict {
                Verdict::Sound { cycles, note } => {
                    if is_early && open.packet.not_before == Some(open.guard.last) {
                        batch.held_until = batch.held_until.max(decoder.plan().scale.nanos(open.guard.last));
                    }
                    if let Some(note) = note {
                        let ends_job = self.scan.strict && note.is_breach();
                        batch.note(note);
                        if ends_job {
                            return Ok(Pause::PacketEnded);
                        }
                    }
                    judged = Some(cycles);
                }
                Verdict::Resume { position, clock, note } => {
                    batch.note(note);
                    self.state.position = position;
                    self.resume_at(clock, open);
                    return Ok(Pause::BatchEnded);
                }
                Verdict::Finished(_) if !has_packets && self.awaits_evidence(open) => return Ok(Pause::Waiting),
                Verdict::Finished(note) => {
                    if let Some(note) = note {
                        batch.note(note);
                    }
                    return Ok(Pause::PacketEnded);
                }
            }
        }
    }

    /// A stream with no packets that comes from a pipe or a device may begin anywhere. `None` if decoding can go on.
    fn join(&mut self, decoder: &Decoder, open: &mut Open, batch: &mut Batch) -> io::Result<Option<Pause>> {
        let is_at_start = self.state.position == 0 && !decoder.plan().has_packets();
        let Some(arrival) = is_at_start.then(|| self.scan.arrival()).flatten() else { return Ok(None) };
        Ok(match Salvager::new(decoder, open, &self.state).join(arrival)? {
            Joining::AtStart => None,
            Joining::NotYet => Some(Pause::Waiting),
            Joining::At(first) => {
                batch.note(Note::damage(open.path(), 0, first.position / 8, "the stream begins inside an event"));
                self.state.position = first.position;
                self.resume_at(first.clock, open);
                Some(Pause::BatchEnded)
            }
        })
    }

    /// Whether too little has come after some damage to tell where events go on.
    fn awaits_evidence(&self, open: &Open) -> bool {
        let is_arriving = self.scan.arrival().is_some() && self.scan.may_grow();
        is_arriving && open.bytes_from(self.state.position) < salvage::JOINING_BYTES
    }

    /// Goes on with an event that has been judged sound, and whose time follows on from `clock`.
    fn resume_at(&mut self, clock: u64, open: &mut Open) {
        self.state.clock = clock;
        open.guard.before_last = clock;
        open.guard.last = clock;
    }

    /// Tells the merge of the last event's time, if the scan left that event out.
    fn note_peak(&self, open: &Open, batch: &mut Batch) {
        let is_recorded = batch.records.last().is_some_and(|record| record.cycles == open.guard.last);
        if !is_recorded && self.state.position > open.packet.head_bits {
            batch.reach(self.schema.streams[open.packet.stream].scale.nanos(open.guard.last));
        }
    }

    /// Whether the rest of a packet is surely after the scan's range.
    fn is_past_range(&self, open: &Open) -> bool {
        let scale = &self.schema.streams[open.packet.stream].scale;
        let is_in_order = self.schema.quirks.keeps_order && open.guard.ceiling != u64::MAX;
        // One time alone could be torn, and before the first event the guard has the packet's own.
        is_in_order
            && open.guard.before_last < open.guard.last
            && scale.time(open.guard.before_last) > self.scan.range.end
    }

    /// A tracer may write an event a moment before it declares its class.
    fn waits_for_metadata(&self, open: &Open) -> bool {
        let Some(reached) = self.scan.reached.as_ref().filter(|_| open.packed.is_none()) else { return false };
        reached.may_wait(&open.packet.input, open.offset(self.state.position))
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
        let left = if open.packed.is_some() { packet.present } else { self.end.max(start) - start };
        let count = packet.input.fill(start, (self.window as u64).min(left).max(least) as usize, &mut batch.bytes)?;
        self.window = self.scan.window;
        batch.file = self.scan.is_growing().then(|| packet.input.clone());
        Ok(Some(held.insert(Held { input: packet.input.clone(), start, count, stream: packet.stream })))
    }

    /// Stores the packet context's values in the batch, which each window of a packet needs anew.
    fn decode_head(&mut self, open: &mut Open, held: &Held, batch: &mut Batch) {
        let Batch { bytes, slots, extra, .. } = batch;
        match &open.head {
            None => self.decode_first_head(open, held, batch),
            Some(head) if head.is_empty() => {}
            Some(head) => {
                bytes.resize(bytes.len().max(held.count + head.len() + Input::SLACK), 0);
                bytes[held.count..][..head.len()].copy_from_slice(head);
                let mut state = self.state.clone();
                let mut machine =
                    Machine::new(bytes, -(held.count as i64), held.count + head.len(), &mut state, slots, extra);
                // These very bytes have decoded before.
                let _ = run_head(&self.schema, &mut machine);
            }
        }
    }

    /// Decodes the header and context where they stand, and gets ready for the first event that is due.
    fn decode_first_head(&mut self, open: &mut Open, held: &Held, batch: &mut Batch) {
        let plan = &self.schema.streams[open.packet.stream];
        let Batch { bytes, slots, extra, .. } = batch;
        let first = held.start as i64 - open.packet.offset as i64;
        let mut machine = Machine::new(bytes, first, held.count, &mut self.state, slots, extra);
        let is_unchanged = run_head(&self.schema, &mut machine).is_ok_and(|stream| stream == open.packet.stream);
        let Machine { position, clock, .. } = machine;
        self.state.position = position;
        self.state.clock = clock;
        let kept = if plan.has_context { position.div_ceil(8) } else { 0 };
        open.head = Some(bytes[-first as usize..][..kept as usize].to_vec());
        open.guard = salvage::guard(plan, &open.packet, clock);
        if !is_unchanged {
            // The file changed since its headers were walked: report the packet as cut.
            open.packet.present = 0;
            self.state.position = 0;
        }
        if self.scan.is_growing() && open.packed.is_none() {
            let place = self.scan.resume_from(&open.packet.input, EVENT_CURSOR);
            let marked = 8 * place.offset.saturating_sub(open.packet.offset) + u64::from(place.bit);
            if place.offset >= open.packet.offset && marked > self.state.position {
                self.state.position = marked;
                self.resume_at(place.clock, open);
            }
        }
    }
}
