//! Which map names which of a log's objects. The executable is object 0, and shared objects follow as they are loaded.
//!
//! A log says nothing of its binaries but the ids in it. So a map fits an object if it has all of those, and a map that
//! does not fit, or that might be another object's, names nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use tracemill_core::{Note, Result, Setting, Settings, Takes};
use tracemill_symbols::Finder;

use crate::map::{FUNCTION_BITS, Map, OWN_BITS};

pub const INSTR_MAP: Setting = Setting {
    name: "instr-map",
    value_name: "FILE",
    help: "Take XRay's function names from this executable, shared object or YAML map (repeatable)",
    takes: Takes::Files,
    is_for_reading: true,
    targets: &[],
};

const ORDER_ADVICE: &str = "Give the map of every instrumented shared object, in the order in which they were loaded.";

/// All that the user has given.
#[derive(Default)]
pub struct Maps {
    all: Vec<Arc<Map>>,
    /// What is amiss whatever the log.
    pub notes: Vec<Note>,
}

/// Those that name one log's functions.
#[derive(Default)]
pub struct Objects {
    executable: Option<Arc<Map>>,
    /// By object.
    shared: BTreeMap<u32, Arc<Map>>,
}

impl Maps {
    pub fn read(settings: &Settings) -> Result<Self> {
        let finder = Finder::new(settings);
        let mut all: Vec<_> = settings.paths(&INSTR_MAP).map(|path| Map::read(path, &finder)).collect::<Result<_>>()?;
        // A YAML map does not say whose it is. Beside an executable, it can only be a shared object's.
        if all.iter().any(|map| map.binary.is_some() && !map.is_shared_object) {
            for map in all.iter_mut().filter(|map| map.binary.is_none()) {
                map.is_shared_object = true;
            }
        }
        let all: Vec<_> = all.into_iter().map(Arc::new).collect();
        Ok(Self { notes: all.iter().filter_map(|map| map.warning_on_names(&finder)).collect(), all })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether a sample of a log's ids is not enough to tell which map is whose.
    pub fn needs_all_ids(&self) -> bool {
        self.all.iter().any(|map| map.is_shared_object)
    }

    pub fn assign(&self, ids: &BTreeSet<u32>, log: &Path, notes: &mut Vec<Note>) -> Objects {
        let mut by_object = BTreeMap::<_, Vec<_>>::new();
        for id in ids {
            by_object.entry(id >> FUNCTION_BITS).or_default().push(id & OWN_BITS);
        }
        let mut warn = |reason: String, advice: &str| notes.push(Note::warning(log, reason).advise(advice));
        let executable = self.executable(&by_object.remove(&0).unwrap_or_default(), &mut warn);
        let shared = self.shared(&by_object, &mut warn);
        let objects = Objects { executable, shared };

        let unnamed =
            by_object.iter().filter(|(object, ids)| objects.find(*object << FUNCTION_BITS | ids[0]).is_none());
        let unnamed: Vec<_> = unnamed.map(|(object, _)| object.to_string()).collect();
        if !unnamed.is_empty() {
            let plural = if unnamed.len() == 1 { "" } else { "s" };
            warn(
                format!("the functions of the shared object{plural} {} are shown by id", unnamed.join(", ")),
                ORDER_ADVICE,
            );
        }
        objects
    }

    /// Logs of several programs may be read together. Of maps that fit, the last counts.
    fn executable(&self, ids: &[u32], warn: &mut impl FnMut(String, &str)) -> Option<Arc<Map>> {
        let given: Vec<_> = self.all.iter().filter(|map| !map.is_shared_object).collect();
        let fitting: Vec<_> = given.iter().filter(|map| lacking(map, ids).is_none()).collect();
        let advice = "Give the very executable that wrote the log.";
        match (&fitting[..], given.last()) {
            ([], None) if !ids.is_empty() => warn("the executable's functions are shown by id".into(), advice),
            ([], Some(map)) => {
                let id = lacking(map, ids)?;
                let path = map.path.display();
                warn(
                    format!("functions are shown by id: {path} is of another build, with no function of id {id}"),
                    advice,
                );
            }
            ([_, .., last], _) => {
                warn(format!("several executables' maps fit, and names are from {}", last.path.display()), advice);
            }
            _ => {}
        }
        fitting.last().map(|&&map| map.clone())
    }

    fn shared(&self, ids: &BTreeMap<u32, Vec<u32>>, warn: &mut impl FnMut(String, &str)) -> BTreeMap<u32, Arc<Map>> {
        let given: Vec<_> = self.all.iter().filter(|map| map.is_shared_object).collect();
        let fits = |map: &Map, object: u32| ids.get(&object).is_some_and(|ids| lacking(map, ids).is_none());
        let fitting_maps = |object| given.iter().filter(move |map| fits(map, object));

        let in_order =
            |object: u32| Some((object, Arc::clone(given.get(object as usize - 1).filter(|map| fits(map, object))?)));
        if let Some(assigned) = ids.keys().map(|&object| in_order(object)).collect::<Option<BTreeMap<_, _>>>() {
            if ids.keys().any(|&object| fitting_maps(object).count() > 1) {
                warn("shared objects' maps are taken in the order given, as the log cannot tell".into(), ORDER_ADVICE);
            }
            return assigned;
        }
        let mut assigned = BTreeMap::new();
        for &map in &given {
            let objects: Vec<_> = ids.keys().copied().filter(|&object| fits(map, object)).collect();
            match objects[..] {
                [object] if fitting_maps(object).count() == 1 => _ = assigned.insert(object, map.clone()),
                [] => {
                    let reason =
                        format!("{} is of another build: it lacks ids of each shared object", map.path.display());
                    warn(reason, "Give the very files that wrote the log.");
                }
                _ => {}
            }
        }
        assigned
    }
}

impl Objects {
    /// The map that has a function, and its index there. A YAML map may have the ids of several objects.
    pub fn find(&self, id: u32) -> Option<(&Arc<Map>, usize)> {
        let own = self.shared.get(&(id >> FUNCTION_BITS)).map(|map| (map, id & OWN_BITS));
        let (map, id) = own.or(self.executable.as_ref().map(|map| (map, id)))?;
        Some((map, map.index(id)?))
    }

