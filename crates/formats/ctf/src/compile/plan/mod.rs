//! Compiles field types to flat steps. Neighbouring fixed-size fields become one [`Run`] with constant offsets.

#[cfg(test)]
mod tests;

use tracemill_core::{Batch, ByteOrder, RangeIndex};

use crate::compile::group::Group;
use crate::compile::links::Linked;
use crate::compile::load::{Load, RUN_BYTES, RunBytes, RunExtra};
use crate::metadata::model::{Encoding, Field, Length, Register, Role, Root, Scalar, Shape};

/// Fixed arrays of up to this many scalars become part of a run.
const UNROLLED: u64 = 16;

pub type Steps = Box<[Step]>;

pub enum Step {
    Run(Run),
    /// NUL-terminated UTF-8.
    Text {
        store: bool,
    },
    /// Counted bytes, or with no count, text of wider units that ends at a NUL.
    Bytes {
        count: Option<Count>,
        encoding: Encoding,
        store: bool,
    },
    /// An array of whole-byte scalars.
    Numbers {
        count: Count,
        bytes: usize,
        load: Load,
        store: bool,
    },
    Array {
        count: Count,
        least_bits: u64,
        body: Steps,
        store: bool,
    },
    /// A scalar that no run can take: at an unknown bit, wide, reversed, or of variable length.
    Scalar {
        scalar: Box<Scalar>,
        saves: Box<[usize]>,
        store: bool,
    },
    /// Takes the first branch that has the selector, or else `otherwise`.
    Select {
        register: usize,
        signed: bool,
        branches: Branches,
        otherwise: Option<Branch>,
        store: bool,
    },
    Union(Box<[Steps]>),
    /// Extends the low bits in the scratch register to a clock: the stream's own, or that in a register.
    Tick {
        clock: Option<usize>,
        /// `None` for an integer of variable length, which has seven for each of its bytes.
        bits: Option<u32>,
    },
    /// Keeps the position in a register.
    Locate(usize),
    /// Stores a register's value.
    Store(usize),
    /// The byte order changes here, which it may only do between bytes.
    Boundary,
    /// The event class of this id cannot be decoded.
    Undecodable(u64),
}

/// The options of a variant, or the content of an optional.
pub struct Branches {
    all: Box<[Branch]>,
    /// Only where there are too many ranges to try each.
    index: Option<Box<RangeIndex>>,
}

impl Branches {
    const TRIED_RANGES: usize = 16;

    fn new(all: Vec<Branch>) -> Self {
        let count: usize = all.iter().map(|branch| branch.ranges.len()).sum();
        let index = || Box::new(RangeIndex::new(all.iter().map(|branch| &branch.ranges[..])));
        Self { index: (count > Self::TRIED_RANGES).then(index), all: all.into() }
    }

    /// The first branch that has the selector's value.
    #[inline(always)]
    pub fn select(&self, value: i128) -> Option<&Branch> {
        match &self.index {
            Some(index) => index.first(value).map(|place| &self.all[place]),
            None => self.all.iter().find(|branch| branch.ranges.iter().any(|r| r.0 <= value && value <= r.1)),
        }
    }
}

pub struct Branch {
    pub ranges: Box<[(i128, i128)]>,
    pub slot: u64,
    pub body: Steps,
}

#[derive(Clone, Copy)]
pub enum Count {
    Fixed(u64),
    Register(usize),
}

/// An alignment, then fields of fixed size.
#[derive(Default)]
pub struct Run {
    /// The alignment less one.
    pub mask: u64,
    pub bits: u64,
    /// One for each slot.
    pub loads: Vec<Load>,
    pub extras: Vec<RunExtra>,
    /// The same slots four at a time, where that is worth the memory.
    pub groups: Vec<Group>,
}

