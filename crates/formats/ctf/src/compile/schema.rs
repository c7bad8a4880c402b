//! A trace class made ready for reading: its event classes are in the catalog and its headers are compiled.

use std::sync::Arc;

use tracemill_core::{Catalog, ClassId, Clock, EventClass, Form, Kind, Layout, Member, Scale, Scope, TraceInfo, Type};

use crate::compile::links::Linked;
use crate::compile::load::Load;
use crate::compile::plan::{Compiler, Known, Steps};
use crate::compile::quirks::Quirks;
use crate::metadata::model::{Dialect, Field, KIND_URI, Register, Role, Root, Shape, StreamClass};

/// What the fixed registers hold at the start of a packet, so that a role in a field that is absent shows as absent.
/// It is no value that a size, an id, a counter or a time takes: not small, and not all ones.
pub const UNSET: u64 = 0xF3A9_5C17_E2B8_64D1;

pub struct Schema {
    pub linked: Linked,
    pub catalog: Arc<Catalog>,
    pub quirks: Quirks,
    pub key: Option<[u8; 32]>,
    pub header: Steps,
    pub header_widths: Widths,
    pub streams: Vec<StreamPlan>,
    pub registers: usize,
}

pub struct StreamPlan {
    pub id: u64,
    pub clock: Option<Clock>,
    pub scale: Scale,
    /// The names of its clocks, its own first.
    pub clocks: Vec<String>,
    pub context: Steps,
    /// Whether any of the packet context's values is stored.
    pub has_context: bool,
    pub context_widths: Widths,
    /// Whether every packet's context has all 64 bits of the clock.
    always_has_begin: bool,
    /// The slot of the packet context's `cpu_id`, if that is always the same one.
    pub cpu_slot: Option<usize>,
    /// The bits to which each event's start is aligned.
    pub event_alignment: u64,
    pub header: Steps,
    pub header_widths: Widths,
    pub fast_header: Option<FastHeader>,
    /// What is known of the position after the event header.
    pub after_header: Known,
    /// In the order of the stream class's events.
    pub classes: Vec<ClassId>,
}

/// For each fixed register, the bits of the narrowest field that sets it; zero if none does.
#[derive(Default, Clone, Copy)]
pub struct Widths([u32; Register::COUNT]);

/// An event header, or its usual form, that is just an id and a time at constant offsets, but for one gap.
#[derive(Default, Clone, Copy)]
pub struct FastHeader {
    pub mask: u64,
    pub bits: u64,
    pub id: Load,
    pub time: Load,
    /// The bits of the clock that `time` gives.
    pub time_mask: u64,
    /// The header has this form when the id is at most this.
    pub last_id: u64,
    pub gap: Option<Gap>,
}

/// Padding between the id and a time that is more strictly aligned than the header, as LTTng has it on ARM. The
/// header's offsets and size leave it out.
#[derive(Clone, Copy)]
pub struct Gap {
    at: u64,
    mask: u64,
}

impl Gap {
    /// Its bits in a header that starts at this one.
    #[inline(always)]
    pub fn bits(self, start: u64) -> u64 {
        (start + self.at).wrapping_neg() & self.mask
    }
}

impl Schema {
    pub fn new(linked: Linked, info: &Arc<TraceInfo>, catalog: &Arc<Catalog>, key: Option<[u8; 32]>) -> Self {
        let class = linked.class();
        let mut compiler = Compiler::new(&linked, &[], Known::BYTE);
        let header = compiler.root(&class.packet_header, Root::PacketHeader, |_| false).finish();
        let known = compiler.known;
        let streams: Vec<_> =
            class.streams.iter().map(|stream| StreamPlan::new(&linked, stream, known, info, catalog)).collect();
        Self {
            catalog: catalog.clone(),
            quirks: Quirks::of(info),
            key,
            header,
            header_widths: Widths::of(&class.packet_header, None),
            registers: linked.registers() + streams.iter().map(|stream| stream.clocks.len()).max().unwrap_or(0),
            streams,
            linked,
        }
    }

    pub fn dialect(&self) -> Dialect {
        self.linked.class().dialect
    }
}

