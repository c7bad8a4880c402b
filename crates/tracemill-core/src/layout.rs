//! The scopes of an event, and how to reach a field in them.

use std::sync::Arc;

use crate::{Member, Shown, Type};

/// The four structures that an event may have, in the order of their slots.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Values that consecutive events share: CTF's packet context, a thread's identity. Stored apart from the rest.
    Shared,
    /// The context that every event of the stream has.
    Common,
    /// The context of this class alone.
    Specific,
    Payload,
}

impl Scope {
    pub const ALL: [Self; 4] = [Self::Shared, Self::Common, Self::Specific, Self::Payload];
    /// The contexts, innermost first: the first to have a name wins it.
    pub const CONTEXTS: [Self; 3] = [Self::Specific, Self::Common, Self::Shared];
}

#[derive(Debug)]
pub struct Layout {
    scopes: [Option<Arc<[Member]>>; 4],
    pub keys: Keys,
}

/// The context members that say where an event happened and how long it took.
#[derive(Debug, Default)]
pub struct Keys {
    pub host: Option<Locator>,
    pub pid: Option<Locator>,
    pub tid: Option<Locator>,
    pub cpu: Option<Locator>,
    pub dur: Option<Locator>,
}

/// The way to one field's first slot.
#[derive(Debug, Clone)]
pub struct Locator {
    pub ty: Type,
    pub shared: bool,
    /// Each is some slots to step over, then a value of varying size to skip.
    pub(crate) hops: Vec<(usize, Type)>,
    pub(crate) offset: usize,
}

impl Layout {
    pub fn new(scopes: [Option<Arc<[Member]>>; 4]) -> Self {
        let mut layout = Self { scopes, keys: Keys::default() };
        let number = |names: &[&str]| names.iter().find_map(|name| layout.context(&[name]).filter(Locator::is_integer));
        layout.keys = Keys {
            host: layout.locate(Scope::Shared, &["host"]).filter(|found| matches!(found.ty, Type::Text { .. })),
            pid: number(&["vpid", "pid"]),
            tid: number(&["vtid", "tid"]),
            cpu: number(&["cpu_id"]),
            // CTF 1.6 has no context of one class, so a copy of a whole span has its duration in the payload.
            dur: number(&["dur"]).or_else(|| layout.locate(Scope::Payload, &["dur"]).filter(Locator::is_integer)),
        };
        layout
    }

    pub fn scope(&self, scope: Scope) -> Option<&Arc<[Member]>> {
        self.scopes[scope as usize].as_ref()
    }

    pub fn members(&self, scope: Scope) -> &[Member] {
        self.scope(scope).map_or(&[], |members| members)
    }

    /// Whether a member of a context belongs in the merged context: it is no key, and no inner context has its name.
    pub fn is_in_context(&self, scope: Scope, member: &Member) -> bool {
        let mut inner = Scope::CONTEXTS.into_iter().take_while(|&other| other != scope);
        member.shown != Shown::AsKey && !inner.any(|other| self.members(other).iter().any(|m| m.name == member.name))
    }

    /// The members of the merged context, outermost first.
    pub fn merged_context(&self) -> impl Iterator<Item = &Member> {
        let of_scope = move |scope| self.members(scope).iter().filter(move |member| self.is_in_context(scope, member));
        Scope::CONTEXTS.into_iter().rev().flat_map(of_scope)
    }

    /// Finds a field of the payload, or failing that of a context.
    pub fn field(&self, path: &[&str]) -> Option<Locator> {
        self.locate(Scope::Payload, path).or_else(|| self.context(path))
    }

    pub fn context(&self, path: &[&str]) -> Option<Locator> {
        Scope::CONTEXTS.into_iter().find_map(|scope| self.locate(scope, path))
    }

    /// Follows `path` through the structures of one scope.
    pub fn locate(&self, scope: Scope, path: &[&str]) -> Option<Locator> {
        let ty = Type::Struct(self.scope(scope)?.clone());
        let mut found = Locator { ty, shared: scope == Scope::Shared, hops: Vec::new(), offset: 0 };
        for &earlier in Scope::ALL[..scope as usize].iter().skip(1) {
            found.pass(self.members(earlier));
        }
        for name in path {
            let Type::Struct(members) = found.ty.clone() else { return None };
            let index = members.iter().position(|member| member.name == *name)?;
            found.pass(&members[..index]);
            found.ty = members[index].ty.clone();
        }
        Some(found)
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.scopes == other.scopes
    }
}

impl Eq for Layout {}

impl std::hash::Hash for Layout {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.scopes.hash(state);
    }
}

impl Locator {
    pub fn is_integer(&self) -> bool {
        matches!(self.ty, Type::Int(_))
    }

    /// How many slots come before the field's, if that is the same in every event.
    pub fn fixed_offset(&self) -> Option<usize> {
        self.hops.is_empty().then_some(self.offset)
    }

    fn pass(&mut self, members: &[Member]) {
        for member in members {
            match member.ty.slots() {
                Some(count) => self.offset = self.offset.saturating_add(count),
                None => self.hops.push((std::mem::take(&mut self.offset), member.ty.clone())),
            }
        }
    }
}
