//! An event class compiled to literal pieces and the values between them. Text, JSON and CSV all run these.

use std::slice::IterMut;

use tracemill_core::cpu::accelerated;
use tracemill_core::{Array, Event, Int, Locator, Slots, Type, Value};

use super::cell::{double_quotes, make_cell};
use super::escape::Quoting;
use super::memo::Memo;
use super::out::{Literal, Out, Pen, Put};
use super::times::Times;

/// The most text in one step, and with the value that follows it.
const PIECE: usize = 32;
const STEP_BYTES: usize = PIECE + Literal::SHORT;
/// Arrays of up to this many numbers are written out, so that they need no indexes.
const UNROLLED: u64 = 16;

/// It starts at an event's own slots.
pub struct Template {
    steps: Box<[Step]>,
    end: Piece,
}

struct Step(Piece, Op);

struct Piece([u8; PIECE], usize);

/// Writes a value with no fast path of its own.
pub type Render = Box<dyn Fn(&mut Out, Slots<'_>) + Send>;

/// What follows a literal. Most take their value from the next slot.
#[repr(u8)]
pub enum Op {
    Unsigned,
    /// Unsigned, and most likely below 1,000.
    Small,
    Signed,
    /// With the mask of the bits to show.
    Hex(u64),
    HexByte,
    Binary(u32),
    /// A float of so many bits, as `%g`.
    General(u32),
    /// A float as JSON. One that is not finite is a string, between `quote`s.
    Shortest {
        bits: u32,
        quote: &'static str,
    },
    Text {
        padded: bool,
        quoting: Quoting,
    },
    Blob {
        spaced: bool,
    },
    /// A value of one slot that repeats often, such as an enumeration.
    Cached(Box<(Render, Memo<u64>)>),
    Rendered(Render),
    List(Box<List>),
    /// The slot says which template follows.
    Choice(Box<[Template]>),
    /// Writes the shared scope or the stream's name, whose text is kept for the events that share it.
    Shared(Box<(Template, Memo<(u64, u32)>)>),
    /// The small number in this slot of the shared scope.
    SharedSmall(usize),
    Times(Box<Times>),
    Stream(Quoting),
    /// Makes what the template writes a CSV cell, in quotes if it needs them.
    Cell(Box<Template>),
    /// The [`Out::insertion`].
    Insertion,

    Skip(Box<Type>),
    Seek(Box<Locator>),
    /// Goes to this slot of the shared scope, or else of the event's own.
    SeekFixed(bool, usize),
    /// Makes sure of room for further steps.
    Room,
    Nothing,
}

pub struct List {
    length: Option<u64>,
    /// The text before each element of a short array, if one integer is all that an element has.
    pieces: Vec<Piece>,
    /// For other arrays: the text before each element, whether its index follows that, and the rest.
    first: Literal,
    between: Literal,
    indexed: bool,
    element: Template,
}

#[derive(Default)]
pub struct Builder {
    steps: Vec<Step>,
    pending: Vec<u8>,
    /// The most that the steps since the last [`Op::Room`] write.
    bytes: usize,
    /// Whether JSON is being put between the quotes of a CSV cell, where each quotation mark stands twice.
    is_in_cell: bool,
}

impl Builder {
    pub fn build(fill: impl FnOnce(&mut Self)) -> Template {
        Self::default().part(fill)
    }

    /// A template for an op of this one to hold.
    pub fn part(&self, fill: impl FnOnce(&mut Self)) -> Template {
        let mut builder = Self { is_in_cell: self.is_in_cell, ..Self::default() };
        fill(&mut builder);
        Template { end: builder.take_pending(), steps: builder.steps.into() }
    }

    /// The JSON that `fill` adds, as a CSV cell in quotes.
    pub fn json_cell(&mut self, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.text("\"").is_in_cell = true;
        fill(self);
        self.is_in_cell = false;
        self.text("\"")
    }

    pub fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        for &byte in text.as_ref() {
            let count = if self.is_in_cell && byte == b'"' { 2 } else { 1 };
            self.pending.extend(std::iter::repeat_n(byte, count));
        }
        self
    }

    pub fn json(&mut self, text: &str) -> &mut Self {
        let mut out = Out::default();
        out.json_string(text.as_bytes());
        self.text(out.as_bytes())
    }

    pub fn op(&mut self, op: Op) -> &mut Self {
        let piece = self.take_pending();
        self.push(piece, if self.is_in_cell { op.in_cell() } else { op });
        self
    }

    pub fn seek(&mut self, field: &Locator) -> &mut Self {
        let offset = field.fixed_offset();
        self.op(offset.map_or_else(|| Op::Seek(Box::new(field.clone())), |offset| Op::SeekFixed(field.shared, offset)))
    }

    /// An array's elements. Each has `first` or `between`, its index if `indexed`, and what `element` adds.
    pub fn list(
        &mut self,
        array: &Array,
        [first, between]: [&str; 2],
        indexed: bool,
        element: impl Fn(&mut Self),
    ) -> &mut Self {
        let nth = |builder: &mut Self, index: u64| {
            builder.text(if index == 0 { first } else { between });
            element(builder.text(if indexed { index.to_string() } else { String::new() }));
        };
        let is_number = matches!(array.element, Type::Int(_) | Type::Float(_));
        if let Some(length) = array.length.filter(|&length| is_number && length <= UNROLLED) {
            (0..length).for_each(|index| nth(self, index));
            return self;
        }
        let alone = |index| {
            let Template { steps, end } = self.part(|builder| nth(builder, index));
            let [Step(piece, op)] = *Box::<[_; 1]>::try_from(steps).ok()?;
            (end.1 == 0 && op.is_integer()).then_some(piece)
        };
        let pieces = (0..UNROLLED).take_while(|_| is_number).map_while(alone).collect();
        let ([first, between], element) = ([first, between].map(Literal::new), self.part(&element));
        self.op(Op::List(Box::new(List { length: array.length, pieces, first, between, indexed, element })))
    }

    fn push(&mut self, piece: Piece, op: Op) {
        let bytes = STEP_BYTES * if let Op::List(list) = &op { 1 + list.pieces.len() } else { 1 };
        // A line's stamp and its end take a step's worth each.
        if self.bytes + bytes > Pen::ROOM - 2 * STEP_BYTES {
            self.steps.push(Step(Piece::new(b""), Op::Room));
            self.bytes = 0;
        }
        self.bytes += bytes;
        self.steps.push(Step(piece, op));
    }

    /// The end of the pending text, after steps for whatever does not fit one piece.
    fn take_pending(&mut self) -> Piece {
        let pending = std::mem::take(&mut self.pending);
        let mut pieces = pending.chunks(PIECE).map(Piece::new);
        let last = pieces.next_back();
        pieces.for_each(|piece| self.push(piece, Op::Nothing));
        last.unwrap_or_else(|| Piece::new(b""))
    }
}

