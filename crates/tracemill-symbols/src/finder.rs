//! Finds the binaries that a trace speaks of, and their debug files.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tracemill_core::{Error, Result, Setting, Settings, Takes, Value, held};

use crate::binary::Binary;
use crate::object_file::{DebugLink, ObjectFile, is_object};

pub const SYMBOLS: Setting = Setting {
    name: "symbols",
    value_name: "DIR",
    help: "Find binaries, debug files and `kallsyms` under this root; or take this one file (repeatable)",
    takes: Takes::Paths,
    is_for_reading: true,
    targets: &[],
};

pub(crate) const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";
/// Every machine has files of the same names in these, and mostly of another build.
const SYSTEM_FOLDERS: [&str; 6] = ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr"];

#[derive(Default)]
pub struct Finder {
    roots: Vec<PathBuf>,
    /// Those that the user has named one by one.
    files: Vec<PathBuf>,
    opened: Mutex<HashMap<PathBuf, Result<Arc<ObjectFile>>>>,
    /// Every place at which a file was looked for.
    tried: Mutex<BTreeSet<PathBuf>>,
    /// By the path of the file.
    binaries: Mutex<HashMap<PathBuf, Arc<Binary>>>,
}

/// What a trace says of a binary.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Wanted {
    pub path: String,
    pub build_id: Option<Vec<u8>>,
    /// In memory. It tells builds apart where there is no build id.
    pub size: Option<u64>,
    /// Whether it ran on another host than this.
    pub is_foreign: bool,
}

impl Finder {
    pub fn new(settings: &Settings) -> Self {
        let (roots, files) = settings.paths(&SYMBOLS).map(Path::to_owned).partition(|path| path.is_dir());
        Self { roots, files, ..Self::default() }
    }

    /// The first file that is not of another build. The error says which were tried.
    pub fn find(&self, wanted: &Wanted) -> Result<Arc<Binary>> {
        let own_path = Path::new(&wanted.path);
        let is_untrusted = wanted.is_foreign
            && wanted.build_id.is_none()
            && SYSTEM_FOLDERS.iter().any(|folder| own_path.starts_with(folder));
        let mut places = Vec::new();
        for root in &self.roots {
            places.push(below(root, own_path));
            places.extend(own_path.file_name().map(|name| root.join(name)));
        }
        if own_path.is_absolute() && !is_untrusted {
            places.push(own_path.into());
        }
        places.dedup();
        held(self.tried.lock()).extend(places.iter().cloned());

        let is_it = |file: &ObjectFile| match wanted.build_id {
            Some(_) => file.build_id == wanted.build_id,
            None => wanted.size.is_none() || wanted.size == file.size_in_memory(),
        };
        let mark = if wanted.build_id.is_some() { "build id" } else { "size in memory" };
        let (named, others): (Vec<_>, _) = self.files.iter().partition(|path| path.file_name() == own_path.file_name());
        let mut refusal = None;
        for path in named.into_iter().chain(&places).filter(|path| path.exists()) {
            match self.object(path) {
                Ok(file) if is_it(&file) => return Ok(self.complete(file)),
                Ok(_) => {
                    refusal = refusal.or(Some(format!("{} is of another build: its {mark} differs", path.display())))
                }
                Err(error) => refusal = refusal.or(Some(error.to_string())),
            }
        }
        // A debug file alone has all that it takes.
        if let Some(id) = &wanted.build_id {
            let mut by_id = others.into_iter().cloned().chain(self.places_by_id(id));
            if let Some(file) = by_id.find_map(|path| self.object(&path).ok().filter(|file| is_it(file))) {
                return Ok(self.complete(file));
            }
        }
        Err(Error::new(refusal.unwrap_or_else(|| missing(&places, is_untrusted))))
    }

    /// A file that the user has named.
    pub fn open(&self, path: &Path) -> Result<Arc<Binary>> {
        self.object(path).map(|file| self.complete(file))
    }

    pub fn advice_on_stripped(&self, binary: &Binary) -> String {
        let advice = "Give the unstripped binary, or its debug file with --symbols.";
        match &self.debug_places(&binary.file)[..] {
            [] => advice.into(),
            places => format!("{advice} No debug file of this build is at {}.", listed(places)),
        }
    }

    /// Where a file's debug file is looked for.
    fn debug_places(&self, file: &ObjectFile) -> Vec<PathBuf> {
        let mut places: Vec<_> = self.files.iter().filter(|path| **path != file.path).cloned().collect();
        if let Some(link) = &file.debug_link {
            let folder = std::path::absolute(&file.path).unwrap_or_default().with_file_name("");
            places.extend(linked_places(&file.path, link, Path::new(SYSTEM_DEBUG_FOLDER)));
            for root in &self.roots {
                let within = std::path::absolute(root).ok().and_then(|root| folder.strip_prefix(root).ok());
                let debug_folder = below(root, Path::new(SYSTEM_DEBUG_FOLDER));
                places.push(below(root, Path::new(&link.name)));
                places.push(below(&debug_folder, &within.unwrap_or(&folder).join(&link.name)));
            }
        }
        places.extend(file.build_id.iter().flat_map(|id| self.places_by_id(id)));
        places
    }

