//! Runs compiled steps over the bytes of a packet.

use tracemill_core::cpu::Avx2;
use tracemill_core::{Batch, ByteOrder, Extra, Type};
use wide::{CmpEq, i8x16};

use crate::compile::load::{Load, RunBytes, RunExtra};
use crate::compile::plan::{Count, Run, Step};
use crate::decode::gather::extend_within;
use crate::metadata::model::{Encoding, Register, Scalar};

/// A batch ends early once it has this many slots.
pub const BATCH_SLOTS: usize = 1 << 20;
/// The most array elements in one event.
pub const MAX_ELEMENTS: u64 = 1 << 24;
/// The most of them that may take no bits.
pub const MAX_EMPTY_ELEMENTS: u64 = 1 << 16;

/// An array of up to so many bytes takes no branch on its length.
const SHORT_ARRAY: usize = 16;

/// Why decoding stopped. [`Machine::detail`] has the offending value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The data ends before the field does.
    Short,
    UnknownEvent,
    NoOption,
    TooManyElements,
    TooManyPatterns,
    Oversized,
    OrderChange,
    Undecodable,
    /// The event takes no bits, so the stream would never end.
    Empty,
}

pub type Stepped<T = ()> = Result<T, Fault>;

/// What must be kept from one window of a packet to the next.
#[derive(Clone, Default)]
pub struct State {
    /// In bits from the start of the packet.
    pub position: u64,
    pub clock: u64,
    pub registers: Vec<u64>,
}

pub struct Machine<'a> {
    /// The window, followed by [`tracemill_core::Input::SLACK`] spare bytes.
    pub bytes: &'a [u8],
    /// What to add, wrapping, to a byte's place in the packet to get its index in `bytes`.
    pub origin: usize,
    pub position: u64,
    /// The bit at which the window or the packet's content ends.
    pub limit: u64,
    pub clock: u64,
    pub registers: &'a mut [u64],
    pub slots: &'a mut Vec<u64>,
    pub extra: &'a mut Extra,
    /// Array elements so far in this event, weighted.
    pub elements: u64,
    pub detail: u64,
    /// The bits of value in the last integer of variable length.
    leb128_bits: u32,
    /// Whether such an integer is held to the ten bytes that 64 bits need, as other readers hold it.
    pub is_strict: bool,
}

/// Somewhere for the values that nobody wants.
#[derive(Default)]
pub struct Discard {
    pub slots: Vec<u64>,
    pub extra: Extra,
}

/// The clock's value after a field gave its low `bits`.
#[inline(always)]
pub fn extend(clock: u64, low: u64, bits: u32) -> u64 {
    let mask = u64::MAX >> (64 - bits.min(64));
    clock.wrapping_add(low.wrapping_sub(clock) & mask)
}

/// The bytes before the first NUL, if there is one.
#[inline(always)]
pub fn text_length(bytes: &[u8]) -> Option<usize> {
    // Most strings are too short to repay a call.
    let zeros = bytes.first_chunk::<32>().map_or(0, |chunk| {
        let [low, high] = bytemuck::cast::<_, [i8x16; 2]>(*chunk).map(|half| half.cmp_eq(i8x16::ZERO).move_mask());
        low | high << 16
    });
    if zeros != 0 { Some(zeros.trailing_zeros() as usize) } else { memchr::memchr(0, bytes) }
}

/// Appends `length` scalars of `each` bytes. `None` if there is not room for them and for a [`SHORT_ARRAY`].
#[inline(always)]
pub fn append_numbers(bytes: &[u8], length: usize, each: usize, load: &Load, slots: &mut Vec<u64>) -> Option<()> {
    let stored = slots.len() + length;
    let room = slots.capacity() - slots.len();
    match bytes.first_chunk::<SHORT_ARRAY>() {
        _ if room < SHORT_ARRAY || room < length => return None,
        // Lengths vary at random, so a few bytes are widened all at once.
        Some(bytes) if length <= SHORT_ARRAY && load.mask == 0xFF => {
            let mut numbers = [0; SHORT_ARRAY];
            for index in 0..SHORT_ARRAY {
                numbers[index] = (u64::from(bytes[index]) ^ load.sign).wrapping_sub(load.sign);
            }
            slots.extend_from_slice(&numbers);
            slots.truncate(stored);
        }
        _ => {
            let mut numbers = (0..length).map(|at| load.extract(ByteOrder::Little.read::<8>(bytes, at * each)));
            extend_within(slots, length, || numbers.next());
        }
    }
    Some(())
}