impl Piece {
    fn new(text: &[u8]) -> Self {
        let mut piece = Self([0; PIECE], text.len());
        piece.0[..text.len()].copy_from_slice(text);
        piece
    }
}

impl Op {
    pub fn decimal(int: &Int) -> Self {
        match int {
            Int { signed: true, .. } => Self::Signed,
            Int { bits: ..=9, .. } => Self::Small,
            _ => Self::Unsigned,
        }
    }

    pub fn cached(render: impl Fn(&mut Out, Slots<'_>) + Send + 'static) -> Self {
        Self::Cached(Box::new((Box::new(render), Memo::default())))
    }

    pub fn times(between: &'static str) -> Self {
        Self::Times(Box::new(Times::new(between)))
    }

    pub fn boolean() -> Self {
        Self::cached(|out, mut slots| out.bytes(if slots.take() == 0 { b"false" } else { b"true" }))
    }

    pub fn shared(template: Template) -> Self {
        Self::Shared(Box::new((template, Memo::default())))
    }

    /// The op that writes the same JSON with its quotation marks doubled. The templates that it holds do so already.
    fn in_cell(self) -> Self {
        let doubling = |render: Render| -> Render {
            Box::new(move |out, slots| {
                let start = out.len();
                render(out, slots);
                double_quotes(out, start);
            })
        };
        match self {
            Self::Text { padded, .. } => Self::Text { padded, quoting: Quoting::JsonInCell },
            Self::Shortest { bits, .. } => Self::Shortest { bits, quote: "\"\"" },
            Self::Cached(cache) => Self::Cached(Box::new((doubling(cache.0), cache.1))),
            Self::Rendered(render) => Self::Rendered(doubling(render)),
            other => other,
        }
    }

    /// Any value of one slot, as it displays.
    pub fn displayed(ty: &Type) -> Self {
        let ty = ty.clone();
        Self::Rendered(Box::new(move |out, slots| out.display(Value::read(&ty, slots))))
    }
}

impl Template {
    #[inline(always)]
    pub fn write(&mut self, out: &mut Out, event: Event<'_>) {
        self.write_after(out, event, event.slots(), |_| {});
    }

