//! The trace class: what all four metadata dialects are parsed to and printed from.

use foldhash::{HashMap, HashSet};
use tracemill_core::{ByteOrder, Clock, EnvValue, Int, Type};

pub const PACKET_MAGIC: u32 = 0xC1FC_1FC1;

/// The members that our writer adds where a dialect needs a length or a selector start with this; readers hide them.
pub const IMPLIED: &str = "tracemill_";
/// The member of a structure that only exists to hold a value beside its implied length or selector.
pub const WRAPPED: &str = "tracemill_value";
/// The name of a C bitfield that has none. No declared name can be this, and readers hide it.
pub const PADDING: &str = "(padding)";
/// The start of the name of an implied length whose bytes are a BLOB.
pub const BLOB_LENGTH: &str = "tracemill_size_";
/// The start of the model URI in which our writer keeps an event's kind.
pub const KIND_URI: &str = "tracemill:kind/";

/// The deepest that field types may nest.
pub const MAX_DEPTH: usize = 100;
/// The most field types that metadata may come to, once every alias is expanded.
pub const MAX_FIELDS: usize = 1_000_000;
/// The widest fixed-length number, in bits.
pub const MAX_BITS: u64 = 1 << 16;
/// The largest alignment, in bits.
pub const MAX_ALIGN: u64 = 1 << 31;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Dialect {
    /// CTF 1.8.
    #[default]
    Ctf1,
    /// CTF2-SPEC-2.0.
    Ctf2,
    /// CTF2-PROP-1.0.
    Prop,
    /// Proposal 1.6.
    Early,
}

#[derive(Debug, Clone, Default)]
pub struct TraceClass {
    pub dialect: Dialect,
    pub uuid: Option<[u8; 16]>,
    /// The order of scalars that have none of their own.
    pub order: ByteOrder,
    pub env: Vec<(String, EnvValue)>,
    pub packet_header: Option<Field>,
    pub clocks: Vec<Clock>,
    pub streams: Vec<StreamClass>,
}

#[derive(Debug, Clone, Default)]
pub struct StreamClass {
    pub id: u64,
    /// The name of the clock that gives events their time.
    pub clock: Option<String>,
    pub packet_context: Option<Field>,
    pub event_header: Option<Field>,
    pub event_context: Option<Field>,
    pub events: Vec<EventRecordClass>,
}

#[derive(Debug, Clone, Default)]
pub struct EventRecordClass {
    pub id: u64,
    pub name: Option<String>,
    pub log_level: Option<i64>,
    pub model_uri: Option<String>,
    pub context: Option<Field>,
    pub payload: Option<Field>,
}

/// The structures of a packet and an event, in the order of their bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Root {
    PacketHeader,
    PacketContext,
    EventHeader,
    CommonContext,
    SpecificContext,
    Payload,
}