impl Run {
    /// Keeps the values that later steps need.
    #[inline(always)]
    pub fn save(&self, bytes: &RunBytes, registers: &mut [u64]) {
        for extra in &self.extras {
            if let RunExtra::Save(register, load) = extra {
                registers[*register] = load.read(bytes);
            }
        }
    }
}

/// What the compiler knows of the position: it is `remainder` past a multiple of `modulus` bits.
#[derive(Clone, Copy)]
pub struct Known {
    modulus: u64,
    remainder: u64,
    /// The byte order of the last scalar.
    order: Option<ByteOrder>,
}

impl Known {
    pub const NOTHING: Self = Self::aligned(1);
    pub const BYTE: Self = Self::aligned(8);

    const fn aligned(modulus: u64) -> Self {
        Self { modulus, remainder: 0, order: None }
    }

    /// The bit within its byte.
    fn phase(self) -> Option<u64> {
        (self.modulus >= 8).then_some(self.remainder % 8)
    }

    /// What holds on either of two paths.
    fn meet(self, other: Self) -> Self {
        let agreed = 1 << (self.remainder ^ other.remainder).trailing_zeros().min(62);
        let modulus = self.modulus.min(other.modulus).min(agreed);
        Self { modulus, remainder: self.remainder % modulus, order: self.order.filter(|_| self.order == other.order) }
    }
}

pub struct Compiler<'a> {
    linked: &'a Linked,
    /// The stream's clocks, its own first.
    clocks: &'a [String],
    root: Root,
    pub known: Known,
    steps: Vec<Step>,
    run: Run,
    /// The bit within its byte at which the run starts.
    run_phase: u64,
}

impl<'a> Compiler<'a> {
    pub fn new(linked: &'a Linked, clocks: &'a [String], known: Known) -> Self {
        let run_phase = known.phase().unwrap_or(0);
        Self { linked, clocks, root: Root::Payload, known, steps: Vec::new(), run: Run::default(), run_phase }
    }

    /// Adds a root. `store` says, by the index of a member, whether its value is wanted.
    pub fn root(&mut self, field: &Option<Field>, root: Root, store: impl Fn(usize) -> bool) -> &mut Self {
        self.root = root;
        if let Some(field) = field {
            self.align(field.align);
            for (index, part) in field.parts().iter().enumerate() {
                self.field(&part.field, store(index) && self.linked.is_stored(part, root));
            }
        }
        self
    }

    /// Stores the values of the stream's further clocks.
    pub fn further_clocks(&mut self) {
        for index in 1..self.clocks.len() {
            self.push(Step::Store(self.linked.registers() + index));
        }
    }

    pub fn finish(&mut self) -> Steps {
        self.flush();
        std::mem::take(&mut self.steps).into()
    }

    fn flush(&mut self) {
        let run = std::mem::take(&mut self.run);
        if run.bits > 0 || run.mask > 0 || !run.loads.is_empty() {
            self.steps.push(Step::Run(run));
        }
        self.run_phase = self.known.phase().unwrap_or(0);
    }

    fn push(&mut self, step: Step) {
        self.flush();
        self.steps.push(step);
    }

    /// Adds a step of varying size, after which only `known` holds.
    fn push_varying(&mut self, step: Step, known: Known) {
        self.known = known;
        self.push(step);
    }

    fn advance(&mut self, bits: u64) {
        self.run.bits += bits;
        self.known.remainder = (self.known.remainder + bits) % self.known.modulus;
    }

    fn align(&mut self, align: u64) {
        if align <= self.known.modulus {
            return self.advance(self.known.remainder.wrapping_neg() % align);
        }
        self.known = Known { order: self.known.order, ..Known::aligned(align) };
        if self.run.bits > 0 || !self.run.loads.is_empty() {
            self.flush();
        }
        self.run.mask = align - 1;
        self.run_phase = 0;
    }

    fn nested(&self, field: &Field, known: Known, store: bool) -> (Steps, Known) {
        let mut inner = Self { root: self.root, ..Self::new(self.linked, self.clocks, known) };
        inner.field(field, store);
        (inner.finish(), inner.known)
    }

