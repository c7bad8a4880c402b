//! XRay's event classes: an entry and an exit for each function, and the two kinds of event with data.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tracemill_core::{Batch, ClassId, ClassMap, EventClass, Int, Kind, Layout, Member, Shown, TraceInfo, Type};

use crate::map::{FUNCTION_BITS, Map};

/// Functions with an id below this, or in the map, are found by index.
const DENSE_IDS: usize = 1 << 15;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Entry(u32),
    Exit(u32),
    Custom,
    Typed,
}

pub struct Classes {
    trace: Arc<TraceInfo>,
    map: Option<Arc<Map>>,
    /// In the order of [`Key`].
    layouts: [Arc<Layout>; 4],
    /// For each function, the ids plus one of its entry and its exit; zero until they are first met.
    dense: Box<[AtomicU32]>,
    all: ClassMap<Key>,
}

impl Classes {
    pub fn new(trace: &Arc<TraceInfo>, has_pid: bool, map: Option<Arc<Map>>) -> Self {
        let keys = ["pid", "tid", "cpu_id"][usize::from(!has_pid)..].iter();
        let shared: Arc<[_]> = keys.map(|name| Member::key(name, Type::unsigned(32))).collect();
        let layout = |fields: &[Member]| Arc::new(Layout::new([Some(shared.clone()), None, None, Some(fields.into())]));
        let id = Member { shown: Shown::AsName, ..Member::new("function_id", Type::unsigned(32)) };
        let data = Member::new("data", Type::Blob);
        let layouts = [
            layout(&[id.clone(), Member::new("args", Type::array(Type::Int(Int::new(64, false)), None, None))]),
            layout(&[id, Member::new("tail", Type::Bool)]),
            layout(std::slice::from_ref(&data)),
            layout(&[Member::new("type", Type::unsigned(16)), data]),
        ];
        let count = 2 * DENSE_IDS.max(map.as_ref().map_or(0, |map| map.len() + 1));
        Self {
            trace: trace.clone(),
            map,
            layouts,
            dense: (0..count).map(|_| AtomicU32::new(0)).collect(),
            all: ClassMap::new(count),
        }
    }

    /// A function's class, if it has been met before.
    #[inline(always)]
    pub fn known(&self, id: u32, is_exit: bool) -> Option<ClassId> {
        self.dense.get(2 * id as usize + usize::from(is_exit))?.load(Ordering::Acquire).checked_sub(1).map(ClassId)
    }

    pub fn function(&self, id: u32, is_exit: bool, batch: &mut Batch) -> ClassId {
        self.known(id, is_exit).unwrap_or_else(|| {
            let class = self.get(if is_exit { Key::Exit(id) } else { Key::Entry(id) }, batch);
            // Zeros read as entries of function 0, so those must never pass for usual records.
            if let Some(entry) = self.dense.get(2 * id as usize + usize::from(is_exit))
                && !class.is_transient()
                && id != 0
            {
                entry.store(class.0 + 1, Ordering::Release);
            }
            class
        })
    }

    pub fn data(&self, is_typed: bool, batch: &mut Batch) -> ClassId {
        self.get(if is_typed { Key::Typed } else { Key::Custom }, batch)
    }

    /// Whether a function id looks like noise.
    pub fn is_unlikely(&self, id: u32) -> bool {
        let own = id & ((1 << FUNCTION_BITS) - 1);
        2 * own as usize >= self.dense.len() || self.map.as_ref().is_some_and(|map| map.lacks(id))
    }

    fn get(&self, key: Key, batch: &mut Batch) -> ClassId {
        self.all.get(&key, batch, || {
            let function = |id: u32| self.map.as_ref().and_then(|map| map.name(id)).unwrap_or_else(|| id.to_string());
            let (name, kind, layout) = match key {
                Key::Entry(id) => (function(id), Kind::Begin, 0),
                Key::Exit(id) => (function(id), Kind::End, 1),
                Key::Custom => ("custom".into(), Kind::Instant, 2),
                Key::Typed => ("typed".into(), Kind::Instant, 3),
            };
            let ordinal = match key {
                Key::Entry(id) | Key::Exit(id) => self.map.as_ref().and_then(|map| map.place_among_namesakes(id)),
                Key::Custom | Key::Typed => None,
            };
            let span = ordinal.map(|ordinal| format!("{name} #{ordinal}"));
            EventClass { span, ..EventClass::new(&self.trace, name, kind, self.layouts[layout].clone()) }
        })
    }
}
