//! A format, compiled to the members of its events and the steps that decode a record.
//!
//! Every record begins with the same eight bytes: its format's id, two bytes of flags that become its context, and the
//! thread's id, which is left to the caller.

use std::ops::Range;

use foldhash::HashSet;
use tracemill_core::{Batch, ByteOrder, Extra, Int, Member, Type};

use crate::cursor::until_nul;
use crate::format::{EventFormat, Extent, Field};
use crate::marker::Marker;
use crate::names::KernelNames;
use crate::tracing_data::Machine;

const COMMON_BYTES: usize = 8;
/// Fields may overlap, so this bounds what one record decodes to: its arrays of numbers.
const MAX_ARRAYS: usize = 64;
/// Of ftrace's own records, the fields that hold a function's address, with the names of the texts that they get.
const FUNCTIONS: [(&str, &str); 3] = [("ip", "function"), ("func", "function"), ("parent_ip", "parent")];
const TEXTS: [&str; 2] = ["fmt", "str"];

pub struct Tracepoint {
    pub name: String,
    /// The payloads that its events may have. Only a marker has more than one.
    pub payloads: Vec<Vec<Member>>,
    steps: Vec<Step>,
    /// The first steps, as far as they take one slot from a fixed place. They are not in `steps`.
    quick: Vec<Quick>,
    order: ByteOrder,
    /// The bytes that every record has.
    least: usize,
    /// Where the text is that may be a [`Marker`].
    marker: Option<usize>,
}

/// Where values go. The bytes that they are read from have [`Input::SLACK`](tracemill_core::Input::SLACK).
pub struct Target<'a> {
    pub slots: &'a mut Vec<u64>,
    pub extra: &'a mut Extra,
    pub names: &'a KernelNames,
}

#[derive(Clone, Copy)]
struct Step {
    offset: usize,
    take: Take,
}

/// A number or a reference to bytes, with no branch between them.
#[derive(Clone, Copy)]
struct Quick {
    offset: usize,
    /// For bytes, its mask is zero.
    width: Width,
    /// For bytes, their slot in a record at the start of the batch, and one. For a number, zeros.
    reference: u64,
    is_reference: u64,
}

#[derive(Clone, Copy)]
enum Take {
    Number(Width),
    /// A text or a BLOB of so many bytes.
    Bytes(u32),
    Array {
        place: Place,
        element: Option<Width>,
    },
    Function(Width),
    Text(Width),
}

#[derive(Clone, Copy)]
enum Place {
    Fixed { size: u32 },
    Tail,
    Dynamic { is_relative: bool },
}

/// How a number is taken out of the eight bytes that begin with it.
#[derive(Clone, Copy)]
struct Width {
    spare_bits: u8,
    /// Clears the bits that a sign would have set.
    mask: u64,
}

impl Tracepoint {
    /// The members that come before the payload's.
    pub fn context() -> [Member; 2] {
        [Member::new("common_flags", hexadecimal(8)), Member::new("common_preempt_count", Type::unsigned(8))]
    }

    pub fn new(format: &EventFormat, machine: Machine) -> Self {
        let mut tracepoint = Self {
            name: format.full_name(),
            payloads: vec![Vec::new()],
            steps: Vec::new(),
            quick: [2, 3].map(|offset| Quick::number(offset, Width::new(1, false))).into(),
            order: machine.order,
            least: COMMON_BYTES,
            marker: None,
        };
        let own = || format.fields.iter().filter(|field| !field.name.starts_with("common_"));
        for field in own() {
            // A stack is as long as its record, whatever its format says.
            let is_stack = tracepoint.name == "ftrace:kernel_stack" && field.name == "caller";
            let field = if is_stack { &Field { extent: Extent::Tail, size: 0, ..field.clone() } } else { field };
            tracepoint.add_field(field, format.is_ftraces(), machine.long);
        }
        if format.is_ftraces() {
            own().for_each(|field| tracepoint.add_name(field));
        }
        make_distinct(&mut tracepoint.payloads[0]);
        if let Some(text) = own().find(|field| tracepoint.name == "ftrace:print" && field.name == "buf") {
            tracepoint.add_markers(text);
        }
        tracepoint
    }

