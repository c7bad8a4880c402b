//! The metadata of a trace that is being written, and the layout of its packets.

use std::sync::atomic::{AtomicBool, Ordering};

use tracemill_core::{Clock, EnvValue, EventClass, Form, Int, Kind, Label, Layout, Scope, Type};

use super::encode::Put;
use super::lift::{Lifted, Lifter, enumeration, identifier};
use crate::metadata::model::{
    Dialect, EventRecordClass, Field, KIND_URI, Length, PACKET_MAGIC, Register, Role, Shape, StreamClass, TraceClass,
};
use crate::metadata::{ctf2, prop, tsdl};

/// The bytes of a digest in a proposal 1.6 packet: enough for SHA-1.
pub const DIGEST_BYTES: usize = 20;

/// A trace class that grows as event classes are added.
///
/// Outside proposal 1.6, an event's header is its 32-bit id and then, if the stream has a clock, its 64-bit time.
pub struct Blueprint {
    class: TraceClass,
    /// Whether proposal 1.6's packets have a digest of this many bytes, or a 32-bit checksum.
    digest: Option<usize>,
    /// Whether the metadata has changed since it was last printed.
    pub(super) has_changed: AtomicBool,
}

/// How to write the events of one class.
pub struct EventPlan {
    pub id: u32,
    pub(super) shared: Vec<Put>,
    pub(super) steps: Vec<Put>,
    /// Proposal 1.6's bitmap of missing fields.
    pub(super) missing: Vec<u8>,
    pub(super) omitted: Vec<String>,
}

/// The values of a packet's header and context.
#[derive(Default, Clone)]
pub struct Head {
    pub stream_class: u64,
    pub stream: u64,
    /// If the stream has a clock, when the packet begins and ends.
    pub times: Option<(u64, u64)>,
    pub content_bits: u64,
    pub total_bits: u64,
    pub sequence: u64,
    pub discarded: u64,
    /// Proposal 1.6's compression, encryption and checksum schemes, and the checksum.
    pub schemes: [u8; 3],
    pub checksum: Vec<u8>,
}

impl Blueprint {
    pub fn new(dialect: Dialect, uuid: Option<[u8; 16]>, env: &[(String, EnvValue)], digest: Option<usize>) -> Self {
        let key = |key: &String| if dialect == Dialect::Ctf1 { identifier(key) } else { key.clone() };
        let env = env.iter().map(|(name, value)| (key(name), value.clone())).collect();
        let uuid = uuid.or((dialect == Dialect::Early).then_some([0; 16]));
        let bytes = Field::array(Length::Fixed(16), Field::unsigned(8));
        let bytes = if dialect == Dialect::Ctf2 { Field::new(8, Shape::Blob(Length::Fixed(16))) } else { bytes };
        let parts = [
            Some(Field::unsigned(32).holding(Register::Magic).named("magic")),
            uuid.map(|_| bytes.holding(Register::Uuid).named("uuid")),
            Some(Field::unsigned(32).holding(Register::StreamClassId).named("stream_id")),
            Some(Field::unsigned(64).holding(Register::StreamId).named("stream_instance_id")),
        ];
        let packet_header = Some(Field::structure(8, parts.into_iter().flatten().collect()));
        Self {
            class: TraceClass { dialect, uuid, env, packet_header, ..TraceClass::default() },
            digest,
            has_changed: true.into(),
        }
    }

    /// Adds a stream class, whose id is the number of those before it. Its scopes are those of its events.
    pub fn add_stream(&mut self, clock: Option<Clock>) -> u64 {
        let clock = clock.map(|mut clock| {
            clock.name = identifier(&clock.name);
            while self.class.clock(&clock.name).is_some_and(|other| *other != clock) {
                clock.name.push('_');
            }
            if self.class.clock(&clock.name).is_none() {
                self.class.clocks.push(clock.clone());
            }
            clock.name
        });
        let id = Field::unsigned(32).holding(Register::EventId).named("id");
        let time = clock.clone().map(|clock| Field::unsigned(64).with(Role::Clock(clock)).named("timestamp"));
        let event_header = Some(Field::structure(8, std::iter::once(id).chain(time).collect()));
        let packet_context = Some(Field::structure(8, self.packet_context(clock.as_deref()).parts));
        let id = self.class.streams.len() as u64;
        self.class.streams.push(StreamClass { id, clock, event_header, packet_context, ..StreamClass::default() });
        id
    }