impl<'a> Machine<'a> {
    /// A machine for a window whose first `count` bytes are those of the packet from its byte `first` on.
    pub fn new(
        bytes: &'a [u8],
        first: i64,
        count: usize,
        state: &'a mut State,
        slots: &'a mut Vec<u64>,
        extra: &'a mut Extra,
    ) -> Self {
        Self {
            bytes,
            origin: first.wrapping_neg() as usize,
            position: state.position,
            limit: (first + count as i64) as u64 * 8,
            clock: state.clock,
            registers: &mut state.registers,
            slots,
            extra,
            elements: 0,
            detail: 0,
            leb128_bits: 0,
            is_strict: false,
        }
    }

    #[inline(always)]
    pub fn index(&self, bit: u64) -> usize {
        ((bit / 8) as usize).wrapping_add(self.origin)
    }

    /// Aligns, takes `bits`, and gives the index of their first byte and the bytes from there.
    #[inline(always)]
    pub fn take(&mut self, mask: u64, bits: u64) -> Stepped<(usize, &'a RunBytes)> {
        let start = (self.position + mask) & !mask;
        if start + bits > self.limit {
            return Err(Fault::Short);
        }
        self.position = start + bits;
        self.peek(start).ok_or(Fault::Short)
    }

    /// The index of a bit's byte, and the bytes from there.
    #[inline(always)]
    pub fn peek(&self, bit: u64) -> Option<(usize, &'a RunBytes)> {
        let index = self.index(bit);
        Some((index, self.bytes.get(index..)?.first_chunk()?))
    }

