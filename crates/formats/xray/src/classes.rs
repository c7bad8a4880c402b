//! XRay's event classes: an entry and an exit for each function, and the two kinds of event with data.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tracemill_core::{
    Batch, ClassId, ClassMap, EventClass, Int, Kind, Layout, Member, Shown, SourceLookup, TraceInfo, Type,
};

use crate::map::OWN_BITS;
use crate::objects::Objects;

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
    objects: Objects,
    /// In the order of [`Key`].
    layouts: [Arc<Layout>; 4],
    /// For each function, the ids plus one of its entry and its exit; zero until they are first met.
    dense: Box<[AtomicU32]>,
    all: ClassMap<Key>,
}

impl Classes {
    pub fn new(trace: &Arc<TraceInfo>, has_pid: bool, objects: Objects) -> Self {
        let keys = ["pid", "tid", "cpu_id"][usize::from(!has_pid)..].iter();
        let shared: Arc<[_]> = keys.map(|name| Member::key(name, Type::unsigned(32))).collect();
        let layout = |fields: &[Member]| Arc::new(Layout::new([Some(shared.clone()), None, None, Some(fields.into())]));
        let id = Member { shown: Shown::AsName, ..Member::new("function_id", Type::unsigned(32)) };
        let data = Member { shown: Shown::AsTextIfAny, ..Member::new("data", Type::Blob) };
        let layouts = [
            layout(&[id.clone(), Member::new("args", Type::array(Type::Int(Int::new(64, false)), None, None))]),
            layout(&[id, Member::new("tail", Type::Bool)]),
            layout(std::slice::from_ref(&data)),
            layout(&[Member::new("type", Type::unsigned(16)), data]),
        ];
        let count = 2 * DENSE_IDS.max(objects.executables_functions() + 1);
        Self {
            trace: trace.clone(),
            objects,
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
        let own = id & OWN_BITS;
        2 * own as usize >= self.dense.len() || self.objects.lacks(id)
    }

    fn get(&self, key: Key, batch: &mut Batch) -> ClassId {
        let of_data =
            |name, layout: usize| EventClass::new(&self.trace, name, Kind::Instant, self.layouts[layout].clone());
        self.all.get(&key, batch, || match key {
            Key::Entry(id) => self.of_function(id, Kind::Begin, &self.layouts[0]),
            Key::Exit(id) => self.of_function(id, Kind::End, &self.layouts[1]),
            Key::Custom => of_data("custom", 2),
            Key::Typed => of_data("typed", 3),
        })
    }

    fn of_function(&self, id: u32, kind: Kind, layout: &Arc<Layout>) -> EventClass {
        let mut class = EventClass::new(&self.trace, id.to_string(), kind, layout.clone());
        let Some((map, index)) = self.objects.find(id) else { return class };
        if let Some(name) = map.symbols.name(index) {
            class.span = self.objects.span_name(map, index).filter(|span| *span != name);
            class.name = name;
        }
        let map = AssertUnwindSafe(map.clone());
        class.source = Some(SourceLookup(Arc::new(move || map.source(index))));
        class
    }
}