    pub fn add_event(&mut self, stream: u64, class: &EventClass) -> EventPlan {
        let dialect = self.class.dialect;
        let layout = &*class.layout;
        let clock = self.class.streams[stream as usize].clock.clone();
        let mut lifter = Lifter { dialect, clock: clock.as_deref(), omitted: Vec::new() };
        let mut shared = self.packet_context(clock.as_deref());
        lifter.members(layout.members(Scope::Shared), &mut shared);
        let mut steps = Vec::new();
        let mut root = |lifted: Option<Lifted<'_>>| {
            let mut lifted = lifted?;
            steps.append(&mut lifted.steps);
            Some(Field::structure(8, lifted.parts))
        };
        let common = root(scope(&mut lifter, layout, Scope::Common));
        let mut context = scope(&mut lifter, layout, Scope::Specific);
        let span =
            class.span_name().filter(|name| *name != class.name).map_or(String::new(), |name| format!("/{name}"));
        let kind = (class.kind != Kind::Instant).then(|| format!("{KIND_URI}{}{span}", class.kind.as_str()));
        if class.trace.has_kinds {
            let kinds = [Kind::Instant, Kind::Begin, Kind::End, Kind::Span];
            let context = context.get_or_insert_default();
            context.reserve(enumeration(8, kinds.iter().map(|kind| kind.as_str().into())), "kind");
            context.steps.push(Put::Constant(class.kind as u8));
        }
        let (context, payload, missing) = if dialect == Dialect::Early {
            let (mut payload, missing) = early_payload(&mut lifter, layout, context);
            if let Some(uri) = &kind {
                label_kind(&mut payload, uri);
            }
            (None, root(Some(payload)), missing)
        } else {
            (root(context), root(scope(&mut lifter, layout, Scope::Payload)), Vec::new())
        };

        let mut log_level = class.log_level;
        let mut model_uri = class.model_uri.clone().or(kind);
        if dialect == Dialect::Early {
            if log_level.take().is_some() {
                lifter.omitted.push("the log level".into());
            }
            if model_uri.take().is_some() && class.model_uri.is_some() {
                lifter.omitted.push("the model URI".into());
            }
        }
        let stream = &mut self.class.streams[stream as usize];
        stream.packet_context = Some(Field::structure(8, shared.parts));
        stream.event_context = common;
        let id = stream.events.len() as u32;
        self.has_changed.store(true, Ordering::Relaxed);
        stream.events.push(EventRecordClass {
            id: id.into(),
            name: Some(class.name.clone()),
            log_level,
            model_uri,
            context,
            payload,
        });
        EventPlan { id, shared: shared.steps, steps, missing, omitted: lifter.omitted }
    }

    /// The content of the `metadata` file.
    pub fn metadata(&self) -> Vec<u8> {
        self.has_changed.store(false, Ordering::Relaxed);
        match self.class.dialect {
            Dialect::Ctf1 => tsdl::print::print(&self.class).into(),
            Dialect::Ctf2 => ctf2::print::print(&self.class).into(),
            Dialect::Prop => prop::print::print(&self.class).into(),
            Dialect::Early => {
                let uuid = self.class.uuid.unwrap_or_default();
                let text = tsdl::print::print(&self.class);
                [&PACKET_MAGIC.to_le_bytes()[..], &uuid, &[0; 4], text.as_bytes(), &[0]].concat()
            }
        }
    }

    /// A packet's header, and its context up to the shared values of its events.
    pub fn head(&self, head: &Head) -> Vec<u8> {
        let is_early = self.class.dialect == Dialect::Early;
        let mut bytes = PACKET_MAGIC.to_le_bytes().to_vec();
        bytes.extend(self.class.uuid.iter().flatten());
        bytes.extend((head.stream_class as u32).to_le_bytes());
        let sizes = [head.content_bits, head.total_bits].map(|bits| if is_early { bits.div_ceil(8) } else { bits });
        let times = head.times.into_iter().flat_map(|(begin, end)| [begin, end]);
        let words = (!is_early)
            .then_some(head.stream)
            .into_iter()
            .chain(times)
            .chain(sizes)
            .chain([head.sequence, head.discarded]);
        bytes.extend(words.flat_map(u64::to_le_bytes));
        if is_early {
            let mut checksum = head.checksum.clone();
            checksum.resize(self.digest.unwrap_or(4), 0);
            if self.digest.is_none() {
                checksum.reverse();
            }
            bytes.extend([64].into_iter().chain(head.schemes).chain(checksum));
        }
        bytes
    }

    /// Whether zeros can stand for a stream class's shared values when no event gives them; if so, writes them.
    pub(super) fn is_bare(&self, stream: u64, shared: &mut Vec<u8>) -> bool {
        let stream = &self.class.streams[stream as usize];
        let own = self.packet_context(stream.clock.as_deref()).parts.len();
        let parts = stream.packet_context.as_ref().map_or(&[][..], |context| &context.parts()[own..]);
        shared.resize(
            parts.iter().map(|part| part.field.least_bits().div_ceil(8) as usize).sum::<usize>().min(1 << 16),
            0,
        );
        let is_whole =
            |field: &Field| field.scalar().is_some_and(|scalar| scalar.bits.is_some_and(|bits| bits % 8 == 0));
        parts.iter().all(|part| is_whole(&part.field) || matches!(part.field.shape, Shape::Text(..)))
    }

    fn packet_context<'m>(&self, clock: Option<&str>) -> Lifted<'m> {
        let mut context = Lifted::default();
        let is_early = self.class.dialect == Dialect::Early;
        if let Some(clock) = clock {
            context.reserve(Field::unsigned(64).with(Role::Clock(clock.into())), "timestamp_begin");
            context.reserve(Field::unsigned(64).with(Role::ClockEnd(clock.into())), "timestamp_end");
        }
        context.reserve(Field::unsigned(64).holding(Register::ContentSize), "content_size");
        context.reserve(Field::unsigned(64).holding(Register::TotalSize), "packet_size");
        context.reserve(
            Field::unsigned(64).holding(Register::Sequence),
            if is_early { "stream_packet_count" } else { "packet_seq_num" },
        );
        context.reserve(Field::unsigned(64).holding(Register::Discarded), "events_discarded");
        if is_early {
            for name in ["stream_packet_count_bits", "compression_scheme", "encryption_scheme", "checksum_scheme"] {
                context.reserve(Field::unsigned(8), name);
            }
            let digest = self.digest.map(|bytes| Field::array(Length::Fixed(bytes as u64), Field::unsigned(8)));
            context.reserve(digest.unwrap_or_else(|| Field::unsigned(32)), "checksum");
        }
        // Where roles go by tag and not by name, the trace's own members keep their names.
        if matches!(self.class.dialect, Dialect::Ctf2 | Dialect::Prop) {
            let mut renamed = Lifted::default();
            for part in context.parts {
                renamed.reserve(part.field, &format!("{}{}", crate::metadata::model::IMPLIED, part.name));
            }
            return renamed;
        }
        context
    }
}