    /// Adds the values of the context and the payload, and gives the payload's index. `None` if the record does not fit
    /// the format, and then some may have been added.
    #[inline(always)]
    pub fn decode(&self, bytes: &[u8], record: Range<usize>, to: &mut Target<'_>) -> Option<usize> {
        if record.len() < self.least {
            return None;
        }
        let start = record.start;
        let own = &bytes[start..];
        let moved = Batch::reference(start, 0);
        match self.order {
            ByteOrder::Big => to.slots.extend(self.quick.iter().map(|step| step.take(own, moved, ByteOrder::Big))),
            _ => to.slots.extend(self.quick.iter().map(|step| step.take(own, moved, ByteOrder::Little))),
        }
        if self.steps.is_empty() && self.marker.is_none() { Some(0) } else { self.decode_rest(bytes, record, to) }
    }

    #[inline(never)]
    fn decode_rest(&self, bytes: &[u8], record: Range<usize>, to: &mut Target<'_>) -> Option<usize> {
        for &step in &self.steps {
            self.take(step, bytes, &record, to)?;
        }
        Some(self.marker.map_or(0, |offset| take_marker(&bytes[record.start + offset..record.end], to)))
    }

    fn add_field(&mut self, field: &Field, is_ftraces: bool, long: u8) {
        let number = |size: u8| {
            let is_address = field.c_type.contains('*') || (is_ftraces && is_address(&field.name));
            if is_address {
                hexadecimal(8 * u32::from(size))
            } else {
                Type::Int(Int::new(8 * u32::from(size), field.is_signed))
            }
        };
        let width = |size: u8| Width::new(size, matches!(number(size), Type::Int(Int { signed: true, .. })));
        let place = match field.extent {
            Extent::Single | Extent::Array { .. } => Place::Fixed { size: field.size },
            Extent::Tail => Place::Tail,
            Extent::Dynamic { is_relative } => Place::Dynamic { is_relative },
        };
        let arrays = self.steps.iter().filter(|step| matches!(step.take, Take::Array { element: Some(_), .. })).count();
        let element = field.element_size(long).filter(|_| arrays < MAX_ARRAYS && !field.is_text());
        let is_text = field.is_text() && self.name != "ftrace:raw_data";
        let bytes = |width| if is_text { Type::Text { padded: true, width } } else { Type::Blob };
        let (take, ty) = match (field.extent, element) {
            (Extent::Single, _) if [1, 2, 4, 8].contains(&field.size) => {
                (Take::Number(width(field.size as u8)), number(field.size as u8))
            }
            (Extent::Single, _) | (Extent::Array { .. }, None) => {
                (Take::Bytes(field.size), bytes(Some(field.size.into())))
            }
            (_, None) => (Take::Array { place, element: None }, bytes(None)),
            (extent, Some(size)) => {
                let length = matches!(extent, Extent::Array { .. }).then_some(u64::from(field.size / u32::from(size)));
                (Take::Array { place, element: Some(width(size)) }, Type::array(number(size), length, None))
            }
        };
        let size = if matches!(place, Place::Dynamic { .. }) { 4 } else { field.size as usize };
        self.least = self.least.max(usize::from(field.offset) + size);
        self.add(field.offset, take, Member::new(&field.name, ty));
    }

    /// Adds the text that an address stands for.
    fn add_name(&mut self, field: &Field) {
        if field.extent != Extent::Single || ![4, 8].contains(&field.size) {
            return;
        }
        let width = Width::new(field.size as u8, false);
        if let Some((_, name)) = FUNCTIONS.iter().find(|(address, _)| *address == field.name) {
            self.add(field.offset, Take::Function(width), Member::new(*name, Type::TEXT));
        } else if TEXTS.contains(&&*field.name) {
            self.add(field.offset, Take::Text(width), Member::new("text", Type::TEXT));
        }
    }

    /// The payloads are in the order that [`take_marker`] has.
    fn add_markers(&mut self, text: &Field) {
        self.marker = Some(text.offset.into());
        for has_cookie in [false, true] {
            for name in ["begin", "end"] {
                let mut payload = self.payloads[0].clone();
                payload.push(Member::new(name, Type::TEXT));
                if has_cookie {
                    payload.extend([Member::new("pid", Type::unsigned(32)), Member::new("cookie", Type::signed(64))]);
                }
                make_distinct(&mut payload);
                self.payloads.push(payload);
            }
        }
    }

    fn add(&mut self, offset: u16, take: Take, member: Member) {
        let step = Step { offset: offset.into(), take };
        match Quick::of(step).filter(|_| self.steps.is_empty()) {
            Some(quick) => self.quick.push(quick),
            None => self.steps.push(step),
        }
        self.payloads[0].push(member);
    }