    /// A function's name, told from its namesakes. In a shared object, one that another object has too gets the file's.
    pub fn span_name(&self, map: &Arc<Map>, index: usize) -> Option<String> {
        let name = map.symbols.distinct_name(index)?;
        let symbol = map.symbols.mangled(index)?;
        let mut others = self.executable.iter().chain(self.shared.values()).filter(|other| !Arc::ptr_eq(other, map));
        if map.is_shared_object && others.any(|other| other.symbols.has_namesake_of(symbol)) {
            return Some(format!("{name} [{}]", map.path.file_name()?.display()));
        }
        Some(name)
    }

    /// How many functions the executable has, if that is known.
    pub fn executables_functions(&self) -> usize {
        self.executable.as_ref().map_or(0, |map| map.functions.len())
    }

    /// Whether the id is one that the executable's map should have, and does not.
    pub fn lacks(&self, id: u32) -> bool {
        id >> FUNCTION_BITS == 0 && self.executable.as_ref().is_some_and(|map| map.index(id).is_none())
    }
}

fn lacking(map: &Map, ids: &[u32]) -> Option<u32> {
    ids.iter().copied().find(|&id| map.index(id).is_none())
}

#[cfg(test)]
mod tests {
    use tracemill_symbols::Symbols;

    use super::*;
    use crate::map::Instrumented;

    /// Each map is a name and a count of functions, all of that name. Gives the name of each id, and the warnings.
    fn names(maps: &[(&str, u32)], ids: &[u32]) -> (Vec<String>, String) {
        let map = |&(name, count): &(&str, u32)| Map {
            path: name.into(),
            is_shared_object: name.ends_with(".so"),
            binary: None,
            functions: (1..=count).map(|id| Instrumented { id, ..Instrumented::default() }).collect(),
            symbols: Symbols::new(vec![name.into(); count as usize]),
        };
        let maps = Maps { all: maps.iter().map(map).map(Arc::new).collect(), notes: Vec::new() };
        let mut notes = Vec::new();
        let objects = maps.assign(&ids.iter().copied().collect(), Path::new("log"), &mut notes);
        let name = |&id| objects.find(id).and_then(|(map, index)| map.symbols.name(index)).unwrap_or("?".into());
        (ids.iter().map(name).collect(), notes.iter().map(|note| &*note.reason).collect::<Vec<_>>().join("; "))
    }

    const FIRST: u32 = 1 << FUNCTION_BITS;
    const SECOND: u32 = 2 << FUNCTION_BITS;

    #[test]
    fn each_map_names_only_its_own_object() {
        let ids = [1, FIRST + 1, SECOND + 5];
        assert_eq!(names(&[("a.so", 2), ("main", 3), ("b.so", 5)], &ids).0, ["main", "a.so", "b.so"]);
        assert_eq!(names(&[("a.so", 2)], &ids).0, ["?", "a.so", "?"]);
        assert_eq!(names(&[("main", 3)], &ids).0, ["main", "?", "?"]);
    }

    #[test]
    fn a_map_that_may_be_of_either_object_names_neither() {
        let (found, warnings) = names(&[("b.so", 5)], &[FIRST + 1, SECOND + 5]);
        assert_eq!(found, ["?", "?"]);
        assert!(warnings.contains("shared objects 1, 2 are shown by id"), "{warnings}");
    }

    #[test]
    fn a_map_of_another_build_names_nothing() {
        let (found, warnings) = names(&[("old", 3)], &[1, 4]);
        assert_eq!(found, ["?", "?"]);
        assert!(warnings.contains("old is of another build, with no function of id 4"), "{warnings}");
        assert_eq!(names(&[("new", 4), ("old", 3)], &[1, 4]), (vec!["new".into(); 2], String::new()));
    }
}
