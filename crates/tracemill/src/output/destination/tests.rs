//! Real conversions of the example trace, into places that must or must not be replaced.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tracemill_core::{Error, ErrorKind, Result};

use crate::{ConvertOptions, Options, SpanOptions, Target, Trace};

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/shop");

/// A temporary folder, in which all names are taken.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// The example trace in some format.
    fn trace(&self, name: &str, target: Target) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        convert(&shop(), &path, target, false).unwrap();
        path
    }

    /// Every path, with a file's content or a link's destination.
    fn snapshot(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let mut entries = Vec::new();
        let mut pending = vec![self.0.path().to_owned()];
        while let Some(path) = pending.pop() {
            let content = if let Ok(destination) = path.read_link() {
                destination.into_os_string().into_encoded_bytes()
            } else if path.is_dir() {
                pending.extend(super::names_in(&path).unwrap().iter().map(|name| path.join(name)));
                Vec::new()
            } else {
                fs::read(&path).unwrap()
            };
            entries.push((path, content));
        }
        entries
    }

    /// Checks that `output` is refused with and without `--force`, that it is not advised, and that nothing changes.
    fn refusal(&self, trace: &Trace, output: &str) -> Error {
        let before = self.snapshot();
        let unforced = convert(trace, &self.path(output), Target::Ctf1, false).unwrap_err();
        assert!(!unforced.to_string().contains("--force"), "{unforced}");
        trace.report(self.path(output), &SpanOptions::new(), true).unwrap_err();
        let forced = convert(trace, &self.path(output), Target::Ctf1, true).unwrap_err();
        assert!(self.snapshot() == before, "{output} changed something");
        forced
    }
}

fn shop() -> Trace {
    Trace::open(SHOP).unwrap()
}

fn convert(trace: &Trace, output: &Path, target: Target, force: bool) -> Result<()> {
    trace.convert(output, &ConvertOptions { force, ..ConvertOptions::new(target) }).map(drop)
}

fn assert_replaced(output: &Path) {
    let unforced = convert(&shop(), output, Target::Heph, false).unwrap_err();
    assert!(unforced.to_string().contains("Add --force"), "{unforced}");
    convert(&shop(), output, Target::Heph, true).unwrap();
    assert!(output.symlink_metadata().unwrap().is_file());
}

#[test]
fn force_replaces_each_output_of_ours() {
    let mut targets = vec![Target::Ctf1, Target::Ctf2, Target::Ctf2Prop, Target::Ctf16, Target::Ovni, Target::Chrome];
    targets.extend(cfg!(feature = "parquet").then_some(Target::Parquet));
    for target in targets {
        let place = Place::new();
        assert_replaced(&place.trace("out", target));
        assert_eq!(super::names_in(place.0.path()).unwrap(), [Path::new("out")]);
    }
}

#[test]
fn force_replaces_the_output_of_several_inputs_and_an_encrypted_one() {
    let place = Place::new();
    let both = Options::new().open([PathBuf::from(SHOP), place.trace("other", Target::Heph)]).unwrap();
    convert(&both, &place.path("both"), Target::Ctf2, false).unwrap();
    assert_replaced(&place.path("both"));

    let key_file = Some(place.file("key", [7; 32]));
    shop().convert(place.path("secret"), &ConvertOptions { key_file, ..ConvertOptions::new(Target::Ctf16) }).unwrap();
    assert_replaced(&place.path("secret"));
}

#[test]
fn force_replaces_an_empty_folder_or_one_with_a_single_trace() {
    let place = Place::new();
    fs::create_dir(place.path("empty")).unwrap();
    place.trace("lttng/ust/64-bit", Target::Ctf1);
    place.file("lttng/ust/64-bit/channel0_3", "");
    place.file("lttng/ust/64-bit/index/channel0_3.idx", [0xC1, 0xF1, 0xDC, 0xC1]);
    place.trace("xray/log", Target::XRay);
    for name in ["empty", "lttng", "xray"] {
        assert_replaced(&place.path(name));
    }
}

#[test]
fn anything_of_the_users_in_an_output_keeps_it() {
    let mut cases = vec![
        (Target::Ctf1, "notes.txt"),
        (Target::Ctf1, "photo"),
        (Target::Ctf1, ".git/HEAD"),
        (Target::Ctf1, ".hidden"),
        (Target::Ctf2, "index/notes.idx"),
        (Target::Ovni, "notes.txt"),
        (Target::Ovni, "loom.mine/proc.1/thread.1/notes"),
    ];
    cases.extend(cfg!(feature = "parquet").then_some((Target::Parquet, "mine.parquet")));
    for (target, name) in cases {
        let place = Place::new();
        place.trace("out", target);
        place.file(&format!("out/{name}"), b"\x01\x02 precious \x02\0\0\0PAR1");
        let error = place.refusal(&shop(), "out");
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert!(error.to_string().contains(&format!("it holds `{}", name.split('/').next().unwrap())), "{error}");
    }
}

