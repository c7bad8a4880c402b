//! What proposal 1.6 has that later TSDL dropped.

use tracemill_core::{ByteOrder, Clock, Int, Type};

use super::attributes::{Attribute, Attributes};
use super::lexer::{Token, Tokens};
use super::parser::Parser;
use crate::metadata::flaw::{Flaw, Parsed};
use crate::metadata::model::{Field, Length, Location, Origin, Part, Register, Role, Scalar, Shape, StreamClass};

pub const CLOCK: &str = "default";
/// The length of the extended header's bitmap of missing fields.
const NR_FIELDS: &str = "NR_FIELDS";

const CONTEXT_ROLES: [(&str, Register); 9] = [
    ("packet_size", Register::TotalSize),
    ("content_size", Register::ContentSize),
    ("events_discarded", Register::Discarded),
    ("stream_packet_count", Register::Sequence),
    ("stream_packet_count_bits", Register::SequenceBits),
    ("compression_scheme", Register::Compression),
    ("encryption_scheme", Register::Encryption),
    ("checksum_scheme", Register::ChecksumScheme),
    ("checksum", Register::Checksum),
];

pub fn packet_header() -> Field {
    let uuid = Field::array(Length::Fixed(16), Field::unsigned(8));
    Field::structure(
        8,
        vec![
            Field::unsigned(32).holding(Register::Magic).named("magic"),
            uuid.holding(Register::Uuid).named("trace_uuid"),
            Field::unsigned(32).holding(Register::StreamClassId).named("stream_id"),
        ],
    )
}

/// The bits of a `long`. Types may use it before the `trace` block, which also checks it.
pub(super) fn word_size(tokens: Tokens<'_>) -> u32 {
    let given = tokens.after(&[Token::Word("word_size"), Token::Mark("=")]).and_then(|mut value| value.integer().ok());
    given.filter(|bits| (8..=64).contains(bits)).map_or(64, |bits| bits as u32)
}

/// The length that `word` stands for, if it is `NR_FIELDS`. No field has that name, so any use outside of the extended
/// header is refused.
pub(super) fn field_count(word: &str, at: usize) -> Option<Length> {
    (word == NR_FIELDS).then(|| Length::Field(Location::new(Origin::Nearest, vec![word.into()], at)))
}

impl Parser<'_, '_> {
    /// The types that need no declaration.
    pub(super) fn predefined(&self, name: &str) -> Option<Field> {
        let header = |parts: &[(&str, u32)]| {
            Field::structure(8, parts.iter().map(|&(name, bits)| Field::unsigned(bits).named(name)).collect())
        };
        let (signed, base) = name.strip_prefix("unsigned").map_or((true, name), |rest| (false, rest.trim_start()));
        let (bits, signed) = match base.strip_prefix("signed ").unwrap_or(base) {
            _ if !self.early => return None,
            "event_header_1" | "struct event_header_1" => return Some(header(&[("id", 5), ("timestamp", 27)])),
            "event_header_2" | "struct event_header_2" => return Some(header(&[("timestamp", 32), ("id", 16)])),
            "event_header_1_ext" | "struct event_header_1_ext" => {
                return Some(header(&[("id", 32), ("timestamp", 64)]));
            }
            "event_header_2_ext" | "struct event_header_2_ext" => {
                return Some(header(&[("timestamp", 64), ("id", 32)]));
            }
            "char" => (8, signed),
            "short" | "short int" => (16, signed),
            "int" | "" => (32, signed),
            "uint" => (32, false),
            "long" | "long int" => (self.word_size, signed),
            "long long" | "long long int" => (64, signed),
            sized => {
                let bits = sized.trim_start_matches('u').strip_prefix("int")?.strip_suffix("_t")?.parse().ok();
                (bits.filter(|bits| (1..=64).contains(bits))?, !sized.starts_with('u'))
            }
        };
        Some(Field::integer(Int::new(bits, signed)))
    }

    pub(super) fn bitfield(at: usize, mut unit: Field, bits: i128) -> Parsed<Field> {
        match &mut unit.shape {
            Shape::Scalar(Scalar { ty: Type::Int(int), bits: width, unit, .. })
                if int.bits.is_power_of_two() && (1..=int.bits.into()).contains(&bits) =>
            {
                *unit = Some(int.bits);
                *width = Some(bits as u32);
                int.bits = bits as u32;
            }
            _ => {
                return Err(Flaw::new(
                    at,
                    "a bitfield needs an integer unit of 2^N bits, and from one bit to all of them",
                ));
            }
        }
        Ok(Field { align: 1, ..unit })
    }

    pub(super) fn early_trace(&mut self, block: &mut Attributes) -> Parsed<()> {
        let word_size = |size: &Attribute| {
            Some(size.positive()?).filter(|bits| (8..=64).contains(bits)).ok_or_else(|| size.wrong("from 8 to 64"))
        };
        self.word_size = self.get(block, "word_size", word_size)?.map_or(self.word_size, |bits| bits as u32);
        self.class.order = self.byte_order(block)?.or(self.packet_order).unwrap_or(ByteOrder::Little);
        self.class.packet_header = Some(packet_header());
        self.class.clocks.push(Clock::nanoseconds(CLOCK));
        Ok(())
    }

    pub(super) fn early_stream(&mut self, block: &mut Attributes, stream: &mut StreamClass) -> Parsed<()> {
        let short = self.get(block, "event.header_type", Attribute::structure)?;
        let long = self.get(block, "event.header_type_ext", Attribute::structure)?;
        stream.event_header = short.map(|short| event_header(short, long));
        stream.event_context = self.get(block, "event.context_type", Attribute::structure)?;
        let mut context = self.need(block, "packet.context_type", Attribute::structure)?;
        let has_scheme = context.parts().iter().any(|part| part.name == "checksum_scheme");
        for Part { name, field, .. } in context.parts_mut() {
            let register = match (name.as_str(), field.int().map(|int| int.bits)) {
                ("checksum", Some(8)) if !has_scheme => Some(Register::ChecksumScheme),
                ("checksum", None) => Some(Register::Digest),
                (name, Some(_)) => CONTEXT_ROLES.iter().find(|(known, _)| *known == name).map(|(_, role)| *role),
                _ => None,
            };
            if let Some(register) = register {
                field.roles.push(Role::Register(register));
            }
        }
        stream.packet_context = Some(context);
        Ok(())
    }
}

/// Joins the short and extended headers into one: the highest short id selects the extended header.
pub fn event_header(mut short: Field, long: Option<Field>) -> Field {
    let id = short.parts_mut().iter_mut().find(|part| part.name == "id");
    let (Some(id), Some(mut long)) = (id, long) else { return short };
    let Some(escape) = id.field.int().map(|int| (1i128 << int.bits) - 1) else { return short };
    id.field.roles.push(Role::Register(Register::ShortId));
    if let Shape::Struct(parts) = &mut long.shape {
        // Its length depends on the event's class, so the reader takes it after the header.
        parts.retain(|part| part.name != "missing_fields");
    }
    let options = vec![
        Part { ranges: vec![(0, escape - 1)], ..Field::structure(1, Vec::new()).named("short") },
        Part { ranges: vec![(escape, escape)], ..long.named("extended") },
    ];
    if let Shape::Struct(parts) = &mut short.shape {
        parts.push(Field::new(1, Shape::Variant(Location::sibling("id"), options)).named("rest"));
    }
    short
}