/// A field type with its layout.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// In bits; for a structure, with its members' taken in.
    pub align: u64,
    pub shape: Shape,
    pub roles: Vec<Role>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Null,
    Scalar(Scalar),
    /// With no length, it ends at a NUL. Lengths are in bytes.
    Text(Option<Length>, Encoding),
    Blob(Length),
    Struct(Vec<Part>),
    /// Several readings of the same bits.
    Union(Vec<Part>),
    Array(Length, Box<Field>),
    Variant(Location, Vec<Part>),
    /// Present when the selector is in the ranges, or with no ranges when it is true.
    Optional(Location, Vec<(i128, i128)>, Box<Field>),
    /// Cannot be decoded, for this reason.
    Unknown(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Scalar {
    /// A boolean, an integer or a float.
    pub ty: Type,
    /// `None` for LEB128.
    pub bits: Option<u32>,
    pub order: Option<ByteOrder>,
    /// Whether its bits are in the reverse of their byte order's usual order.
    pub reversed: bool,
    /// For a C bitfield, the size of the unit that it may not straddle.
    pub unit: Option<u32>,
    /// Whether an array of it is text.
    pub is_char: bool,
}

/// A member of a structure or union, or an option of a variant.
#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    pub name: String,
    pub field: Field,
    /// The selector's values that pick this option; if empty, those that have its name as their label.
    pub ranges: Vec<(i128, i128)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Length {
    Fixed(u64),
    Field(Location),
    /// An integer just before the elements.
    Prefix(Box<Field>),
}

/// Where an earlier field is.
#[derive(Debug, Clone, PartialEq)]
pub struct Location {
    pub origin: Origin,
    pub path: Vec<String>,
    pub written: Written,
}

/// The byte of the metadata's text at which something was written. It takes no part in comparisons.
#[derive(Debug, Clone, Copy, Default)]
pub struct Written(pub usize);

impl PartialEq for Written {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    Root(Root),
    /// The enclosing structure, after going up this many.
    Up(usize),
    /// The nearest enclosing structure, or earlier root, that has the path.
    Nearest,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    Utf8,
    Utf16(ByteOrder),
    Utf32(ByteOrder),
}

/// What a field means to the decoder.
#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    Register(Register),
    /// Holds the low bits of the named clock.
    Clock(String),
    /// Holds the low bits of the named clock at the end of the packet.
    ClockEnd(String),
}

/// The decoder's fixed registers. For an array or BLOB, the register gets its position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Register {
    Magic,
    Uuid,
    StreamClassId,
    StreamId,
    TotalSize,
    ContentSize,
    Discarded,
    Sequence,
    SequenceBits,
    Compression,
    Encryption,
    ChecksumScheme,
    Checksum,
    /// The position of a checksum that is an array of bytes.
    Digest,
    EventId,
    /// The id in proposal 1.6's short header, which tells whether the extended one follows.
    ShortId,
    Clock,
    ClockEnd,
    Scratch,
}

impl Register {
    pub const COUNT: usize = Self::Scratch as usize + 1;
}

impl Dialect {
    /// The name that `convert --to` has for it.
    pub const fn name(self) -> &'static str {
        ["ctf1", "ctf2", "ctf2-prop", "ctf-1.6"][self as usize]
    }

    pub fn version(self) -> &'static str {
        ["1.8", "CTF2-SPEC-2.0", "CTF2-PROP-1.0", "proposal 1.6"][self as usize]
    }

    /// The name that people see of a member: CTF 1.8 drops one leading underscore.
    pub fn display(self, name: &str) -> &str {
        if self == Self::Ctf1 { name.strip_prefix('_').unwrap_or(name) } else { name }
    }
}

impl Root {
    pub const ALL: [Self; 6] = [
        Self::PacketHeader,
        Self::PacketContext,
        Self::EventHeader,
        Self::CommonContext,
        Self::SpecificContext,
        Self::Payload,
    ];
}

impl TraceClass {
    /// Adds a stream class, unless it is there already; says whether it did.
    pub fn add_stream(&mut self, stream: StreamClass) -> Result<bool, String> {
        match self.streams.iter().find(|other| other.id == stream.id) {
            None => self.streams.push(stream),
            Some(other) if other.has_roots_of(&stream) => return Ok(false),
            Some(_) => return Err(format!("stream {} is declared twice, differently", stream.id)),
        }
        Ok(true)
    }

    /// Adds an event class, unless its stream and id are in `known`; says whether it did. If two declarations
    /// disagree, neither can be trusted, and the class becomes undecodable.
    pub fn add_event(
        &mut self,
        stream: u64,
        event: EventRecordClass,
        known: &mut HashSet<(u64, u64)>,
    ) -> Result<bool, String> {
        let found = self.streams.iter_mut().rfind(|other| other.id == stream);
        let events = &mut found.ok_or_else(|| format!("stream {stream} is not declared"))?.events;
        if known.insert((stream, event.id)) {
            events.push(event);
            return Ok(true);
        }
        if let Some(first) = events.iter_mut().find(|first| first.id == event.id && !first.has_roots_of(&event)) {
            let why = format!("event id {} is declared twice, with different fields", event.id);
            first.payload = Some(Field::structure(1, vec![Field::new(1, Shape::Unknown(why)).named("")]));
        }
        Ok(false)
    }