    /// Takes its values from `slots` and gives the rest. `start` may write at most [`Literal::SHORT`] bytes first.
    #[inline(always)]
    pub fn write_after<'a>(
        &mut self,
        out: &mut Out,
        event: Event<'a>,
        mut slots: Slots<'a>,
        start: impl FnOnce(&mut Pen<'_>),
    ) -> Slots<'a> {
        let mut steps = self.steps.iter_mut();
        let stopped = out.with_pen(
            #[inline(always)]
            |pen| {
                start(pen);
                run_short(&mut steps, &self.end, pen, event, &mut slots)
            },
        );
        if stopped.is_some() { run(stopped, steps, &self.end, out, event, slots) } else { slots }
    }

    /// The same from the event's first slot, with the text for its [`Op::Insertion`].
    #[inline(always)]
    pub fn write_inserting(&mut self, out: &mut Out, event: Event<'_>, text: &[u8], start: impl FnOnce(&mut Pen<'_>)) {
        let mut slots = event.slots();
        let mut steps = self.steps.iter_mut();
        let mut stopped = out.with_pen(
            #[inline(always)]
            |pen| {
                start(pen);
                run_short(&mut steps, &self.end, pen, event, &mut slots)
            },
        );
        if matches!(stopped, Some(Op::Insertion)) {
            out.bytes(text);
            stopped = out.with_pen(
                #[inline(always)]
                |pen| run_short(&mut steps, &self.end, pen, event, &mut slots),
            );
        }
        if stopped.is_some() {
            text.clone_into(&mut out.insertion);
            run(stopped, steps, &self.end, out, event, slots);
        }
    }

    #[inline(always)]
    fn nested<'a>(&mut self, out: &mut Out, event: Event<'a>, slots: Slots<'a>) -> Slots<'a> {
        run(None, self.steps.iter_mut(), &self.end, out, event, slots)
    }
}

/// Takes steps until one needs more than a pen can give, and gives its value's op.
#[inline(always)]
fn run_short<'a, 's>(
    steps: &mut IterMut<'s, Step>,
    end: &Piece,
    pen: &mut Pen<'_>,
    event: Event<'a>,
    slots: &mut Slots<'a>,
) -> Option<&'s mut Op> {
    for Step(piece, op) in steps {
        pen.put(&piece.0, piece.1);
        if !op.run_short(pen, event, slots) {
            return Some(op);
        }
    }
    pen.put(&end.0, end.1);
    None
}

/// Takes all the steps, after the op at which a pen has stopped.
#[inline(never)]
fn run<'a, 's>(
    mut stopped: Option<&'s mut Op>,
    mut steps: IterMut<'s, Step>,
    end: &Piece,
    out: &mut Out,
    event: Event<'a>,
    mut slots: Slots<'a>,
) -> Slots<'a> {
    accelerated(
        #[inline(always)]
        move |_| loop {
            if let Some(op) = stopped {
                slots = op.run_long(out, event, slots);
            }
            stopped = out.with_pen(
                #[inline(always)]
                |pen| run_short(&mut steps, end, pen, event, &mut slots),
            );
            if stopped.is_none() {
                return slots;
            }
        },
    )
}