    /// The files that may be a copy of `/proc/kallsyms`, in the order in which they are tried.
    pub fn kallsyms_places(&self) -> Vec<PathBuf> {
        let named = self.files.iter().filter(|path| !is_object(path)).cloned();
        let names = ["kallsyms", "kallsyms.xz", "proc/kallsyms"];
        let places: Vec<_> =
            named.chain(self.roots.iter().flat_map(|root| names.map(|name| root.join(name)))).collect();
        held(self.tried.lock()).extend(places.iter().cloned());
        places
    }

    /// The places at which another file would have changed a result so far.
    pub fn tried(&self) -> Vec<PathBuf> {
        held(self.tried.lock()).iter().cloned().collect()
    }

    pub(crate) fn object(&self, path: &Path) -> Result<Arc<ObjectFile>> {
        held(self.tried.lock()).insert(path.into());
        held(self.opened.lock()).entry(path.into()).or_insert_with(|| ObjectFile::open(path).map(Arc::new)).clone()
    }

    fn complete(&self, file: Arc<ObjectFile>) -> Arc<Binary> {
        let is_its = |other: &Arc<ObjectFile>| match (&file.build_id, &other.build_id) {
            _ if other.path == file.path || !(other.has_dwarf || other.has_symbols) => false,
            (Some(own), Some(others)) => own == others,
            _ => file.debug_link.as_ref().is_some_and(|link| other.is_linked_by(link)),
        };
        let make = || {
            let places = if file.has_dwarf { Vec::new() } else { self.debug_places(&file) };
            let debug_file = places.iter().find_map(|path| self.object(path).ok().filter(is_its));
            Arc::new(Binary::new(file.clone(), debug_file))
        };
        held(self.binaries.lock()).entry(file.path.clone()).or_insert_with(make).clone()
    }

    fn places_by_id(&self, id: &[u8]) -> Vec<PathBuf> {
        let system = Path::new(SYSTEM_DEBUG_FOLDER);
        let folders = self.roots.iter().flat_map(|root| [root.clone(), below(root, system)]).chain([system.into()]);
        folders.filter_map(|folder| place_by_id(&folder, id)).collect()
    }
}

/// Where GDB looks for the file of a debug link.
pub(crate) fn linked_places(binary: &Path, link: &DebugLink, debug_folder: &Path) -> [PathBuf; 3] {
    let folder = binary.parent().unwrap_or(Path::new(""));
    let name = Path::new(&link.name);
    [below(folder, name), below(&folder.join(".debug"), name), below(&below(debug_folder, folder), name)]
}

pub(crate) fn place_by_id(debug_folder: &Path, id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    Some(debug_folder.join(format!(".build-id/{first:02x}/{}.debug", Value::Blob(rest))))
}

/// `path` as if `root` were the top of the file system, which no `..` leaves.
fn below(root: &Path, path: &Path) -> PathBuf {
    let mut within = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => within.push(name),
            Component::ParentDir => _ = within.pop(),
            _ => {}
        }
    }
    root.join(within)
}

fn missing(places: &[PathBuf], is_untrusted: bool) -> String {
    let mut reasons = Vec::new();
    if !places.is_empty() {
        reasons.push(format!("it is not at {}", listed(places)));
    }
    if is_untrusted {
        reasons.push("this machine's own file is not used, as the trace is from another and has no build id".into());
    }
    if reasons.is_empty() { "the trace does not say where it is".into() } else { reasons.join("; ") }
}

fn listed(places: &[PathBuf]) -> String {
    places.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" or ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_its_root() {
        assert_eq!(below(Path::new("root"), Path::new("/usr/../../../etc/x")), Path::new("root/etc/x"));
    }

    #[test]
    fn only_a_regular_file_is_opened() {
        let find = |path: &str| Finder::default().find(&Wanted { path: path.into(), ..Wanted::default() }).err();
        assert!(find("/dev/zero").unwrap().to_string().contains("no regular file"));
        assert!(find("/no/such").unwrap().to_string().contains("it is not at /no/such"));
    }

    #[test]
    fn another_hosts_system_file_is_not_taken_from_this_one() {
        let wanted = Wanted { path: "/bin/sh".into(), is_foreign: true, ..Wanted::default() };
        assert!(Finder::default().find(&wanted).err().unwrap().to_string().contains("this machine's own"));
        assert!(Finder::default().find(&Wanted { is_foreign: false, ..wanted }).is_ok());
    }
}
