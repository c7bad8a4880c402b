//! A field that is looked up once for each class, and not for each event.

use std::sync::Arc;

use tracemill_core::{Catalog, Event, PerClass, Value};

use super::access::{Access, ThreadFacts};
use super::path::FieldPath;

/// A handle on a key or field, from [`Trace::field`](crate::Trace::field).
pub struct Field {
    path: FieldPath,
    /// The classes to which the ids in `accesses` refer.
    catalog: Arc<Catalog>,
    accesses: PerClass<Option<Access>>,
}

impl Field {
    pub(crate) fn new(path: FieldPath, catalog: Arc<Catalog>) -> Self {
        Self { path, catalog, accesses: PerClass::default() }
    }

    /// The value, if this event has it.
    pub fn get<'a>(&'a mut self, event: Event<'a>) -> Option<Value<'a>> {
        let catalog = &event.batch().catalog;
        if !Arc::ptr_eq(catalog, &self.catalog) {
            *self = Self::new(self.path.clone(), catalog.clone());
        }
        let access = self.accesses.get(event, |class| Access::new(&self.path, class));
        access.as_ref()?.value(event, &ThreadFacts::UNKNOWN)
    }
}

impl std::fmt::Debug for Field {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Field({})", self.path)
    }
}
