//! What babeltrace2's `--debug-info` says of each event's `ip`.
//!
//! To give the same bytes, it knows what babeltrace2 would know: only the events so far, and for each address the
//! first answer since its process's last state dump, even if the library has gone since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use tracemill_core::{Event, EventClass, Int, Locator, Note, PerClass, Result, Scope, SourceId, Type, Value};
use tracemill_symbols::DebugLink;
use tracemill_symbols::babeltrace::{Describer, Description, Loaded};

use super::mappings::build_id;
use crate::analysis::gate::gated;
use crate::engine::field::OwnedThreadFacts;
use crate::engine::scan::gate::{Gate, GateMaker};
use crate::engine::scan::{Described, Descriptions, Run};
use crate::engine::select::Criteria;
use crate::engine::trace::Trace;

/// The member that is added to the common context.
pub const MEMBER: &str = "debug_info";
/// Past this many, answers are worked out anew; and further binaries are left out.
const MAX_ANSWERS: usize = 1 << 19;
const MAX_BINARIES: usize = 1 << 20;

struct DebugGate {
    /// What selects, unless all is selected.
    selector: Option<Box<dyn Gate>>,
    describer: Describer,
    plans: PerClass<Option<Plan>>,
    /// By source and process, and then by base address.
    binaries: HashMap<(SourceId, u64), Process>,
    loaded: usize,
    /// By process's epoch and address, an index of `descriptions`.
    answers: HashMap<(u64, u64), u32>,
    epochs: u64,
    /// The process of the last event, with its epoch.
    recent: Option<((SourceId, u64), u64)>,
    /// The first is the empty one.
    descriptions: Arc<boxcar::Vec<Described>>,
    /// Those of the events that have passed in this run.
    places: Vec<u32>,
    warned: BTreeSet<String>,
    warnings: Vec<Note>,
}

#[derive(Default)]
struct Process {
    /// Tells its answers from those of other processes, and from those before its last state dump.
    epoch: u64,
    binaries: BTreeMap<u64, Loaded>,
}

struct Plan {
    ip: Locator,
    vpid: Locator,
    may_tell_of_binaries: bool,
}

/// Whether a class's events get the member.
pub fn is_described(class: &EventClass) -> bool {
    Plan::new(class).is_some()
}

/// The same trace and selection, whose runs have a description of each event.
pub fn described(trace: &Trace, describer: impl Fn() -> Describer + Send + Sync + 'static) -> Result<Trace> {
    let selector = if trace.criteria.is_whole() { None } else { gated(trace, false)?.criteria.gate.clone() };
    let make: GateMaker = Arc::new(move || {
        Box::new(DebugGate {
            selector: selector.as_ref().map(|make| make()),
            describer: describer(),
            plans: PerClass::default(),
            binaries: HashMap::default(),
            loaded: 0,
            answers: HashMap::default(),
            epochs: 0,
            recent: None,
            descriptions: Arc::new(boxcar::vec![Described::default()]),
            places: Vec::new(),
            warned: BTreeSet::new(),
            warnings: Vec::new(),
        })
    });
    Ok(trace.with_criteria(Criteria { gate: Some(make), ..Criteria::clone(&trace.criteria) }))
}

impl Plan {
    fn new(class: &EventClass) -> Option<Self> {
        let member = |name| class.layout.locate(Scope::Common, &[name]);
        let is_plain = |field: &Locator, wanted: fn(&Int) -> bool| matches!(&field.ty, Type::Int(int) if !int.has_labels() && wanted(int));
        let ip = member("ip").filter(|ip| is_plain(ip, |int| !int.signed))?;
        let vpid = member("vpid").filter(|vpid| is_plain(vpid, |int| int.signed && int.bits == 32))?;
        let providers = ["lttng_ust_statedump:", "lttng_ust_dl:", "lttng_ust_lib:"];
        let may_tell_of_binaries = providers.iter().any(|provider| class.name.starts_with(provider));
        member(MEMBER).is_none().then(|| Self { ip, vpid, may_tell_of_binaries })
    }
}

impl Gate for DebugGate {
    fn judge(&mut self, run: &Run) -> Vec<bool> {
        let verdicts = self.selector.as_mut().map_or_else(|| vec![true; run.len()], |selector| selector.judge(run));
        if self.answers.len() > MAX_ANSWERS {
            self.answers.clear();
            self.descriptions = Arc::new(boxcar::vec![Described::default()]);
        }
        self.places.reserve(run.len());
        for (event, &passes) in run.events().zip(&verdicts) {
            let place = self.describe(event);
            if passes {
                self.places.push(place);
            }
        }
        verdicts
    }

