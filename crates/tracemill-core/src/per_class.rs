//! What is made once for each class: the class itself by a reader, and templates and filters by those who use it.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::RwLock;

use foldhash::HashMap;

use crate::{Batch, ClassId, Event, EventClass, held};

/// The classes that a reader finds in the data, by a key of its choice.
///
/// Past `limit` classes, a new one lives only as long as its batch, so endless variety costs time but not memory.
pub struct ClassMap<K> {
    known: RwLock<HashMap<K, ClassId>>,
    limit: usize,
}

impl<K: Hash + Eq> ClassMap<K> {
    pub fn new(limit: usize) -> Self {
        Self { known: RwLock::default(), limit }
    }

    pub fn get<Q>(&self, key: &Q, batch: &mut Batch, make: impl FnOnce() -> EventClass) -> ClassId
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(&id) = held(self.known.read()).get(key) {
            return id;
        }
        let mut known = held(self.known.write());
        if known.len() >= self.limit && !known.contains_key(key) {
            drop(known);
            return batch.add_transient(make());
        }
        *known.entry(key.to_owned()).or_insert_with(|| batch.catalog.add(make()))
    }
}

/// Something compiled once for each class, such as a template or a filter.
pub struct PerClass<T> {
    compiled: Vec<Option<T>>,
    transient: Option<T>,
}

impl<T> Default for PerClass<T> {
    fn default() -> Self {
        Self { compiled: Vec::new(), transient: None }
    }
}

impl<T> PerClass<T> {
    /// What was compiled for an earlier event of this one's class.
    #[inline(always)]
    pub fn known(&mut self, event: Event<'_>) -> Option<&mut T> {
        self.compiled.get_mut(event.record().class.0 as usize)?.as_mut()
    }

    #[inline(always)]
    pub fn get(&mut self, event: Event<'_>, compile: impl FnOnce(&EventClass) -> T) -> &mut T {
        if self.known(event).is_none() {
            return self.insert(event, compile);
        }
        self.known(event).expect("just checked")
    }

    #[cold]
    #[inline(never)]
    fn insert(&mut self, event: Event<'_>, compile: impl FnOnce(&EventClass) -> T) -> &mut T {
        let id = event.record().class;
        let compiled = compile(event.class());
        if id.is_transient() {
            return self.transient.insert(compiled);
        }
        let index = id.0 as usize;
        self.compiled.resize_with(self.compiled.len().max(index + 1), || None);
        self.compiled[index].insert(compiled)
    }
}