#[inline(always)]
fn slot_hash(slot: u64) -> u64 {
    slot ^ slot >> 6 ^ slot >> 12
}

impl Op {
    fn is_integer(&self) -> bool {
        matches!(self, Self::Unsigned | Self::Small | Self::Signed | Self::Hex(_) | Self::HexByte)
    }

    /// Writes the value if it is sure to fit the room that its step counts on, and says whether it did.
    #[inline(always)]
    fn run_short<'a>(&self, pen: &mut Pen<'_>, event: Event<'a>, slots: &mut Slots<'a>) -> bool {
        let mut ahead = *slots;
        match self {
            Self::Unsigned => pen.unsigned(ahead.take()),
            Self::Small => pen.small(ahead.take()),
            Self::Signed => pen.signed(ahead.take() as i64),
            Self::Hex(mask) => pen.hex(ahead.take() & *mask),
            Self::HexByte => pen.hex_byte(ahead.take() as u8),
            Self::Binary(bits) => pen.binary(ahead.take(), *bits),
            Self::List(list) => {
                let length = list.length.unwrap_or_else(|| ahead.take()) as usize;
                let Some(pieces) = list.pieces.get(..length) else { return false };
                let (element, values) = (&list.element.steps, ahead.take_many(length));
                pen.apart(move |pen| List::run_short(pen, pieces, element, values));
            }
            Self::Text { padded, .. } => {
                let (tail, len) = ahead.bytes_and_beyond();
                if !pen.plain_text(tail, len, *padded) {
                    return false;
                }
            }
            Self::Blob { spaced } => {
                let (tail, len) = ahead.bytes_and_beyond();
                if len > 0 {
                    let Some(words) = tail.first_chunk::<16>().filter(|words| len <= words.len()) else { return false };
                    pen.apart(move |pen| {
                        let counts = [len.min(8), len.saturating_sub(8)];
                        words
                            .as_chunks()
                            .0
                            .iter()
                            .zip(counts)
                            .for_each(|(word, count)| pen.hex_word(word, count, *spaced));
                    });
                }
            }
            Self::Cached(cache) => {
                let slot = ahead.take();
                let Some(text) = cache.1.get(slot_hash(slot), slot).filter(|text| text.is_short()) else {
                    return false;
                };
                pen.short_literal(text);
            }
            Self::Shared(shared) => {
                let key = event.batch().shared_key(event.record());
                let Some(text) = shared.1.get(key.0, key).filter(|text| text.is_short()) else { return false };
                pen.short_literal(text);
            }
            Self::SharedSmall(offset) => {
                let mut shared = event.shared_slots();
                shared.advance(*offset);
                pen.small(shared.take());
            }
            Self::SeekFixed(is_shared, offset) => {
                ahead = if *is_shared { event.shared_slots() } else { event.slots() };
                ahead.advance(*offset);
            }
            Self::Times(times) => {
                if !times.write_usual(pen, event.time(), event.record().cycles) {
                    return false;
                }
            }
            Self::Nothing => {}
            Self::General(_)
            | Self::Shortest { .. }
            | Self::Rendered(_)
            | Self::Choice(_)
            | Self::Stream(_)
            | Self::Cell(_)
            | Self::Insertion
            | Self::Skip(_)
            | Self::Seek(_)
            | Self::Room => return false,
        }
        *slots = ahead;
        true
    }

    /// Writes what [`Op::run_short`] did not.
    #[inline(never)]
    fn run_long<'a>(&mut self, out: &mut Out, event: Event<'a>, mut slots: Slots<'a>) -> Slots<'a> {
        let start = out.len();
        match self {
            Self::General(bits) => out.general(Type::float(*bits, slots.take())),
            Self::Shortest { bits, quote } => match Type::float(*bits, slots.take()) {
                number if number.is_finite() => out.bytes(ryu::Buffer::new().format_finite(number).as_bytes()),
                number if number.is_nan() => out.display(format_args!("{quote}NaN{quote}")),
                number if number > 0.0 => out.display(format_args!("{quote}Infinity{quote}")),
                _ => out.display(format_args!("{quote}-Infinity{quote}")),
            },
            Self::Text { padded, quoting } => {
                let (tail, len) = slots.bytes_and_beyond();
                out.escaped(tail, len, *padded, *quoting);
            }
            Self::Blob { spaced } => out.hex_bytes(slots.bytes(), *spaced),
            Self::Cached(cache) => {
                let (before, slot) = (slots, slots.take());
                if let Some(text) = cache.1.get(slot_hash(slot), slot) {
                    out.literal(text);
                } else {
                    cache.0(out, before);
                    cache.1.insert(slot_hash(slot), slot, &out.as_bytes()[start..]);
                }
            }
            Self::Rendered(render) => {
                render(out, slots);
                slots.advance(1);
            }
            Self::List(list) => slots = list.run(out, event, slots),
            Self::Choice(choices) => slots = choices[slots.take() as usize].nested(out, event, slots),
            Self::Shared(shared) => {
                let key = event.batch().shared_key(event.record());
                if let Some(text) = shared.1.get(key.0, key) {
                    out.literal(text);
                } else {
                    shared.0.nested(out, event, event.shared_slots());
                    if !event.record().class.is_transient() {
                        shared.1.insert(key.0, key, &out.as_bytes()[start..]);
                    }
                }
            }
            Self::Times(times) => times.write(out, event.time(), event.record().cycles),
            Self::Stream(quoting) => out.escaped(event.stream().as_bytes(), event.stream().len(), false, *quoting),
            Self::Cell(template) => {
                slots = template.nested(out, event, slots);
                make_cell(out, start);
            }
            Self::Insertion => {
                let text = std::mem::take(&mut out.insertion);
                out.bytes(&text);
                out.insertion = text;
            }
            Self::Skip(ty) => slots.skip(ty),
            Self::Seek(locator) => slots = locator.slots(event),
            Self::Room => {}
            Self::Unsigned
            | Self::Small
            | Self::Signed
            | Self::Hex(_)
            | Self::HexByte
            | Self::Binary(_)
            | Self::SharedSmall(_)
            | Self::SeekFixed(..)
            | Self::Nothing => unreachable!("these are always short"),
        }
        slots
    }
}

