//! An event class compiled to literal pieces and the values between them. Text, JSON and CSV all run these.

use tracemill_core::cpu::accelerated;
use tracemill_core::{Event, Locator, Slots, Type, Value};

use super::escape::Quoting;
use super::out::{Literal, Out, Pen, Put};

pub struct Template {
    steps: Vec<(Literal, Op)>,
    end: Literal,
}

/// Writes a value with no fast path of its own.
pub type Render = Box<dyn Fn(&mut Out, Slots<'_>) + Send>;

/// What follows a literal. Most take their value from the next slot.
pub enum Op {
    Unsigned,
    Signed,
    /// With the mask of the bits to show.
    Hex(u64),
    Binary(u32),
    /// A float of so many bits, as `%g`.
    General(u32),
    /// A float of so many bits, as JSON.
    Shortest(u32),
    Text {
        padded: bool,
        quoting: Quoting,
    },
    Blob {
        spaced: bool,
    },
    /// A value of one slot that repeats often, such as an enumeration.
    Cached(Box<Cache>),
    Rendered(Render),
    List(Box<List>),
    /// The slot says which template follows.
    Choice(Vec<Template>),
    Skip(Type),

    /// Goes to the event's own slots.
    Own,
    /// Writes the shared scope, and goes to the event's own slots.
    Shared(Box<Shared>),
    Seek(Box<Locator>),
    Time,
    Cycles,
    Stream(Quoting),
    /// Makes what the template writes a CSV cell, in quotes if it needs them.
    Cell(Box<Template>),
    Nothing,
}

pub struct Cache {
    render: Render,
    entries: Vec<Option<(u64, Literal)>>,
}

/// The text of a shared scope, kept for the events that share it.
pub struct Shared {
    template: Template,
    entries: Vec<((u64, u32), Literal)>,
}

pub struct List {
    pub length: Option<u64>,
    pub first: Literal,
    pub between: Literal,
    /// Whether each element's index follows those.
    pub indexed: bool,
    pub element: Template,
}

#[derive(Default)]
pub struct Builder {
    steps: Vec<(Literal, Op)>,
    pending: Vec<u8>,
}

impl Builder {
    pub fn build(fill: impl FnOnce(&mut Self)) -> Template {
        let mut builder = Self::default();
        fill(&mut builder);
        Template { end: builder.take_pending(), steps: builder.steps }
    }

    pub fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.pending.extend_from_slice(text.as_ref());
        self
    }

    pub fn json(&mut self, text: &str) -> &mut Self {
        let mut out = Out::default();
        out.json_string(text.as_bytes());
        self.text(out.as_bytes())
    }

    pub fn op(&mut self, op: Op) -> &mut Self {
        // Moves write nothing, so the pending text can wait for the next value.
        if !matches!(op, Op::Skip(_) | Op::Own | Op::Seek(_)) {
            let literal = self.take_pending();
            self.steps.push((literal, op));
        } else {
            self.steps.push((Literal::new(""), op));
        }
        self
    }

    /// The pending text as a short literal, after steps for whatever does not fit one.
    fn take_pending(&mut self) -> Literal {
        let pending = std::mem::take(&mut self.pending);
        let mut pieces = pending.chunks(Literal::SHORT).map(Literal::new);
        let last = pieces.next_back();
        self.steps.extend(pieces.map(|piece| (piece, Op::Nothing)));
        last.unwrap_or_else(|| Literal::new(""))
    }
}

impl Op {
    pub fn cached(render: impl Fn(&mut Out, Slots<'_>) + Send + 'static) -> Self {
        Self::Cached(Box::new(Cache { render: Box::new(render), entries: Vec::new() }))
    }

    pub fn shared(template: Template) -> Self {
        Self::Shared(Box::new(Shared { template, entries: Vec::new() }))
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
        self.run(out, event, event.shared_slots());
    }

    #[inline(always)]
    fn run<'a>(&mut self, out: &mut Out, event: Event<'a>, mut slots: Slots<'a>) -> Slots<'a> {
        let mut steps = self.steps.iter_mut();
        // The pen takes steps until one needs more than it can give.
        while let Some(op) = out.with_pen(
            #[inline(always)]
            |pen| {
                for (literal, op) in &mut steps {
                    pen.short_literal(literal);
                    if !pen.is_roomy() || !op.run_short(pen, event, &mut slots) {
                        return Some(op);
                    }
                }
                pen.short_literal(&self.end);
                None
            },
        ) {
            match op {
                Op::Text { padded, quoting } => {
                    let (tail, len) = slots.bytes_and_beyond();
                    out.escaped(tail, len, *padded, *quoting);
                }
                _ => slots = op.run(out, event, slots),
            }
        }
        slots
    }

    #[inline(never)]
    fn nested<'a>(&mut self, out: &mut Out, event: Event<'a>, slots: Slots<'a>) -> Slots<'a> {
        self.run(out, event, slots)
    }
}

impl Op {
    /// Writes the value if it is sure to be short, and says whether it did.
    #[inline(always)]
    fn run_short<'a>(&self, pen: &mut Pen<'_>, event: Event<'a>, slots: &mut Slots<'a>) -> bool {
        let mut ahead = *slots;
        match self {
            Self::Unsigned => pen.unsigned(ahead.take()),
            Self::Signed => pen.signed(ahead.take() as i64),
            Self::Hex(mask) => pen.hex(ahead.take() & *mask),
            Self::Binary(bits) => pen.binary(ahead.take(), *bits),
            Self::Own => ahead = event.slots(),
            Self::Nothing => {}
            Self::Blob { .. } if ahead.take() as u32 == 0 => {}
            Self::Cached(cache) => match cache.known(ahead.take()) {
                Some(text) if text.is_short() => pen.short_literal(text),
                _ => return false,
            },
            Self::Shared(shared) => match shared.known(event) {
                Some(text) if text.is_short() => {
                    pen.short_literal(text);
                    ahead = event.slots();
                }
                _ => return false,
            },
            _ => return false,
        }
        *slots = ahead;
        true
    }

