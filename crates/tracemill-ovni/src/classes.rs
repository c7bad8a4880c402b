//! ovni's event classes: one for each code, and more for a known code whose payload is too short for all its fields.

use std::sync::Arc;

use tracemill_core::{Batch, ByteOrder, ClassId, ClassMap, EventClass, Kind, Layout, Member, TraceInfo, Type};

use crate::frames::JUMBO;
use crate::known::{self, Field, Scalar};

/// More codes than this are noise, and their classes are not kept.
const MAX_CLASSES: usize = 8192;
const RECENT: usize = 256;

pub struct Classes {
    trace: Arc<TraceInfo>,
    shared: Arc<[Member]>,
    /// By code and number of typed fields.
    all: ClassMap<([u8; 3], usize)>,
}

/// The classes that one reader met lately, by the first four bytes of their events.
pub struct Recent(Box<[(u32, ClassId, &'static [Field]); RECENT]>);

impl Default for Recent {
    fn default() -> Self {
        Self(Box::new([(0, ClassId(0), &[]); RECENT]))
    }
}

impl Recent {
    #[inline(always)]
    pub fn get(
        &mut self,
        key: u32,
        payload: usize,
        classes: &Classes,
        batch: &mut Batch,
    ) -> (ClassId, &'static [Field]) {
        let entry = &mut self.0[(key.wrapping_mul(0x9E37_79B1) >> 24) as usize];
        if entry.0 == key {
            return (entry.1, entry.2);
        }
        let (class, fields) = classes.get(key, payload, batch);
        // A jumbo event's first bytes do not say its size.
        if !class.is_transient() && key as u8 != JUMBO {
            *entry = (key, class, fields);
        }
        (class, fields)
    }
}

impl Classes {
    pub fn new(trace: &Arc<TraceInfo>) -> Self {
        let shared = [
            Member::key("host", Type::TEXT),
            Member::key("pid", Type::unsigned(32)),
            Member::key("tid", Type::unsigned(32)),
        ];
        Self { trace: trace.clone(), shared: shared.into(), all: ClassMap::new(MAX_CLASSES) }
    }

    #[cold]
    #[inline(never)]
    fn get(&self, key: u32, payload: usize, batch: &mut Batch) -> (ClassId, &'static [Field]) {
        let [_, code @ ..] = key.to_le_bytes();
        let name: String = code.iter().map(|&byte| char::from(byte)).collect();
        // Older versions wrote only the first fields of some events.
        let all = known::fields(&name);
        let sizes = all.iter().scan(0, |sum, (_, scalar)| (*sum += scalar.size(), Some(*sum)).1);
        let fields = &all[..sizes.take_while(|&size| size <= payload).count()];
        let class = self.all.get(&(code, fields.len()), batch, || {
            let typed = fields.iter().map(|(name, scalar)| Member::new(*name, scalar.ty()));
            let payload = std::iter::once(Member::new("payload", Type::Blob)).chain(typed).collect();
            let layout = Arc::new(Layout::new([Some(self.shared.clone()), None, None, Some(payload)]));
            let (kind, description, pairing) =
                known::meaning(&name).map_or((Kind::Instant, None, None), |(k, d, p)| (k, Some(d), p));
            EventClass { description, pairing, ..EventClass::new(&self.trace, &name, kind, layout) }
        });
        (class, fields)
    }
}

/// Takes typed fields out of the payload that starts at `at` and ends `bytes`.
#[inline]
pub fn read_fields(fields: &[Field], order: ByteOrder, bytes: &[u8], mut at: usize, slots: &mut Vec<u64>) {
    for (_, scalar) in fields {
        slots.push(match scalar {
            Scalar::U32 => order.read::<4>(bytes, at),
            Scalar::I32 => order.read::<4>(bytes, at) as i32 as u64,
            Scalar::U64 | Scalar::I64 => order.read::<8>(bytes, at),
            Scalar::Text => Batch::reference(at, bytes.len() - at),
        });
        at += scalar.size();
    }
}