impl List {
    #[inline(always)]
    fn run_short(pen: &mut Pen<'_>, pieces: &[Piece], element: &[Step], values: &[u64]) {
        #[inline(always)]
        fn each(pen: &mut Pen<'_>, pieces: &[Piece], values: &[u64], write: impl Fn(&mut Pen<'_>, u64)) {
            for (piece, &value) in pieces.iter().zip(values) {
                pen.put(&piece.0, piece.1);
                write(pen, value);
            }
        }
        match element.first().map(|step| &step.1) {
            Some(Op::Signed) => each(pen, pieces, values, |pen, value| pen.signed(value as i64)),
            Some(Op::Hex(mask)) => each(pen, pieces, values, |pen, value| pen.hex(value & mask)),
            Some(Op::HexByte) => each(pen, pieces, values, |pen, value| pen.hex_byte(value as u8)),
            Some(Op::Small) => each(pen, pieces, values, |pen, value| pen.small(value)),
            _ => each(pen, pieces, values, |pen, value| pen.unsigned(value)),
        }
    }

    #[inline(never)]
    fn run<'a>(&mut self, out: &mut Out, event: Event<'a>, mut slots: Slots<'a>) -> Slots<'a> {
        for index in 0..self.length.unwrap_or_else(|| slots.take()) {
            out.literal(if index == 0 { &self.first } else { &self.between });
            if self.indexed {
                out.small(index);
            }
            slots = self.element.write_after(out, event, slots, |_| {});
        }
        slots
    }
}