    /// Whether this class can decode all that `other` can, as when `other` is an earlier state of the same metadata.
    pub fn includes(&self, other: &Self) -> bool {
        let has = |stream: &StreamClass| {
            let Some(ours) = self.streams.iter().find(|ours| ours.id == stream.id) else { return false };
            let events: HashMap<_, _> = ours.events.iter().map(|event| (event.id, event)).collect();
            let has_event =
                |e: &EventRecordClass| events.get(&e.id).is_some_and(|o| o.name == e.name && o.has_roots_of(e));
            ours.has_roots_of(stream) && stream.events.iter().all(has_event)
        };
        (self.dialect, self.order, &self.packet_header) == (other.dialect, other.order, &other.packet_header)
            && self.clocks == other.clocks
            && other.streams.iter().all(has)
    }
    pub fn clock(&self, name: &str) -> Option<&Clock> {
        self.clocks.iter().find(|clock| clock.name == name)
    }
}

impl EventRecordClass {
    /// Why its events cannot be decoded, if they cannot.
    pub fn unknown(&self) -> Option<&str> {
        [&self.context, &self.payload].into_iter().flatten().find_map(Field::unknown)
    }
    fn has_roots_of(&self, other: &Self) -> bool {
        (&self.context, &self.payload) == (&other.context, &other.payload)
    }
}

impl StreamClass {
    fn has_roots_of(&self, other: &Self) -> bool {
        (&self.packet_context, &self.event_header, &self.event_context)
            == (&other.packet_context, &other.event_header, &other.event_context)
    }
    /// The stream's own roots, then its events'; those that usually hold its time come first.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        let events = self.events.iter().flat_map(|event| [&event.context, &event.payload]);
        [&self.event_header, &self.packet_context, &self.event_context].into_iter().chain(events).flatten()
    }

    /// The names of the clocks that its fields update, the event header's first.
    pub fn clock_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for root in self.fields() {
            root.visit(&mut |field| {
                for role in &field.roles {
                    if let Role::Clock(name) | Role::ClockEnd(name) = role
                        && !names.contains(name)
                    {
                        names.push(name.clone());
                    }
                }
            });
        }
        names
    }
}

impl Field {
    pub fn new(align: u64, shape: Shape) -> Self {
        Self { align, shape, roles: Vec::new() }
    }

    /// A fixed-length integer, byte-aligned if it is whole bytes.
    pub fn integer(int: Int) -> Self {
        let align = if int.bits.is_multiple_of(8) { 8 } else { 1 };
        let bits = Some(int.bits);
        Self::new(align, Shape::Scalar(Scalar::new(Scalar::int_type(int), bits)))
    }

    pub fn unsigned(bits: u32) -> Self {
        Self::integer(Int::new(bits, false))
    }

    pub fn structure(align: u64, parts: Vec<Part>) -> Self {
        let needs =
            |part: &Part| part.field.scalar().and_then(|scalar| scalar.unit).map_or(part.field.align, u64::from);
        Self::new(parts.iter().map(needs).fold(align, u64::max), Shape::Struct(parts))
    }

    /// An array that is aligned as its elements are.
    pub fn array(length: Length, element: Self) -> Self {
        let prefix = if let Length::Prefix(prefix) = &length { prefix.align } else { 1 };
        Self::new(element.align.max(prefix), Shape::Array(length, Box::new(element)))
    }

    pub fn with(mut self, role: Role) -> Self {
        self.roles.push(role);
        self
    }

    pub fn holding(self, register: Register) -> Self {
        self.with(Role::Register(register))
    }

    pub fn named(self, name: impl Into<String>) -> Part {
        Part { name: name.into(), field: self, ranges: Vec::new() }
    }

    pub fn scalar(&self) -> Option<&Scalar> {
        if let Shape::Scalar(scalar) = &self.shape { Some(scalar) } else { None }
    }