    fn field(&mut self, field: &Field, store: bool) {
        if let Shape::Array(Length::Prefix(prefix), _) | Shape::Text(Some(Length::Prefix(prefix)), _) = &field.shape {
            self.align(prefix.align);
            if let Some(scalar) = prefix.scalar() {
                self.scalar(scalar, vec![Register::Scratch as usize], false);
            }
            self.align(field.children().next().map_or(8, |element| element.align));
        } else {
            self.align(field.align);
        }
        if let (None, [Role::Register(register)]) = (field.scalar(), &field.roles[..]) {
            self.push(Step::Locate(*register as usize));
        }
        match &field.shape {
            Shape::Null => {}
            Shape::Scalar(scalar) => self.scalar_with_roles(field, scalar, store),
            Shape::Text(None, Encoding::Utf8) => self.push_varying(Step::Text { store }, Known::BYTE),
            Shape::Text(length, encoding) => self.bytes(field, length.as_ref(), *encoding, store),
            Shape::Blob(length) => self.bytes(field, Some(length), Encoding::Utf8, store),
            Shape::Struct(parts) => {
                for part in parts.iter() {
                    self.field(&part.field, store && self.linked.is_stored(part, self.root));
                }
            }
            Shape::Union(parts) => {
                let nested = |part| self.nested(part, self.known, store);
                let stored = |part: &&crate::metadata::model::Part| self.linked.is_stored(part, self.root) || !store;
                let readings = parts.iter().filter(stored).map(|part| nested(&part.field).0).collect();
                self.push_varying(Step::Union(readings), Known::NOTHING);
            }
            Shape::Array(length, element) => self.array(self.count(field, length), element, store),
            Shape::Variant(_, options) => {
                let ranges = &self.linked.link(field).choices;
                self.select(
                    field,
                    options.iter().zip(ranges).map(|(option, r)| (&option.field, &r[..])).collect(),
                    store,
                );
            }
            Shape::Optional(_, ranges, content) if ranges.is_empty() => {
                self.select(field, vec![(content, &[(1, i128::MAX)])], store)
            }
            Shape::Optional(_, ranges, content) => self.select(field, vec![(content, ranges)], store),
            Shape::Unknown(_) => self.push(Step::Undecodable(u64::MAX)),
        }
    }

    fn count(&self, field: &Field, length: &Length) -> Count {
        match length {
            Length::Fixed(count) => Count::Fixed(*count),
            Length::Field(_) => Count::Register(self.linked.link(field).register),
            Length::Prefix(_) => Count::Register(Register::Scratch as usize),
        }
    }

    fn scalar_with_roles(&mut self, field: &Field, scalar: &Scalar, store: bool) {
        let mut saves = self.linked.saves(field).to_vec();
        let mut ticks = Vec::new();
        for role in &field.roles {
            match role {
                Role::Register(register) => saves.push(*register as usize),
                Role::ClockEnd(name) if self.clocks.first() == Some(name) => saves.push(Register::ClockEnd as usize),
                Role::ClockEnd(_) => {}
                Role::Clock(name) => ticks.extend(self.clocks.iter().position(|clock| clock == name)),
            }
        }
        if !ticks.is_empty() {
            saves.push(Register::Scratch as usize);
        }
        self.scalar(scalar, saves, store);
        for index in ticks {
            let clock = (index > 0).then(|| self.linked.registers() + index);
            self.push(Step::Tick { clock, bits: scalar.bits });
        }
    }