impl StreamPlan {
    fn new(linked: &Linked, stream: &StreamClass, known: Known, info: &Arc<TraceInfo>, catalog: &Catalog) -> Self {
        let mut clocks = stream.clock_names();
        clocks.extend(stream.clock.clone().filter(|_| clocks.is_empty()));
        let clock = stream.clock.as_ref().and_then(|name| linked.class().clock(name)).cloned();

        let shared: Option<Arc<[Member]>> =
            linked.lower_root(&stream.packet_context, Root::PacketContext).map(Into::into);
        let mut common = linked.lower_root(&stream.event_context, Root::CommonContext);
        for name in clocks.iter().skip(1) {
            common.get_or_insert_default().push(Member::new(name, Type::unsigned(64)));
        }
        let common: Option<Arc<[Member]>> = common.map(Into::into);
        let classes = stream.events.iter().map(|event| {
            let lower = |field, root| linked.lower_root(field, root).map(Into::into);
            let (context, payload) = match event.unknown() {
                None => (lower(&event.context, Root::SpecificContext), lower(&event.payload, Root::Payload)),
                Some(_) => (None, None),
            };
            let layout = Arc::new(Layout::new([shared.clone(), common.clone(), context, payload]));
            let uri = event.model_uri.as_deref().or_else(|| kind_label(&layout));
            let uri = uri.and_then(|uri| uri.strip_prefix(KIND_URI)).unwrap_or_default();
            let (kind, span) = uri.split_once('/').map_or((uri, None), |(kind, span)| (kind, Some(span.into())));
            let kind = [Kind::Begin, Kind::End, Kind::Span].into_iter().find(|known| known.as_str() == kind);
            let class = EventClass::new(
                info,
                event.name.as_deref().unwrap_or("<unknown>"),
                kind.unwrap_or(Kind::Instant),
                layout,
            );
            catalog.add(EventClass {
                group: stream.id,
                log_level: event.log_level,
                model_uri: event.model_uri.clone(),
                span,
                ..class
            })
        });

        let context =
            Compiler::new(linked, &clocks, known).root(&stream.packet_context, Root::PacketContext, |_| true).finish();
        let mut compiler = Compiler::new(linked, &clocks, Known::NOTHING);
        let header = compiler.root(&stream.event_header, Root::EventHeader, |_| false).finish();
        let header_widths = Widths::of(&stream.event_header, clocks.first());
        Self {
            id: stream.id,
            scale: clock.as_ref().unwrap_or(&Clock::nanoseconds("")).scale(),
            clock,
            context,
            always_has_begin: stream.packet_context.as_ref().is_some_and(always_sets_clock),
            cpu_slot: Layout::new([shared.clone(), None, None, None]).keys.cpu.and_then(|cpu| cpu.fixed_offset()),
            event_alignment: stream.event_header.as_ref().map_or(1, |header| header.align),
            has_context: shared.is_some(),
            context_widths: Widths::of(&stream.packet_context, clocks.first()),
            header,
            header_widths,
            fast_header: stream.event_header.as_ref().and_then(|header| FastHeader::of(linked, header, clocks.first())),
            after_header: if header_widths.has(Register::ShortId) { Known::NOTHING } else { compiler.known },
            classes: classes.collect(),
            clocks,
        }
    }

    /// Whether packets give their own size. Otherwise a file is one endless packet.
    pub fn has_packets(&self) -> bool {
        self.context_widths.has(Register::TotalSize) || self.context_widths.has(Register::ContentSize)
    }

    /// Whether a packet can be decoded without those before it.
    pub fn has_independent_packets(&self) -> bool {
        self.clocks.is_empty() || (self.clocks.len() == 1 && self.always_has_begin)
    }
}

fn always_sets_clock(field: &Field) -> bool {
    match &field.shape {
        Shape::Struct(parts) => parts.iter().any(|part| always_sets_clock(&part.field)),
        Shape::Scalar(scalar) => {
            scalar.bits == Some(64) && field.roles.iter().any(|role| matches!(role, Role::Clock(_)))
        }
        _ => false,
    }
}