    /// Its integer type, if it is an integer of at most 64 bits.
    pub fn int(&self) -> Option<&Int> {
        if let Type::Int(int) = &self.scalar()?.ty { Some(int) } else { None }
    }

    pub fn parts(&self) -> &[Part] {
        match &self.shape {
            Shape::Struct(parts) | Shape::Union(parts) | Shape::Variant(_, parts) => parts,
            _ => &[],
        }
    }

    pub fn parts_mut(&mut self) -> &mut [Part] {
        match &mut self.shape {
            Shape::Struct(parts) | Shape::Union(parts) | Shape::Variant(_, parts) => parts,
            _ => &mut [],
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let inner = match &self.shape {
            Shape::Array(_, inner) | Shape::Optional(_, _, inner) => Some(&**inner),
            _ => None,
        };
        self.parts().iter().map(|part| &part.field).chain(inner)
    }

    /// Calls `visit` on this field and on all within it.
    pub fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        for child in self.children() {
            child.visit(visit);
        }
    }

    /// Why it cannot be decoded, if it cannot.
    pub fn unknown(&self) -> Option<&str> {
        if let Shape::Unknown(why) = &self.shape { Some(why) } else { self.children().find_map(Self::unknown) }
    }

    /// The number of field types in it, and how deep they nest.
    pub fn size_and_depth(&self) -> (usize, usize) {
        self.children().map(Self::size_and_depth).fold((1, 1), |(size, depth), (s, d)| (size + s, depth.max(d + 1)))
    }

    /// The fewest bits that a value takes.
    pub fn least_bits(&self) -> u64 {
        let times = |length: &Length, each: u64| match length {
            Length::Fixed(count) => count.saturating_mul(each),
            Length::Field(_) => 0,
            Length::Prefix(prefix) => prefix.least_bits(),
        };
        let parts = self.parts().iter().map(|part| part.field.least_bits());
        match &self.shape {
            Shape::Null | Shape::Optional(..) | Shape::Unknown(_) => 0,
            Shape::Scalar(scalar) => scalar.bits.unwrap_or(8).into(),
            Shape::Text(None, _) => 8,
            Shape::Text(Some(length), _) | Shape::Blob(length) => times(length, 8),
            Shape::Array(length, element) => times(length, element.least_bits()),
            Shape::Struct(_) => parts.fold(0, u64::saturating_add),
            Shape::Union(_) => parts.max().unwrap_or(0),
            Shape::Variant(..) => parts.min().unwrap_or(0),
        }
    }
}

impl Scalar {
    pub fn new(ty: Type, bits: Option<u32>) -> Self {
        Self { ty, bits, order: None, reversed: false, unit: None, is_char: false }
    }

    pub fn int_type(int: Int) -> Type {
        if int.bits > 64 { Type::Wide(int) } else { Type::Int(int) }
    }

    /// A float of an IEEE 754 interchange format. Wider ones than 64 bits are rounded to 64 when read.
    pub fn float(bits: u64) -> Option<Self> {
        let known = matches!(bits, 16 | 32 | 64) || (bits >= 128 && bits.is_multiple_of(32) && bits <= MAX_BITS);
        known.then(|| Self::new(Type::Float(bits.min(64) as u32), Some(bits as u32)))
    }

    pub fn is_signed(&self) -> bool {
        matches!(&self.ty, Type::Int(int) | Type::Wide(int) if int.signed)
    }
}

impl Length {
    /// Whether our writer made it for a BLOB, in a dialect that has none.
    pub fn is_of_blob(&self) -> bool {
        matches!(self, Self::Field(at) if at.path.iter().any(|name| name.starts_with(BLOB_LENGTH)))
    }
}

impl Location {
    pub fn new(origin: Origin, path: Vec<String>, at: usize) -> Self {
        Self { origin, path, written: Written(at) }
    }

    /// An earlier member of the same structure.
    pub fn sibling(name: &str) -> Self {
        Self::new(Origin::Up(0), vec![name.into()], 0)
    }
}