    #[inline(always)]
    fn take(&self, step: Step, bytes: &[u8], record: &Range<usize>, to: &mut Target<'_>) -> Option<()> {
        let at = record.start + step.offset;
        match step.take {
            Take::Array { place, element } => {
                let range = match place {
                    Place::Fixed { size } => at..at + size as usize,
                    Place::Tail => at..record.end,
                    Place::Dynamic { is_relative } => {
                        let word = self.order.read::<4>(bytes, at) as usize;
                        let start = (word & 0xFFFF) + if is_relative { at + 4 } else { record.start };
                        Some(start..start + (word >> 16)).filter(|range| range.end <= record.end)?
                    }
                };
                let Some(width) = element else {
                    to.slots.push(Batch::reference(range.start, range.len()));
                    return Some(());
                };
                let count = range.len() / width.bytes();
                if !matches!(place, Place::Fixed { .. }) {
                    to.slots.push(count as u64);
                }
                to.slots
                    .extend((0..count).map(|index| width.read(bytes, range.start + index * width.bytes(), self.order)));
            }
            Take::Function(width) | Take::Text(width) => {
                let address = width.read(bytes, at, self.order);
                let is_function = matches!(step.take, Take::Function(_));
                let name = if is_function { to.names.function(address) } else { to.names.text(address) };
                to.slots.push(match name {
                    Some(name) => to.extra.store(name.as_bytes()),
                    None => to.extra.store(format!("{address:#x}").as_bytes()),
                });
            }
            Take::Number(width) => to.slots.push(width.read(bytes, at, self.order)),
            Take::Bytes(size) => to.slots.push(Batch::reference(at, size as usize)),
        }
        Some(())
    }
}

impl Quick {
    fn number(offset: usize, width: Width) -> Self {
        Self { offset, width, reference: 0, is_reference: 0 }
    }

    fn of(Step { offset, take }: Step) -> Option<Self> {
        match take {
            Take::Number(width) => Some(Self::number(offset, width)),
            Take::Bytes(size) => {
                let width = Width { spare_bits: 0, mask: 0 };
                Some(Self { offset: 0, width, reference: Batch::reference(offset, size as usize), is_reference: 1 })
            }
            _ => None,
        }
    }

    /// `moved` is the reference to the start of the record.
    #[inline(always)]
    fn take(&self, record: &[u8], moved: u64, order: ByteOrder) -> u64 {
        self.width.read(record, self.offset, order) | (self.reference + self.is_reference * moved)
    }
}

impl Width {
    fn new(bytes: u8, is_signed: bool) -> Self {
        let spare_bits = 64 - 8 * bytes;
        Self { spare_bits, mask: if is_signed { u64::MAX } else { u64::MAX >> spare_bits } }
    }

    fn bytes(self) -> usize {
        usize::from(64 - self.spare_bits) / 8
    }

    #[inline(always)]
    fn read(self, bytes: &[u8], at: usize, order: ByteOrder) -> u64 {
        let word = order.read::<8>(bytes, at);
        let at_top = if order == ByteOrder::Big { word } else { word << self.spare_bits };
        (at_top as i64 >> self.spare_bits) as u64 & self.mask
    }
}

/// Adds a marker's own values, and gives the index of its payload.
#[inline(never)]
fn take_marker(text: &[u8], to: &mut Target<'_>) -> usize {
    let (payload, name, key) = match Marker::parse(until_nul(text)) {
        None => return 0,
        Some(Marker::Begin(name)) => (1, name, None),
        Some(Marker::End(name)) => (2, name, None),
        Some(Marker::Start(name, key)) => (3, name, Some(key)),
        Some(Marker::Finish(name, key)) => (4, name, Some(key)),
    };
    to.slots.push(to.extra.store(name));
    if let Some(key) = key {
        to.slots.extend([key.pid.into(), key.cookie as u64]);
    }
    payload
}

fn is_address(field: &str) -> bool {
    field == "caller" || FUNCTIONS.iter().any(|(name, _)| *name == field)
}

/// The type of an address, or of flags.
pub fn hexadecimal(bits: u32) -> Type {
    Type::Int(Int { base: 16, ..Int::new(bits, false) })
}

/// Some formats have a name twice.
fn make_distinct(members: &mut [Member]) {
    let mut names = HashSet::default();
    for member in members {
        while !names.insert(member.name.clone()) {
            member.name += &format!("_{}", names.len());
        }
    }
}