    fn take_threads(&mut self) -> Vec<Arc<OwnedThreadFacts>> {
        Vec::new()
    }

    fn take_descriptions(&mut self) -> Descriptions {
        Descriptions { all: Some(self.descriptions.clone()), places: std::mem::take(&mut self.places) }
    }

    fn is_shut(&self) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.is_shut())
    }

    fn take_warning(&mut self) -> Option<Note> {
        self.warnings.pop().or_else(|| self.selector.as_mut()?.take_warning())
    }
}

impl DebugGate {
    /// The index of the event's description.
    #[inline(always)]
    fn describe(&mut self, event: Event<'_>) -> u32 {
        let Some(plan) = self.plans.get(event, Plan::new) else { return 0 };
        let address = plan.ip.slot(event);
        let process = (event.batch().source_id, plan.vpid.slot(event));
        if plan.may_tell_of_binaries {
            self.follow(process, event);
            self.recent = None;
        }
        if self.recent.is_none_or(|(last, _)| last != process) {
            self.recent = self.binaries.get(&process).map(|known| (process, known.epoch));
        }
        let Some((_, epoch)) = self.recent else { return 0 };
        if let Some(&place) = self.answers.get(&(epoch, address)) {
            return place;
        }
        let Some(description) = self.look_up(process, address) else { return 0 };
        let place = self.descriptions.push(Described::new(description)) as u32;
        self.answers.insert((epoch, address), place);
        place
    }

    #[inline(never)]
    fn look_up(&mut self, process: (SourceId, u64), address: u64) -> Option<Description> {
        let binaries = &mut self.binaries.get_mut(&process)?.binaries;
        let (_, loaded) =
            binaries.range_mut(..=address).next_back().filter(|(base, loaded)| address - **base < loaded.size)?;
        if loaded.is_refused {
            return None;
        }
        let description = self.describer.describe(loaded, address);
        loaded.is_refused = description.is_none();
        if description.as_ref().is_none_or(|description| description.func.is_empty()) && !is_tracers_own(&loaded.path) {
            let path = self.describer.path_of(loaded);
            let is_there = Path::new(&path).is_file();
            let cause = if is_there { "it is of another build" } else { "there is no such file" };
            if (loaded.is_refused || !is_there) && self.warned.insert(path.clone()) {
                let note = Note::warning(Path::new(&path), format!("{cause}, so its functions have no names"));
                self.warnings
                    .push(note.advise("Give --debug-info-target-prefix a root that has the traced machine's files."));
            }
        }
        description
    }

    /// `None` if the event tells nothing.
    #[inline(never)]
    fn follow(&mut self, process: (SourceId, u64), event: Event<'_>) -> Option<()> {
        let number = |name| event.field(name)?.as_u64();
        let text = |name| match event.field(name)? {
            Value::Text(text) => Some(String::from_utf8_lossy(text).into_owned()),
            _ => None,
        };
        let epochs = &mut self.epochs;
        let mut fresh = || {
            *epochs += 1;
            Process { epoch: *epochs, binaries: BTreeMap::new() }
        };
        match event.name() {
            "lttng_ust_statedump:start" => *self.binaries.get_mut(&process)? = fresh(),
            name @ ("lttng_ust_statedump:bin_info" | "lttng_ust_dl:dlopen" | "lttng_ust_lib:load") => {
                let base = number("baddr")?;
                let loaded = Loaded {
                    path: text("path")?,
                    base,
                    size: number("memsz").filter(|&size| size > 0 && self.loaded < MAX_BINARIES)?,
                    is_relocated: !name.ends_with("bin_info") || number("is_pic")? == 1,
                    ..Loaded::default()
                };
                self.binaries.entry(process).or_insert_with(fresh).binaries.entry(base).or_insert(loaded);
                self.loaded += 1;
            }
            "lttng_ust_statedump:build_id" => {
                self.binaries.get_mut(&process)?.binaries.get_mut(&number("baddr")?)?.build_id =
                    build_id(event.field("build_id")?);
            }
            "lttng_ust_statedump:debug_link" => {
                let link = DebugLink { name: text("filename")?, checksum: number("crc")? as u32 };
                self.binaries.get_mut(&process)?.binaries.get_mut(&number("baddr")?)?.debug_link = Some(link);
            }
            "lttng_ust_lib:unload" => _ = self.binaries.get_mut(&process)?.binaries.remove(&number("baddr")?),
            _ => {}
        }
        Some(())
    }
}

/// No one misses the names of the functions that write the state dump.
fn is_tracers_own(path: &str) -> bool {
    path.contains("liblttng-ust")
}