fn scope<'m>(lifter: &mut Lifter<'_>, layout: &'m Layout, scope: Scope) -> Option<Lifted<'m>> {
    let members = layout.scope(scope)?;
    let mut lifted = Lifted::default();
    lifter.members(members, &mut lifted);
    Some(lifted)
}

/// Proposal 1.6 has no model URI, so the one that tells a class's kind becomes a label that no event has.
fn label_kind(payload: &mut Lifted<'_>, uri: &str) {
    let Some(part) = payload.parts.iter_mut().find(|part| part.name == "kind") else { return };
    let Some(int @ Int { form: Form::Enum(labels), .. }) = part.field.int() else { return };
    let others = labels.iter().filter(|label| label.name != uri).cloned();
    let labels = others.chain([Label::single(uri, u8::MAX.into())]).collect();
    part.field = Field::integer(Int { form: Form::Enum(labels), ..int.clone() });
}

/// Proposal 1.6 has no context for a class, so that joins the payload; and it flags null fields as missing.
fn early_payload<'m>(
    lifter: &mut Lifter<'_>,
    layout: &'m Layout,
    context: Option<Lifted<'m>>,
) -> (Lifted<'m>, Vec<u8>) {
    if layout.scope(Scope::Specific).is_some() {
        lifter.omitted.push("the class's own context, which joins the payload".into());
    }
    let mut payload = context.unwrap_or_default();
    let mut missing = Vec::new();
    for member in layout.members(Scope::Payload) {
        if member.ty == Type::Null {
            missing.push(payload.parts.len());
            payload.reserve(Field::unsigned(8), &identifier(&member.name));
            payload.steps.push(Put::Constant(0));
        } else {
            lifter.members(std::slice::from_ref(member), &mut payload);
        }
    }
    let mut bitmap = vec![0; payload.parts.len().div_ceil(8)];
    for index in missing {
        bitmap[index / 8] |= 1 << (index % 8);
    }
    (payload, bitmap)
}