    #[inline(never)]
    fn run<'a>(&mut self, out: &mut Out, event: Event<'a>, mut slots: Slots<'a>) -> Slots<'a> {
        match self {
            Self::General(bits) => out.general(Type::float(*bits, slots.take())),
            Self::Shortest(bits) => match Type::float(*bits, slots.take()) {
                number if number.is_finite() => out.bytes(ryu::Buffer::new().format_finite(number).as_bytes()),
                number if number.is_nan() => out.bytes(b"\"NaN\""),
                number => out.bytes(if number > 0.0 { b"\"Infinity\"" } else { b"\"-Infinity\"" }),
            },
            Self::Blob { spaced } => out.hex_bytes(slots.bytes(), *spaced),
            Self::Rendered(render) => {
                render(out, slots);
                slots.advance(1);
            }
            Self::List(list) => {
                slots = accelerated(
                    #[inline(always)]
                    |_| list.run(out, event, slots),
                )
            }
            Self::Choice(choices) => slots = choices[slots.take() as usize].nested(out, event, slots),
            Self::Skip(ty) => slots.skip(ty),
            Self::Seek(locator) => slots = locator.slots(event),
            Self::Time => out.wide(event.time()),
            Self::Cycles => out.unsigned(event.record().cycles),
            Self::Stream(quoting) => out.escaped(event.stream().as_bytes(), event.stream().len(), false, *quoting),
            Self::Cell(template) => {
                let start = out.len();
                slots = template.nested(out, event, slots);
                super::csv::make_cell(out, start);
            }
            Self::Cached(cache) => cache.write(out, &mut slots),
            Self::Shared(shared) => {
                shared.write(out, event);
                slots = event.slots();
            }
            _ => assert!(out.with_pen(|pen| self.run_short(pen, event, &mut slots)), "a step has no way to run"),
        }
        slots
    }
}

impl List {
    #[inline(always)]
    fn run<'a>(&mut self, out: &mut Out, event: Event<'a>, mut slots: Slots<'a>) -> Slots<'a> {
        for index in 0..self.length.unwrap_or_else(|| slots.take()) {
            out.with_pen(
                #[inline(always)]
                |pen| {
                    pen.short_literal(if index == 0 { &self.first } else { &self.between });
                    if self.indexed {
                        pen.unsigned(index);
                    }
                },
            );
            slots = self.element.run(out, event, slots);
        }
        slots
    }
}

impl Shared {
    const SIZE: usize = 32;

    #[inline(always)]
    fn known(&self, event: Event<'_>) -> Option<&Literal> {
        let key = event.batch().shared_key(event.record());
        self.entries.get(key.0 as usize % Self::SIZE).filter(|entry| entry.0 == key).map(|entry| &entry.1)
    }

    fn write(&mut self, out: &mut Out, event: Event<'_>) {
        if let Some(text) = self.known(event) {
            return out.literal(text);
        }
        let (key, start) = (event.batch().shared_key(event.record()), out.len());
        self.template.nested(out, event, event.shared_slots());
        if !event.record().class.is_transient() {
            self.entries.resize_with(Self::SIZE, || ((0, 0), Literal::new("")));
            self.entries[key.0 as usize % Self::SIZE] = (key, Literal::new(&out.as_bytes()[start..]));
        }
    }
}

impl Cache {
    const SIZE: usize = 64;

    #[inline(always)]
    fn index(slot: u64) -> usize {
        (slot ^ slot >> 6 ^ slot >> 12) as usize % Self::SIZE
    }

    #[inline(always)]
    fn known(&self, slot: u64) -> Option<&Literal> {
        self.entries.get(Self::index(slot))?.as_ref().filter(|entry| entry.0 == slot).map(|entry| &entry.1)
    }

    fn write(&mut self, out: &mut Out, slots: &mut Slots<'_>) {
        let (before, slot) = (*slots, slots.take());
        match self.known(slot) {
            Some(text) => out.literal(text),
            None => self.fill(out, before, slot, Self::index(slot)),
        }
    }

    #[cold]
    fn fill(&mut self, out: &mut Out, slots: Slots<'_>, slot: u64, index: usize) {
        let start = out.len();
        (self.render)(out, slots);
        self.entries.resize(self.entries.len().max(index + 1), None);
        self.entries[index] = Some((slot, Literal::new(&out.as_bytes()[start..])));
    }
}