#[test]
fn folders_that_are_not_one_trace_are_kept() {
    let place = Place::new();
    place.file("documents/thesis.tex", "text");
    place.file("dataset/metadata", "author: me\n");
    place.trace("runs/monday", Target::Ctf1);
    place.trace("runs/tuesday", Target::Ctf1);
    place.trace("files/monday", Target::Heph);
    place.trace("files/tuesday", Target::Heph);
    place.trace("linked", Target::Ctf1);
    symlink(place.path("documents"), place.path("linked/more")).unwrap();
    symlink(place.path("documents"), place.path("link")).unwrap();
    for name in ["documents", "documents/.", "documents/..", "dataset", "runs", "files", "linked", "link"] {
        place.refusal(&shop(), name);
    }
}

#[test]
fn a_stream_with_no_magic_number_is_told_by_decoding() {
    let place = Place::new();
    let metadata = "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };
        event { name = tick; fields := struct { integer { size = 32; } n; }; };";
    place.file("out/metadata", metadata);
    place.file("out/stream", [1, 0, 0, 0]);
    let other = place.file("out/other", [1, 0, 0]);
    assert!(place.refusal(&shop(), "out").to_string().contains("it holds `other`"));
    fs::remove_file(other).unwrap();
    assert_replaced(&place.path("out"));
}

#[test]
fn a_link_is_replaced_and_not_what_it_leads_to() {
    let place = Place::new();
    let trace = place.trace("trace", Target::Ctf1);
    symlink(&trace, place.path("link")).unwrap();
    assert_replaced(&place.path("link"));
    assert!(trace.join("metadata").is_file());
}

#[test]
fn no_output_is_holds_or_lies_in_an_input() {
    let place = Place::new();
    place.trace("in/sound", Target::Ctf1);
    place.file("in/broken/metadata", "/* CTF 1.8 */ trace {");
    place.trace("in/spans", Target::Heph);
    let key = place.file("keys/key", [7; 32]);
    let map = place.file("map.yaml", "---\n...\n");
    symlink(place.path("in/sound"), place.path("soft")).unwrap();
    fs::hard_link(&key, place.path("hard")).unwrap();
    // The input's stream is a link into another trace, and its metadata has a second name in a third.
    place.trace("real", Target::Ctf1);
    fs::remove_file(place.path("in/sound/thread_0")).unwrap();
    symlink(place.path("real/thread_0"), place.path("in/sound/thread_0")).unwrap();
    fs::create_dir(place.path("twin")).unwrap();
    fs::hard_link(place.path("in/sound/metadata"), place.path("twin/metadata")).unwrap();

    let trace = Options::new().key_file(key).instr_map(map).open([place.path("in")]).unwrap();
    let inside = ["in", "in/sound", "in/sound/new", "in/sound/metadata", "in/broken", "in/spans", "soft", "soft/new"];
    let outside = ["keys", "keys/key", "hard", "map.yaml", "real", "real/thread_0", "twin"];
    for output in inside.into_iter().chain(outside) {
        assert_eq!(place.refusal(&trace, output).kind(), ErrorKind::Usage, "{output}");
    }
    convert(&trace, &place.path("in/beside.json"), Target::Chrome, false).unwrap();
    convert(&trace, &place.path("in/beside.json"), Target::Chrome, true).unwrap();
}

#[test]
fn the_key_for_writing_and_a_map_beside_the_output_are_inputs() {
    let place = Place::new();
    let key = place.file("key", [7; 32]);
    let log = place.trace("old", Target::XRay);
    fs::rename(place.path("old.yaml"), place.path("new.yaml")).unwrap();
    let before = place.snapshot();

    let options = ConvertOptions { key_file: Some(key.clone()), force: true, ..ConvertOptions::new(Target::Ctf16) };
    assert_eq!(shop().convert(key, &options).unwrap_err().kind(), ErrorKind::Usage);
    let named = Options::new().instr_map(place.path("new.yaml")).open([log]).unwrap();
    assert_eq!(convert(&named, &place.path("new"), Target::XRay, true).unwrap_err().kind(), ErrorKind::Usage);
    assert!(place.snapshot() == before);
}

#[test]
fn files_that_only_have_a_traces_names_are_kept() {
    let ovni = [("metadata.json", "my notes"), ("loom.notes/stream.json", "{}")];
    let ctf = [("metadata", "my notes"), ("channel0_0", "")];
    for files in [&ovni[..], &ovni[1..], &ctf] {
        let place = Place::new();
        for (name, content) in files {
            place.file(&format!("mine/{name}"), content);
        }
        assert!(place.refusal(&shop(), "mine").to_string().contains("this folder is not replaced"));
    }
}
