//! Decodes event packets. A class is a description with a list of attribute names and types.

use std::sync::Arc;

use foldhash::HashSet;
use tracemill_core::ByteOrder::Big;
use tracemill_core::{
    Batch, ClassId, ClassMap, EventClass, Kind, Layout, Member, Note, Record, Segment, TraceInfo, Type,
};

use crate::attributes::{parse, value};
use crate::blocks::{Block, packets};
use tracemill_wire::heph::{self as packet, ARRAY, DESCRIPTION, FLOAT, SIGNED, UNSIGNED};

/// Descriptions may all differ, so only this many classes are kept.
const MAX_CLASSES: usize = 8192;
/// Classes that a decoder keeps at hand.
const RECENT: usize = 64;

pub struct Classes {
    trace: Arc<TraceInfo>,
    epoch: u64,
    common: Arc<[Member]>,
    /// By key: the packet from its description on, without the attributes' values.
    all: ClassMap<Vec<u8>>,
}

/// A block as a segment.
pub struct Reader {
    pub block: Block,
    pub classes: Arc<Classes>,
}

/// A class that was met lately, as its key's pieces: the description, then each attribute's name and type.
#[derive(Clone)]
struct Recent {
    class: ClassId,
    pieces: Vec<Vec<u8>>,
}

impl Segment for Reader {
    fn read(&mut self, batch: &mut Batch) -> bool {
        let block = &mut self.block;
        std::mem::swap(&mut batch.bytes, &mut block.bytes);
        self.classes.decode(batch, block.len, |at, size, reason| {
            Note::garbled(block.input.path(), block.offset + at, size, reason)
        });
        if let Some(note) = block.note.take() {
            batch.note(note);
        }
        batch.consumed = block.len as u64;
        false
    }
}

impl Classes {
    pub fn new(trace: &Arc<TraceInfo>, epoch: u64) -> Self {
        let common =
            [("pid", 32), ("tid", 64), ("dur", 64)].map(|(name, bits)| Member::key(name, Type::unsigned(bits))).into();
        Self { trace: trace.clone(), epoch, common, all: ClassMap::new(MAX_CLASSES) }
    }

    /// Decodes the packets in the first `len` of a batch's bytes. `damage` makes the note for one that is unsound.
    pub fn decode(&self, batch: &mut Batch, len: usize, damage: impl Fn(u64, u64, &str) -> Note) {
        let bytes = std::mem::take(&mut batch.bytes);
        let mut recent = vec![None::<Recent>; RECENT];
        batch.base = self.epoch.into();
        for (at, packet) in packets(&bytes[..len]) {
            let Some(head) = packet.first_chunk::<{ DESCRIPTION + 2 }>().filter(|head| packet::is_event(*head)) else {
                continue;
            };
            let start = Big.read::<8>(head, packet::START);
            let end = Big.read::<8>(head, packet::END);
            let slot = batch.slots.len();
            batch.slots.extend([
                Big.read::<4>(head, packet::STREAM),
                Big.read::<8>(head, packet::SUBSTREAM),
                end.saturating_sub(start),
            ]);
            // The description's length and first letters, and the letter that ends it.
            let last = packet.get(DESCRIPTION + 1 + Big.read::<2>(head, DESCRIPTION) as usize).copied().unwrap_or(0);
            let hash = (Big.read::<4>(&bytes, at + DESCRIPTION) & if head[DESCRIPTION + 1] < 2 { !0xFFFF } else { !0 })
                << 8
                | u64::from(last);
            let known = &mut recent[(hash.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize];
            let class = match known.as_ref().filter(|known| known.read(packet, at, &mut batch.slots).is_some()) {
                Some(known) => Ok(known.class),
                None => {
                    batch.slots.truncate(slot + 3);
                    self.unusual(packet, at, known, batch)
                }
            };
            match class {
                Ok(class) => {
                    batch.records.push(Record { nanos: start, cycles: start, class, slot: slot as u32, shared: 0 })
                }
                Err(reason) => batch.note(damage(at as u64, packet.len() as u64, reason)),
            }
            if end < start && class.is_ok() {
                batch.note(Note::quirk(
                    &batch.stream.path.clone(),
                    "a span ends before it starts, and is given no duration",
                ));
            }
        }
        batch.bytes = bytes;
    }

    #[inline(never)]
    fn unusual(
        &self,
        packet: &[u8],
        at: usize,
        known: &mut Option<Recent>,
        batch: &mut Batch,
    ) -> Result<ClassId, &'static str> {
        let mut pieces = Vec::new();
        parse(packet, at, &mut |slot| batch.slots.push(slot), |piece| pieces.push(piece.to_vec()))?;
        let class = self.all.get(&pieces.concat()[..], batch, || self.class(&pieces));
        *known = Some(Recent { class, pieces });
        Ok(class)
    }

    fn class(&self, pieces: &[Vec<u8>]) -> EventClass {
        let mut names = HashSet::default();
        let member = |piece: &Vec<u8>| {
            let code = piece[piece.len() - 1];
            let mut name = String::from_utf8_lossy(&piece[2..piece.len() - 1]).into_owned();
            while !names.insert(name.clone()) {
                name = format!("{name}_{}", names.len());
            }
            let ty = match code & !ARRAY {
                UNSIGNED => Type::unsigned(64),
                SIGNED => Type::signed(64),
                FLOAT => Type::Float(64),
                _ => Type::TEXT,
            };
            Member::new(name, if code & ARRAY == 0 { ty } else { Type::array(ty, None, None) })
        };
        let layout =
            Layout::new([None, Some(self.common.clone()), None, Some(pieces[1..].iter().map(member).collect())]);
        EventClass::new(&self.trace, String::from_utf8_lossy(&pieces[0][2..]), Kind::Span, Arc::new(layout))
    }
}

impl Recent {
    /// Takes the attributes' values, if the packet is of this class.
    #[inline(always)]
    fn read(&self, packet: &[u8], base: usize, slots: &mut Vec<u64>) -> Option<()> {
        let (description, attributes) = self.pieces.split_first()?;
        let mut at = DESCRIPTION + description.len();
        is_same(packet.get(DESCRIPTION..at)?, description).then_some(())?;
        for piece in attributes {
            is_same(packet.get(at..at + piece.len())?, piece).then_some(())?;
            at = value(packet, at + piece.len(), *piece.last()?, base, &mut |slot| slots.push(slot))?;
        }
        (at == packet.len()).then_some(())
    }
}

/// Whether two pieces of one length are equal. Most are too short to repay a call.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn by_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    match a.len() {
        16..=32 => by_ends::<16>(a, b),
        8..16 => by_ends::<8>(a, b),
        4..8 => by_ends::<4>(a, b),
        _ => a == b,
    }
}
