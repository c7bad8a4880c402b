//! No file imports from a higher layer, and no files import each other in a circle.
//!
//! It goes by the text of `use` lines and of paths that start with `crate::` or `super::`, and follows re-exports. Tests
//! may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The library's, from the bottom.
const LAYERS: [&str; 4] = ["engine", "analysis", "output", "facade"];
const CRATES: [&str; 18] = [
    "crates/tracemill",
    "crates/tracemill-base",
    "crates/tracemill-c-read",
    "crates/tracemill-c-record",
    "crates/tracemill-cli",
    "crates/tracemill-core",
    "crates/tracemill-net",
    "crates/tracemill-symbols",
    "crates/tracemill-tracefs",
    "crates/tracemill-tracer",
    "crates/tracemill-wire",
    "crates/formats/ctf",
    "crates/formats/ftrace",
    "crates/formats/heph",
    "crates/formats/ovni",
    "crates/formats/perf",
    "crates/formats/xray",
    "python",
];

/// A module or an item, from its crate's root.
type Name = Vec<String>;
type Imports = BTreeMap<Name, BTreeSet<Name>>;

/// Each file's code, without its comments and tests.
struct Files(BTreeMap<Name, String>);

#[test]
fn the_librarys_layers_import_only_downward() {
    let level = |module: &Name| LAYERS.iter().position(|layer| module.first().is_some_and(|first| first == layer));
    let files = Files::read(CRATES[0]);
    let imports = files.imports();
    assert!(imports[&name("output::stats")].contains(&name("engine::trace")), "re-exports are not followed");
    for (module, imported) in imports.iter().filter(|(module, _)| level(module).is_some()) {
        assert!(imported.iter().all(|other| level(other) <= level(module)), "{module:?} imports {imported:?}");
        let names_a_format = ["ctf", "xray", "ovni", "heph", "perf", "ftrace"]
            .iter()
            .any(|format| files.0[module].contains(&format!("tracemill_{format}")));
        assert!(module[0] == "facade" || !names_a_format, "{module:?} uses a format's crate");
    }
}

#[test]
fn no_files_import_each_other() {
    for package in CRATES {
        let mut left = Files::read(package).imports();
        // Whatever imports none of the rest is in no circle.
        while let Some(free) =
            left.keys().find(|module| left[*module].iter().all(|other| !left.contains_key(other))).cloned()
        {
            left.remove(&free);
        }
        assert!(left.is_empty(), "in {package}, these are in a circle or import one: {:?}", left.keys());
    }
}

fn name(path: &str) -> Name {
    path.split("::").map(|part| part.trim().into()).collect()
}

impl Files {
    fn read(package: &str) -> Self {
        let mut files = Self(BTreeMap::new());
        files.add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(package).join("src"), &[]);
        files
    }

    fn add(&mut self, folder: &Path, parent: &[String]) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let own = if matches!(stem, "mod" | "lib") { parent.to_vec() } else { [parent, &[stem.into()]].concat() };
            if path.is_dir() {
                self.add(&path, &own);
            } else if path.extension().is_some_and(|extension| extension == "rs") && !matches!(stem, "tests" | "sample")
            {
                let text = std::fs::read_to_string(&path).unwrap();
                let code = text.split("mod tests {").next().unwrap();
                self.0.insert(
                    own,
                    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
                );
            }
        }
    }

    fn imports(&self) -> Imports {
        let of_file = |(module, code): (&Name, &String)| {
            let used = statements(code, "use ").flat_map(expand);
            let plain = code.lines().filter(|line| !line.trim_start_matches("pub ").trim_start().starts_with("use "));
            let words = plain.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':'));
            let inline = words.filter(|word| word.contains("::")).map(String::from);
            let files = used.chain(inline).filter_map(|path| self.file_of(&self.absolute(module, &path)?));
            (module.clone(), files.filter(|file| file != module).collect())
        };
        self.0.iter().map(of_file).collect()
    }

    /// `None` for a path into another crate.
    fn absolute(&self, module: &[String], path: &str) -> Option<Name> {
        let path = name(path);
        let ups = path.iter().take_while(|part| *part == "super").count();
        match path[0].as_str() {
            "crate" => Some(path[1..].to_vec()),
            "self" => Some([module, &path[1..]].concat()),
            "super" => Some([&module[..module.len().checked_sub(ups)?], &path[ups..]].concat()),
            _ => self.0.contains_key(&[module, &path[..1]].concat()).then(|| [module, &path].concat()),
        }
    }

    /// The file that defines an item.
    fn file_of(&self, item: &[String]) -> Option<Name> {
        let depth = (0..=item.len()).rev().find(|&depth| self.0.contains_key(&item[..depth]))?;
        let module = &item[..depth];
        let code = &self.0[module];
        let mut exports = statements(code, "pub use ").chain(statements(code, "pub(crate) use ")).flat_map(expand);
        match exports.find(|path| name(path).last() == item.get(depth)) {
            Some(path) => self.file_of(&self.absolute(module, &path)?),
            None => Some(module.to_vec()),
        }
    }
}

/// What follows `start` in each statement that starts so.
fn statements<'a>(code: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    let starts = code.match_indices(start).filter(|(at, _)| code[..*at].rsplit('\n').next().unwrap().trim().is_empty());
    starts.map(move |(at, _)| code[at + start.len()..].split(';').next().unwrap())
}

/// The paths in `a::{b, c::D}`. The formatter's settings keep braces from nesting.
fn expand(tree: &str) -> Vec<String> {
    let (start, list) = tree.split_once('{').unwrap_or(("", tree));
    let items = list.trim_end_matches('}').split(',').filter_map(|item| item.split_whitespace().next());
    items.map(|item| format!("{start}{item}")).collect()
}