    fn scalar(&mut self, scalar: &Scalar, saves: Vec<usize>, store: bool) {
        let order = scalar.order.unwrap_or(self.linked.class().order);
        if self.known.order.replace(order).is_some_and(|last| last != order) && self.known.phase() != Some(0) {
            self.push(Step::Boundary);
        }
        if self.run_phase + self.run.bits >= 8 * (RUN_BYTES as u64 - 1) {
            self.flush();
        }
        let fits = self.known.phase().is_some() && scalar.unit.is_none();
        match (Load::new(scalar, order, self.run_phase + self.run.bits).filter(|_| fits), scalar.bits) {
            (Some(load), Some(bits)) => {
                if store {
                    self.run.loads.push(load);
                }
                self.run.extras.extend(saves.into_iter().map(|register| RunExtra::Save(register, load)));
                self.advance(bits.into());
            }
            (_, bits) => {
                let mut known = if scalar.unit.is_some() { Known::NOTHING } else { self.known };
                known = bits.map_or(Known::BYTE, |bits| Known {
                    remainder: (known.remainder + u64::from(bits)) % known.modulus,
                    ..known
                });
                let scalar = Box::new(Scalar { order: Some(order), ..scalar.clone() });
                self.push_varying(Step::Scalar { scalar, saves: saves.into(), store }, known);
            }
        }
    }

    fn bytes(&mut self, field: &Field, length: Option<&Length>, encoding: Encoding, store: bool) {
        let count = length.map(|length| self.count(field, length));
        if let (Some(Count::Fixed(count @ ..0x10000)), Encoding::Utf8, Some(0)) = (count, encoding, self.known.phase())
        {
            if self.run.bits >= 1 << 20 {
                self.flush();
            }
            if store {
                let slot = Batch::reference(((self.run_phase + self.run.bits) / 8) as usize, count as usize);
                self.run.extras.push(RunExtra::Reference(self.run.loads.len(), slot));
                self.run.loads.push(Load::default());
            }
            return self.advance(count * 8);
        }
        let known = self.known.meet(Known { remainder: self.known.remainder + 8, ..self.known });
        self.push_varying(Step::Bytes { count, encoding, store }, known);
    }

    fn array(&mut self, count: Count, element: &Field, store: bool) {
        if let (Count::Fixed(count @ ..=UNROLLED), Some(_)) = (count, element.scalar()) {
            for _ in 0..count {
                self.field(element, store);
            }
            return;
        }
        if let Some(scalar) = element.scalar().filter(|_| element.roles.is_empty())
            && let Some(bits) = scalar.bits.map(u64::from).filter(|bits| bits % element.align.max(8) == 0)
            && let Some(load) = Load::new(scalar, self.linked.class().order, 0).filter(|_| scalar.unit.is_none())
            && self.known.modulus >= element.align.max(8)
            && self.known.remainder.is_multiple_of(element.align.max(8))
        {
            let known = self.known.meet(Known { remainder: self.known.remainder + bits, ..self.known });
            return self.push_varying(Step::Numbers { count, bytes: bits as usize / 8, load, store }, known);
        }
        let (body, after) = self.nested(element, Known::NOTHING, store);
        self.push_varying(Step::Array { count, least_bits: element.least_bits(), body, store }, self.known.meet(after));
    }

    fn select(&mut self, field: &Field, options: Vec<(&Field, &[(i128, i128)])>, store: bool) {
        let link = self.linked.link(field);
        let optional = matches!(field.shape, Shape::Optional(..));
        let mut branches = Vec::new();
        let mut known = optional.then_some(self.known);
        for (index, (option, ranges)) in options.into_iter().enumerate() {
            let (body, after) = self.nested(option, self.known, store);
            known = Some(known.map_or(after, |known| known.meet(after)));
            branches.push(Branch { ranges: ranges.into(), slot: index as u64 + u64::from(optional), body });
        }
        let otherwise = optional.then(|| Branch { ranges: [].into(), slot: 0, body: [].into() });
        let branches = Branches::new(branches);
        let step = Step::Select { register: link.register, signed: link.signed, branches, otherwise, store };
        self.push_varying(step, known.unwrap_or(Known::NOTHING));
    }
}
