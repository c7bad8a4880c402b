//! An event that outlives its batch.

use crate::{Batch, Event, Record, Scope, Slots, Type};

/// A copy of one event, in a batch of its own.
pub struct OwnedEvent(Box<Batch>);

impl OwnedEvent {
    pub fn new(event: Event<'_>) -> Self {
        let from = event.batch();
        let mut copy = Self(Box::new(Batch::new(from.catalog.clone(), from.stream.clone())));
        copy.replace(event);
        copy
    }

    /// Makes this a copy of another event of the same open traces, in the memory that it has.
    pub fn replace(&mut self, event: Event<'_>) {
        let from = event.batch();
        let batch = &mut *self.0;
        batch.clear();
        batch.stream.clone_from(&from.stream);
        batch.stream_id = from.stream_id;
        batch.source_id = from.source_id;
        batch.base = from.base;

        let layout = &event.class().layout;
        let mut shared = event.shared_slots();
        for member in layout.members(Scope::Shared) {
            copy_value(&member.ty, &mut shared, batch);
        }
        let slot = batch.slots.len() as u32;
        let mut own = event.slots();
        for member in Scope::ALL[1..].iter().flat_map(|&scope| layout.members(scope)) {
            copy_value(&member.ty, &mut own, batch);
        }

        let mut class = event.record().class;
        if class.is_transient() {
            class = batch.add_transient(event.class().clone());
        }
        batch.records.push(Record { class, slot, shared: 0, ..*event.record() });
    }

    pub fn get(&self) -> Event<'_> {
        self.0.event(&self.0.records[0])
    }
}

impl std::fmt::Debug for OwnedEvent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(f)
    }
}

fn copy_value(ty: &Type, from: &mut Slots<'_>, to: &mut Batch) {
    let mut copy_slot = |to: &mut Batch| {
        let slot = from.take();
        to.slots.push(slot);
        slot
    };
    match ty {
        Type::Null => {}
        Type::Bool | Type::Int(_) | Type::Float(_) => {
            copy_slot(to);
        }
        Type::Wide(_) | Type::Text { .. } | Type::Blob => {
            let slot = to.extra.store(from.bytes());
            to.slots.push(slot);
        }
        Type::Struct(members) => {
            for member in members.iter() {
                copy_value(&member.ty, from, to);
            }
        }
        Type::Array(array) => {
            let count = array.length.unwrap_or_else(|| copy_slot(to));
            // Elements that take no slots can be countless.
            if array.element.slots() != Some(0) {
                for _ in 0..count {
                    copy_value(&array.element, from, to);
                }
            }
        }
        Type::Variant(variant) => {
            let choice = copy_slot(to) as usize;
            copy_value(&variant.choices[choice].ty, from, to);
        }
        Type::Optional(content) => {
            if copy_slot(to) != 0 {
                copy_value(content, from, to);
            }
        }
    }
}
