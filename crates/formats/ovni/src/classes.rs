//! ovni's event classes: one for each code, and more for a known code whose payload is too short for all its fields.

use std::sync::Arc;

use tracemill_core::{Batch, ByteOrder, ClassId, ClassMap, EventClass, Kind, Layout, Member, TraceInfo, Type};

use crate::frames::{self, JUMBO};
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

/// The classes that one reader met lately, by the first four bytes of their events. Only legible codes are kept.
pub struct Recent(Box<[(u32, ClassId, &'static [Field]); RECENT]>);

impl Default for Recent {
    fn default() -> Self {
        // No event starts with the byte 0xFF.
        Self(Box::new([(u32::MAX, ClassId(0), &[]); RECENT]))
    }
}

impl Recent {
    #[inline(always)]
    pub fn get(&self, key: u32) -> Option<(ClassId, &'static [Field])> {
        let (known, class, fields) = self.0[Self::place(key)];
        (known == key).then_some((class, fields))
    }

    /// The class of an event with `payload` bytes of payload, which [`Recent::get`] did not have.
    #[cold]
    #[inline(never)]
    pub fn learn(
        &mut self,
        key: u32,
        payload: usize,
        classes: &Classes,
        batch: &mut Batch,
    ) -> (ClassId, &'static [Field]) {
        let (class, fields) = classes.get(key, payload, batch);
        let [flags, code @ ..] = key.to_le_bytes();
        // A jumbo event's first bytes do not say its size.
        if !class.is_transient() && flags != JUMBO && frames::is_legible(&code) {
            self.0[Self::place(key)] = (key, class, fields);
        }
        (class, fields)
    }

    #[inline(always)]
    fn place(key: u32) -> usize {
        (key.wrapping_mul(0x9E37_79B1) >> 24) as usize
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

    fn get(&self, key: u32, payload: usize, batch: &mut Batch) -> (ClassId, &'static [Field]) {
        let [_, code @ ..] = key.to_le_bytes();
        let name: String = code.iter().map(|&byte| char::from(byte)).collect();
        // Older versions wrote only the first fields of some events.
        let all = known::fields(&name);
        let mut end = 0;
        let fitting = all.iter().take_while(|(_, scalar)| {
            end += scalar.size();
            end <= payload
        });
        let fields = &all[..fitting.count()];
        let class = self.all.get(&(code, fields.len()), batch, || {
            let typed = fields.iter().map(|(name, scalar)| Member::new(*name, scalar.ty()));
            let payload = std::iter::once(Member::new("payload", Type::Blob)).chain(typed).collect();
            let layout = Arc::new(Layout::new([Some(self.shared.clone()), None, None, Some(payload)]));
            let class = EventClass::new(&self.trace, &name, Kind::Instant, layout);
            match known::meaning(&name) {
                Some(known::Meaning { kind, description, span }) => {
                    EventClass { kind, description: Some(description), span, ..class }
                }
                None => class,
            }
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