impl Widths {
    fn of(root: &Option<Field>, clock: Option<&String>) -> Self {
        let mut widths = Self::default();
        let Some(root) = root else { return widths };
        root.visit(&mut |field| {
            for role in &field.roles {
                let register = match role {
                    Role::Register(register) => *register,
                    Role::Clock(name) if Some(name) == clock => Register::Clock,
                    Role::ClockEnd(name) if Some(name) == clock => Register::ClockEnd,
                    _ => continue,
                };
                let is_variable = field.scalar().is_some_and(|scalar| scalar.bits.is_none());
                let bits = match field.int() {
                    // A time of variable length may be a single byte.
                    Some(_) if is_variable && register == Register::Clock => 7,
                    Some(int) => int.bits,
                    None => field.least_bits().min(512) as u32,
                };
                let width = &mut widths.0[register as usize];
                *width = if *width == 0 { bits } else { bits.min(*width) };
            }
        });
        widths
    }

    pub fn bits(&self, register: Register) -> u32 {
        self.0[register as usize]
    }

    pub fn has(&self, register: Register) -> bool {
        self.bits(register) > 0
    }

    /// The register's value, if a field of this packet has set it.
    pub fn get(&self, register: Register, registers: &[u64]) -> Option<u64> {
        Some(registers[register as usize]).filter(|&value| self.has(register) && value != UNSET)
    }
}

impl FastHeader {
    /// The byte order, if the id and the time agree in it.
    pub fn is_big(&self) -> Option<bool> {
        match (self.id.is_big(), self.time.is_big()) {
            (Some(id), Some(time)) => (id == time).then_some(id),
            (id, time) => id.or(time).or(Some(false)),
        }
    }

    fn of(linked: &Linked, header: &Field, clock: Option<&String>) -> Option<Self> {
        let mut fast = Self { mask: header.align - 1, last_id: u64::MAX, ..Self::default() };
        (header.align >= 8).then_some(())?;
        fast.add(linked, header, clock, &mut None).map(|()| fast)
    }

    /// Takes in one more field; `None` if the header turns out not to be so simple.
    fn add<'a>(
        &mut self,
        linked: &Linked,
        field: &'a Field,
        clock: Option<&String>,
        id: &mut Option<&'a Field>,
    ) -> Option<()> {
        if field.align > self.mask + 1 && id.is_some() && self.time_mask == 0 && self.bits.is_multiple_of(8) {
            self.gap.get_or_insert(Gap { at: self.bits, mask: field.align - 1 });
        }
        let Gap { at, mask } = self.gap.unwrap_or(Gap { at: 0, mask: self.mask });
        (field.align <= mask + 1 && !linked.is_used_by_later_root(field)).then_some(())?;
        self.bits = at + (self.bits - at).next_multiple_of(field.align);
        match &field.shape {
            Shape::Struct(parts) => parts.iter().try_for_each(|part| self.add(linked, &part.field, clock, id)),
            Shape::Scalar(scalar) if scalar.unit.is_none() => {
                let load = Load::new(scalar, linked.class().order, self.bits).filter(Load::is_plain)?;
                let bits = scalar.bits?;
                self.bits += u64::from(bits);
                for role in &field.roles {
                    match role {
                        Role::Register(Register::EventId) if id.is_none() => {
                            self.id = load;
                            *id = Some(field);
                        }
                        Role::Register(Register::ShortId) => {}
                        Role::Clock(name) if Some(name) == clock && self.time_mask == 0 => {
                            self.time = load;
                            self.time_mask = u64::MAX >> (64 - bits);
                        }
                        _ => return None,
                    }
                }
                Some(())
            }
            Shape::Variant(_, options) => {
                let link = linked.link(field);
                linked.saves((*id)?).contains(&link.register).then_some(())?;
                let &(0, last) = link.choices.first()?.first()? else { return None };
                self.last_id = self.last_id.min(last.try_into().ok()?);
                self.add(linked, &options[0].field, clock, id)
            }
            _ => None,
        }
    }
}

/// Proposal 1.6 has no model URI, so there the one that tells a class's kind is an unused label of its `kind` member.
fn kind_label(layout: &Layout) -> Option<&str> {
    let Type::Int(int) = &layout.members(Scope::Payload).iter().find(|member| member.name == "kind")?.ty else {
        return None;
    };
    let Form::Enum(labels) = &int.form else { return None };
    labels.iter().map(|label| label.name.as_str()).find(|name| name.starts_with(KIND_URI))
}
