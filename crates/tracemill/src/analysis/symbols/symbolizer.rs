//! Gives addresses their functions, and keeps count of why some have none.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use foldhash::HashMap;
use tracemill_core::{Error, Nanos, Note, Result, SourceId};
use tracemill_symbols::{Binary, Finder, Function, Kallsyms, Wanted};

use super::mappings::{Address, MAX_MAPPINGS, Mappings};
use super::namesakes::Namesakes;
use super::process::{Extent, Mapping};
use crate::analysis::system::Setup;
use crate::engine::scan::lock;
use crate::engine::trace::Trace;

/// Linux's own addresses, on 64-bit machines, are from here on.
const KERNEL_ADDRESSES: u64 = 0xFF00 << 48;
/// So many binaries have a warning each.
const MAX_WARNINGS: usize = 1000;
const SYMBOLS_ADVICE: &str = "Give --symbols a root that has the traced machine's files.";

static OWN_HOST: LazyLock<String> =
    LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into());
static OWN_RELEASE: LazyLock<String> =
    LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default().trim().into());

pub struct Symbolizer {
    trace: Trace,
    /// By [`SourceId`].
    hosts: Vec<Option<String>>,
    finder: Finder,
    mappings: OnceLock<Result<Mappings>>,
    namesakes: OnceLock<Namesakes>,
    /// The first copy of `kallsyms` that there is.
    kernel: OnceLock<Option<Result<Kallsyms>>>,
    running_kernel: OnceLock<Result<Kallsyms>>,
    binaries: Mutex<HashMap<Wanted, Result<Arc<Binary>>>>,
    /// By their reasons, so that their order does not depend on the threads.
    warnings: Mutex<BTreeMap<String, String>>,
}

/// What is at an address.
pub struct Resolved {
    pub function: Option<Function>,
    /// Outermost first. Only a sample has them.
    pub inlined: Vec<String>,
    /// The file name of the binary.
    pub binary: Option<String>,
    /// The times at which all this holds.
    pub times: Range<Nanos>,
}

impl Symbolizer {
    pub fn new(trace: &Trace, setup: &Setup) -> Self {
        Self {
            trace: trace.clone(),
            hosts: setup.source_ids().map(|source| setup.host_name(source).map(String::from)).collect(),
            finder: Finder::new(&trace.options().settings),
            mappings: OnceLock::new(),
            namesakes: OnceLock::new(),
            kernel: OnceLock::new(),
            running_kernel: OnceLock::new(),
            binaries: Mutex::default(),
            warnings: Mutex::default(),
        }
    }

    /// All that it has looked for so far, there or not.
    pub fn tried_files(&self) -> Vec<std::path::PathBuf> {
        self.finder.tried()
    }

    pub fn resolve(&self, address: Address, time: Nanos, is_of_sample: bool) -> Resolved {
        let mut resolved =
            Resolved { function: None, inlined: Vec::new(), binary: None, times: Nanos::MIN..Nanos::MAX };
        let Ok(mappings) = self.mappings.get_or_init(|| Mappings::read(&self.trace)) else { return resolved };
        if address.value >= KERNEL_ADDRESSES {
            resolved.binary = Some("kernel".into());
            resolved.function = self.in_kernel(address, mappings).map(|name| Function { name, source: None });
            return resolved;
        }
        let address = self.where_mapped(address, mappings);
        let (mapping, times) = mappings.find(address, time);
        resolved.times = times;
        let Some(mapping) = mapping else {
            // Code with no frame pointers leaves any number in a call chain.
            if is_of_sample && mappings.has_process(address) {
                return resolved;
            }
            let advice = "Record `lttng_ust_statedump:*` and `lttng_ust_lib:*` with the context `vpid`, and preload \
                liblttng-ust-dl.so; or give `perf data convert` the option --all.";
            self.warn(
                "some functions have no name: the trace does not say which binary is at their address".into(),
                advice,
            );
            return resolved;
        };
        resolved.binary = mapping.path.rsplit('/').next().map(String::from);
        let unnamed = |error: &Error| {
            self.warn(format!("the functions of {} have no names: {error}", mapping.path), SYMBOLS_ADVICE)
        };
        let Some(binary) = self.binary(address.source, mapping).and_then(|found| found.inspect_err(unnamed).ok())
        else {
            return resolved;
        };
        let Some(own_address) = address_in(&binary, mapping, address.value) else {
            return Resolved { binary: None, ..resolved };
        };
        resolved.function = binary.function(own_address);
        if is_of_sample {
            resolved.inlined = binary.inlined(own_address);
        } else if let Some(function) = &mut resolved.function {
            if let Some(label) = self.namesakes(mappings).label(&binary, own_address) {
                function.name = format!("{} [{label}]", function.name);
            }
        } else if !binary.is_stripped() {
            let reason = format!("{} has no function at some addresses that were called", binary.file.path.display());
            self.warn(reason, "If it is of another build, give the traced one with --symbols.");
        }
        self.warn_of_defects(&binary, resolved.function.is_some());
        resolved
    }

