//! What the model knows before any event: the user's words, and what the sources declare.

use std::sync::Arc;

use foldhash::HashSet;
use tracemill_core::{Error, EventClass, Note, Result, SourceId, StreamId};

use crate::analysis::meaning::{Declared, Fact, Numbering, ThreadFields};
use crate::analysis::producers;
use crate::engine::field::{Access, FieldPath};
use crate::engine::select::Pattern;
use crate::engine::select::names::{self, Wanted};
use crate::engine::trace::{Opened, Trace};

pub struct Setup {
    pub(crate) opened: Arc<Opened>,
    pub(super) thread_field: Option<FieldPath>,
    pub(super) switches: Vec<SwitchRule>,
    /// By [`SourceId`].
    pub(super) sources: Vec<SourceSetup>,
    /// Whether recorded ids always mean the same thread, there being no kernel's trace and no switches.
    pub(super) are_ids_fixed: bool,
}

pub(super) struct SourceSetup {
    pub declared: Declared,
    pub numbering: Numbering,
    /// The groups of its streams that may have switches.
    pub switch_groups: HashSet<u64>,
    /// If only one of its streams may have switches, that one. Events with no CPU number are then all of its core.
    pub sole_core: Option<StreamId>,
    /// The source whose host is this one's too: itself, or for a program's trace with no host name the only kernel's.
    pub host_source: SourceId,
    /// The source whose switches tell who runs on this one's CPUs.
    pub scheduler: SourceId,
}

/// A switch that the user has named.
pub(super) struct SwitchRule {
    event: Pattern,
    thread: FieldPath,
    name: Option<FieldPath>,
}

impl Setup {
    pub fn new(trace: &Trace) -> Result<Arc<Self>> {
        let mut setup = Self::from_words(trace)?;
        let opened = &trace.opened;
        for (source, index) in opened.sources.iter().zip(0..) {
            let id = SourceId(index);
            let declared = Declared::of(opened, source);
            let switches =
                opened.declared(source).filter(|class| matches!(setup.fact(class), Some(Fact::Switch { .. })));
            let switch_groups: HashSet<_> = switches.map(|class| class.group).collect();
            setup.sources.push(SourceSetup {
                numbering: producers::numbering(source, &declared),
                declared,
                switch_groups,
                sole_core: None,
                host_source: id,
                scheduler: id,
            });
        }
        for own in opened.streams.chunk_by(|a, b| a.source == b.source) {
            let source = &mut setup.sources[own[0].source.index()];
            let mut cores = own.iter().filter(|stream| source.switch_groups.contains(&stream.info().group));
            source.sole_core = cores.next().filter(|_| cores.next().is_none()).map(|stream| stream.id);
        }
        setup.join_programs_to_kernels();
        let is_plain = |source: &SourceSetup| source.numbering != Numbering::Kernel && source.switch_groups.is_empty();
        setup.are_ids_fixed =
            setup.switches.is_empty() && setup.thread_field.is_none() && setup.sources.iter().all(is_plain);
        Ok(Arc::new(setup))
    }

    /// Refuses the user's words on threads if they name what no event has.
    pub fn check(trace: &Trace) -> Result<Vec<Note>> {
        let setup = Self::from_words(trace)?;
        let mut wanted: Vec<_> = setup.thread_field.iter().map(Wanted::Field).collect();
        for rule in &setup.switches {
            wanted.push(Wanted::Event(&rule.event));
            wanted.extend([&rule.thread].into_iter().chain(&rule.name).map(|path| Wanted::FieldOf(&rule.event, path)));
        }
        names::check(trace, &wanted)
    }

    pub fn declared(&self, source: SourceId) -> &Declared {
        &self.sources[source.index()].declared
    }

    pub fn is_kernel(&self, source: SourceId) -> bool {
        self.sources[source.index()].numbering == Numbering::Kernel
    }

    pub fn has_switches(&self, source: SourceId) -> bool {
        !self.sources[source.index()].switch_groups.is_empty()
    }

    pub fn has_switches_in(&self, source: SourceId, group: u64) -> bool {
        self.sources[source.index()].switch_groups.contains(&group)
    }

    pub fn source_ids(&self) -> impl Iterator<Item = SourceId> + use<> {
        (0..self.opened.sources.len() as u32).map(SourceId)
    }

    /// What a class's events tell of threads.
    pub fn fact(&self, class: &EventClass) -> Option<Fact> {
        let named = self.switches.iter().filter(|rule| rule.event.matches(&class.name)).find_map(|rule| {
            let name = rule.name.as_ref().and_then(|name| Access::new(name, class));
            let to = ThreadFields { id: Access::new(&rule.thread, class)?, pid: None, name };
            Some(Fact::Switch { from: None, to, numbering: Numbering::Private })
        });
        named.or_else(|| producers::fact(class))
    }

    pub fn host_name(&self, source: SourceId) -> Option<&str> {
        self.opened.source(source).info.host()
    }

    fn from_words(trace: &Trace) -> Result<Self> {
        let options = trace.options();
        Ok(Self {
            opened: trace.opened.clone(),
            thread_field: options.thread_field.as_deref().map(|field| FieldPath::new(field).preferring_field()),
            switches: options.switch_rules.iter().map(|rule| SwitchRule::parse(rule)).collect::<Result<_>>()?,
            sources: Vec::new(),
            are_ids_fixed: false,
        })
    }

    fn join_programs_to_kernels(&mut self) {
        let all = || (0..self.opened.sources.len() as u32).map(SourceId);
        let kernels: Vec<_> = all().filter(|id| self.sources[id.index()].numbering == Numbering::Kernel).collect();
        let is_of_first_host =
            |&id: &SourceId| self.host_name(id).is_some() && self.host_name(id) == self.host_name(kernels[0]);
        let only_kernel =
            kernels.first().copied().filter(|_| kernels.len() == 1 || kernels.iter().all(is_of_first_host));
        let programs: Vec<_> = all().filter(|id| self.sources[id.index()].numbering == Numbering::Program).collect();
        for program in programs {
            let host_source = only_kernel.filter(|_| self.host_name(program).is_none()).unwrap_or(program);
            let name = self.host_name(host_source);
            let on_host = |&&id: &&SourceId| id == host_source || (name.is_some() && self.host_name(id) == name);
            let has_switches = |id: SourceId| !self.sources[id.index()].switch_groups.is_empty();
            let scheduler =
                kernels.iter().filter(on_host).copied().find(|&id| has_switches(id) && !has_switches(program));
            self.sources[program.index()].host_source = host_source;
            self.sources[program.index()].scheduler = scheduler.unwrap_or(program);
        }
    }
}

impl SwitchRule {
    fn parse(rule: &str) -> Result<Self> {
        let field = |text: &str| FieldPath::new(text).preferring_field();
        let parts: Vec<_> = rule.split(',').map(str::trim).collect();
        match parts[..] {
            [event, thread, ref name @ ..] if name.len() <= 1 && parts.iter().all(|part| !part.is_empty()) => {
                Ok(Self {
                    event: Pattern::new(event),
                    thread: field(thread),
                    name: name.first().map(|name| field(name)),
                })
            }
            _ => Err(Error::usage(format_args!("`{rule}` is no rule for switches"))
                .advise("Write EVENT,THREAD or EVENT,THREAD,NAME, with the fields of the thread that gets the CPU.")),
        }
    }
}