    #[inline(always)]
    pub fn run(&mut self, run: &Run) -> Stepped {
        let (index, bytes) = self.take(run.mask, run.bits)?;
        let first = self.slots.len();
        run.loads.iter().for_each(|load| self.slots.push(load.read(bytes)));
        for extra in &run.extras {
            match extra {
                RunExtra::Save(register, load) => self.registers[*register] = load.read(bytes),
                RunExtra::Reference(slot, value) => self.slots[first + slot] = value + Batch::reference(index, 0),
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn steps(&mut self, cpu: Option<Avx2>, steps: &[Step]) -> Stepped {
        for step in steps {
            match step {
                Step::Run(run) if cpu.is_some() && !run.groups.is_empty() => {
                    let (index, bytes) = self.take(run.mask, run.bits)?;
                    for group in &run.groups {
                        group.append(cpu, bytes, Batch::reference(index, 0), self.slots);
                    }
                    run.save(bytes, self.registers);
                }
                Step::Run(run) => self.run(run)?,
                Step::Text { store } => self.text(*store)?,
                Step::Bytes { count: Some(count), encoding: Encoding::Utf8, store }
                    if self.position.is_multiple_of(8) =>
                {
                    let len = self.count(*count, 8)?;
                    self.store(*store, Batch::reference(self.index(self.position), len as usize));
                    self.position += 8 * len;
                }
                Step::Numbers { count, bytes, load, store } => self.numbers(*count, *bytes, load, *store)?,
                _ => self.step(step)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub fn nested(&mut self, steps: &[Step]) -> Stepped {
        self.steps(None, steps)
    }

    /// Takes up to 64 bits at any position.
    pub fn bits(&mut self, bits: u32, order: ByteOrder) -> Stepped<u64> {
        let phase = (self.position % 8) as u32;
        let bytes = *self.take(0, bits.into())?.1.first_chunk().ok_or(Fault::Short)?;
        let word = match order {
            ByteOrder::Big => u128::from_be_bytes(bytes) >> (128 - bits - phase),
            _ => u128::from_le_bytes(bytes) >> phase,
        };
        Ok(word as u64 & u64::MAX >> (64 - bits))
    }

    pub fn fail<T>(&mut self, fault: Fault, detail: u64) -> Stepped<T> {
        self.detail = detail;
        Err(fault)
    }

    #[inline(always)]
    fn text(&mut self, store: bool) -> Stepped {
        let start = self.index(self.position);
        let end = self.index(self.limit);
        let len = self.bytes.get(start..end).and_then(text_length).ok_or(Fault::Short)?;
        self.position += 8 * (len as u64 + 1);
        self.store(store, Batch::reference(start, len));
        Ok(())
    }

    #[inline(always)]
    fn store(&mut self, store: bool, slot: u64) {
        if store {
            self.slots.push(slot);
        }
    }

    /// The count, if that many elements of `bits` each can fit.
    #[inline(always)]
    fn count(&self, count: Count, bits: u64) -> Stepped<u64> {
        let count = match count {
            Count::Fixed(count) => count,
            Count::Register(register) => self.registers[register],
        };
        if count.saturating_mul(bits) > self.limit - self.position { Err(Fault::Short) } else { Ok(count) }
    }

    /// Starts an array: checks its length, and stores it unless it is fixed.
    #[inline(always)]
    fn open_array(&mut self, count: Count, bits: u64, store: bool) -> Stepped<u64> {
        let length = self.count(count, bits)?;
        let weight = if bits == 0 { MAX_ELEMENTS / MAX_EMPTY_ELEMENTS } else { 1 };
        self.elements = self.elements.saturating_add(length.saturating_mul(weight));
        if self.elements > MAX_ELEMENTS {
            return self.fail(Fault::TooManyElements, length);
        }
        self.store(store && matches!(count, Count::Register(_)), length);
        Ok(length)
    }

    #[inline(always)]
    fn numbers(&mut self, count: Count, each: usize, load: &Load, store: bool) -> Stepped {
        let length = self.open_array(count, 8 * each as u64, store)? as usize;
        if store {
            self.slots.reserve(length.max(SHORT_ARRAY));
            append_numbers(&self.bytes[self.index(self.position)..], length, each, load, self.slots);
        }
        self.position += 8 * (length * each) as u64;
        Ok(())
    }

    #[inline(never)]
    fn step(&mut self, step: &Step) -> Stepped {
        match *step {
            Step::Run(_) | Step::Text { .. } | Step::Numbers { .. } => self.nested(std::slice::from_ref(step))?,
            Step::Bytes { count, encoding, store } => self.copied_text(count, encoding, store)?,
            Step::Array { count, least_bits, ref body, store } => {
                for _ in 0..self.open_array(count, least_bits, store)? {
                    self.steps(None, body)?;
                }
            }
            Step::Scalar { ref scalar, ref saves, store } => {
                let slot = self.scalar(scalar)?;
                saves.iter().for_each(|&register| self.registers[register] = slot);
                self.store(store, slot);
            }
            Step::Select { register, signed, ref branches, ref otherwise, store } => {
                let slot = self.registers[register];
                let value = if signed { i128::from(slot as i64) } else { i128::from(slot) };
                let fitting = branches.select(value);
                let Some(branch) = fitting.or(otherwise.as_ref()) else { return self.fail(Fault::NoOption, slot) };
                self.store(store, branch.slot);
                self.nested(&branch.body)?;
            }
            Step::Union(ref readings) => {
                let start = self.position;
                let mut end = self.position;
                for reading in readings {
                    self.position = start;
                    self.nested(reading)?;
                    end = end.max(self.position);
                }
                self.position = end;
            }
            Step::Tick { clock, bits } => {
                let low = self.registers[Register::Scratch as usize];
                let bits = bits.unwrap_or(self.leb128_bits);
                let clock = clock.map_or(&mut self.clock, |register| &mut self.registers[register]);
                *clock = extend(*clock, low, bits);
            }
            Step::Locate(register) => self.registers[register] = self.position,
            Step::Store(register) => self.slots.push(self.registers[register]),
            Step::Boundary if self.position.is_multiple_of(8) => {}
            Step::Boundary => return Err(Fault::OrderChange),
            Step::Undecodable(id) => return self.fail(Fault::Undecodable, id),
        }
        Ok(())
    }

    #[inline(always)]
    fn scalar(&mut self, scalar: &Scalar) -> Stepped<u64> {
        let Some(bits) = scalar.bits else { return self.leb128(scalar.is_signed()) };
        if let Some(unit) = scalar.unit.map(u64::from).filter(|unit| self.position % unit + u64::from(bits) > *unit) {
            self.take(unit - 1, 0)?;
        }
        if bits > 64 {
            return self.wide(scalar, bits);
        }
        let value = self.bits(bits, scalar.order.unwrap_or_default())?;
        let high = if scalar.reversed { value.reverse_bits() } else { value << (64 - bits) };
        Ok(if scalar.is_signed() { (high as i64 >> (64 - bits)) as u64 } else { high >> (64 - bits) })
    }

    /// An integer may take any number of bytes, as long as those past its 64 bits are padding.
    fn leb128(&mut self, signed: bool) -> Stepped<u64> {
        let mut value = 0i128;
        let mut bits = 0;
        loop {
            let byte = self.take(0, 8)?.1[0];
            let digit = byte & 0x7F;
            if bits < 70 {
                value |= i128::from(digit) << bits;
                bits += 7;
            } else if self.is_strict || digit != if signed && value >> 69 == 1 { 0x7F } else { 0 } {
                return Err(Fault::Oversized);
            }
            if byte & 0x80 == 0 {
                break;
            }
        }
        self.leb128_bits = bits;
        let extended = value << (128 - bits) >> (128 - bits);
        let fitting = if signed { i64::try_from(extended).map(|number| number as u64) } else { u64::try_from(value) };
        fitting.map_err(|_| Fault::Oversized)
    }

    #[cold]
    fn wide(&mut self, scalar: &Scalar, bits: u32) -> Stepped<u64> {
        let order = scalar.order.unwrap_or_default();
        self.count(Count::Fixed(1), bits.into())?;
        // From the least significant bit.
        let mut digits = (0..bits).map(|_| self.bits(1, order).map(|bit| bit == 1)).collect::<Stepped<Vec<_>>>()?;
        if (order == ByteOrder::Big) != scalar.reversed {
            digits.reverse();
        }
        let number = |digits: &[bool]| digits.iter().rfold(0u64, |sum, &digit| sum << 1 | u64::from(digit));
        let top = digits[digits.len() - 1];
        Ok(match scalar.ty {
            Type::Bool => digits.contains(&true).into(),
            Type::Float(_) => {
                let exponent_bits = (4.0 * f64::from(bits).log2()).round() as usize - 13;
                let point = digits.len() - 1 - exponent_bits;
                let exponent = number(&digits[point..digits.len() - 1]);
                let fraction = number(&digits[point - 63..point]);
                let power = (exponent as i64 - (1 << (exponent_bits - 1)) + 1).clamp(-2000, 2000) as f64;
                let is_nan = exponent + 1 == 1 << exponent_bits && digits[..point].contains(&true);
                let size = if is_nan { f64::NAN } else { (fraction | 1 << 63) as f64 / 2f64.powi(63) * power.exp2() };
                if top { -size } else { size }.to_bits()
            }
            _ => {
                digits.resize(digits.len().next_multiple_of(8), top && scalar.is_signed());
                self.extra.store(&digits.chunks(8).map(|byte| number(byte) as u8).collect::<Vec<_>>())
            }
        })
    }

    /// Text that cannot be referred to where it stands: it is not UTF-8, or does not start on a byte.
    #[cold]
    fn copied_text(&mut self, count: Option<Count>, encoding: Encoding, store: bool) -> Stepped {
        let (unit, order) = match encoding {
            Encoding::Utf8 => (1, ByteOrder::Little),
            Encoding::Utf16(order) => (2, order),
            Encoding::Utf32(order) => (4, order),
        };
        let len = count.map(|count| self.count(count, 8)).transpose()?;
        let end = len.map(|len| self.position + 8 * len);
        let mut units = Vec::new();
        while len.is_none_or(|len| (units.len() as u64) < len / unit) {
            match self.bits(8 * unit as u32, order)? as u32 {
                0 => break,
                code => units.push(code),
            }
        }
        self.position = end.unwrap_or(self.position);
        let text: Vec<u8> = match encoding {
            Encoding::Utf8 => units.iter().map(|&code| code as u8).collect(),
            Encoding::Utf16(_) => {
                String::from_utf16_lossy(&units.iter().map(|&code| code as u16).collect::<Vec<_>>()).into()
            }
            Encoding::Utf32(_) => {
                units.iter().map(|&c| char::from_u32(c).unwrap_or('\u{fffd}')).collect::<String>().into()
            }
        };
        let slot = self.extra.store(&text);
        self.store(store, slot);
        Ok(())
    }
}