    /// Why some addresses have no name. It is an error if the mappings could not be read.
    pub fn warnings(&self) -> Result<Vec<Note>> {
        match self.mappings.get() {
            Some(Err(error)) => return Err(error.clone()),
            Some(Ok(mappings)) if mappings.is_cut_short() => {
                let reason = format!("only {MAX_MAPPINGS} events about mappings are read, so later names may be wrong");
                self.warn(reason, "Record fewer processes.");
            }
            _ => {}
        }
        Ok(lock(&self.warnings)
            .iter()
            .map(|(reason, advice)| Note::warning(Path::new(""), reason).advise(advice))
            .collect())
    }

    /// A kernel's trace has call chains of processes whose mappings are in another trace of that host.
    fn where_mapped(&self, address: Address, mappings: &Mappings) -> Address {
        if address.pid.is_none() || mappings.has_process(address) {
            return address;
        }
        let own_host = &self.hosts[address.source.index()];
        let of_host = (0..).zip(&self.hosts).filter(|(_, host)| host.is_some() && *host == own_host);
        let mut others = of_host.map(|(source, _)| Address { source: SourceId(source), ..address });
        others.find(|&other| mappings.has_process(other)).unwrap_or(address)
    }

    /// `None` for what is no file, such as `[vdso]` and `//anon`.
    fn binary(&self, source: SourceId, mapping: &Mapping) -> Option<Result<Arc<Binary>>> {
        if mapping.path.starts_with('[') || mapping.path.starts_with("//") {
            return None;
        }
        let wanted = Wanted {
            path: mapping.path.to_string(),
            build_id: mapping.build_id.clone(),
            size: match mapping.extent {
                Extent::Whole { size, .. } => Some(size),
                Extent::Code | Extent::Part { .. } => None,
            },
            is_foreign: self.hosts[source.index()].as_ref().is_some_and(|host| *host != *OWN_HOST),
        };
        Some(lock(&self.binaries).entry(wanted).or_insert_with_key(|wanted| self.finder.find(wanted)).clone())
    }

    fn namesakes(&self, mappings: &Mappings) -> &Namesakes {
        let found =
            |(source, mapping): (_, &Mapping)| Some((mapping.path.to_string(), self.binary(source, mapping)?.ok()?));
        self.namesakes.get_or_init(|| Namesakes::among(mappings.all().filter_map(found)))
    }

    fn warn_of_defects(&self, binary: &Binary, has_function: bool) {
        if !has_function && binary.is_stripped() {
            let reason = format!("{} is stripped, so some of its functions have no names", binary.file.path.display());
            self.warn(reason, &self.finder.advice_on_stripped(binary));
        }
        if let Some(path) = binary.broken_dwarf() {
            self.warn(
                format!("the DWARF of {} is broken, so source lines are missing", path.display()),
                "Build it again.",
            );
        }
    }

    fn in_kernel(&self, address: Address, mappings: &Mappings) -> Option<String> {
        let places = || self.finder.kallsyms_places().into_iter();
        let given = self.kernel.get_or_init(|| places().find(|path| path.exists()).map(|path| Kallsyms::read(&path)));
        let running = || {
            let read = || Kallsyms::read("/proc/kallsyms".as_ref());
            self.may_be_of_running_kernel(address.source, mappings).then(|| self.running_kernel.get_or_init(read))
        };
        let kernel = given.as_ref().or_else(running);
        let cause = match kernel {
            Some(Ok(kernel)) if !is_of_another_boot(kernel, address.source, mappings) => {
                return kernel.function(address.value);
            }
            Some(Ok(_)) => "the `kallsyms` is of another boot".into(),
            Some(Err(error)) => error.to_string().replace("\n ", ""),
            None => "no `kallsyms` is given".into(),
        };
        let advice = "Copy /proc/kallsyms as root, in the boot that was traced, and give the copy with --symbols.";
        self.warn(format!("the kernel's functions have no names: {cause}"), advice);
        None
    }

    /// It is, if its code is also at the same place.
    fn may_be_of_running_kernel(&self, source: SourceId, mappings: &Mappings) -> bool {
        let info = &self.trace.opened.source(source).info;
        mappings.kernel_starts.contains_key(&source)
            && info.host() == Some(&*OWN_HOST)
            && info.env_text("release") == Some(&*OWN_RELEASE)
    }

    pub fn warn(&self, reason: String, advice: &str) {
        let mut warnings = lock(&self.warnings);
        if warnings.len() < MAX_WARNINGS {
            warnings.entry(reason).or_insert_with(|| advice.into());
        }
    }
}

/// A process's address as the binary has it. `None` if it lies past the binary's code.
fn address_in(binary: &Binary, mapping: &Mapping, address: u64) -> Option<u64> {
    match mapping.extent {
        Extent::Whole { is_relocated: true, .. } => Some(address - mapping.start),
        Extent::Whole { is_relocated: false, .. } => Some(address),
        Extent::Code => binary.address_in_code(address - mapping.start),
        Extent::Part { offset, .. } => binary.address_of_offset(offset.checked_add(address - mapping.start)?),
    }
}

fn is_of_another_boot(kernel: &Kallsyms, source: SourceId, mappings: &Mappings) -> bool {
    kernel.start.zip(mappings.kernel_starts.get(&source)).is_some_and(|(listed, &recorded)| listed != recorded)
}
