//! Tells apart functions of one name in several instrumented binaries, whichever of them are called, and in any order.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracemill_core::Value;
use tracemill_symbols::Binary;

/// Each build once, with the least of the paths that the trace has for it.
pub struct Namesakes(Vec<(Arc<Binary>, String)>);

impl Namesakes {
    /// Of all binaries that the trace has, with its paths for them.
    pub fn among(binaries: impl Iterator<Item = (String, Arc<Binary>)>) -> Self {
        let by_path: BTreeMap<_, _> =
            binaries.map(|(path, binary)| ((path, binary.file.build_id.clone()), binary)).collect();
        let mut builds = Vec::<(Arc<Binary>, String)>::new();
        for ((path, _), binary) in by_path.into_iter().filter(|(_, binary)| binary.file.is_instrumented()) {
            if !builds.iter().any(|(known, _)| is_same_build(known, &binary)) {
                builds.push((binary, path));
            }
        }
        Self(builds)
    }

    /// If another binary has a function of the name that this has at the address, what to call this one.
    pub fn label(&self, binary: &Binary, address: u64) -> Option<String> {
        let (own, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|(known, _)| is_same_build(known, binary));
        let (_, path) = own.first()?;
        if !others.iter().any(|(other, _)| other.has_namesake_of(binary, address)) {
            return None;
        }
        let other_paths: Vec<_> = others.iter().map(|(_, path)| path.as_str()).collect();
        Some(distinct_end(path, &other_paths).map(String::from).unwrap_or_else(|| {
            let id = binary.file.build_id.as_deref().unwrap_or_default();
            format!("{path} {}", Value::Blob(&id[..id.len().min(4)]))
        }))
    }
}

fn is_same_build(one: &Binary, other: &Binary) -> bool {
    one.file.path == other.file.path || (one.file.build_id.is_some() && one.file.build_id == other.file.build_id)
}

/// The file's name, with as many of its folders as it takes to tell it from the others.
fn distinct_end<'a>(path: &'a str, others: &[&str]) -> Option<&'a str> {
    let mut ends = path.rmatch_indices('/').map(|(slash, _)| &path[slash..]);
    match ends.find(|end| !others.iter().any(|other| other.ends_with(end))) {
        Some(end) => Some(&end[1..]),
        None => (!others.contains(&path)).then_some(path),
    }
}

#[cfg(test)]
mod tests {
    use super::distinct_end;

    #[test]
    fn a_label_is_as_short_as_tells_files_apart() {
        assert_eq!(distinct_end("/opt/one/a.so", &["/opt/one/liba.so"]), Some("a.so"));
        assert_eq!(distinct_end("/opt/one/a.so", &["/opt/two/a.so"]), Some("one/a.so"));
        assert_eq!(distinct_end("/a.so", &["/opt/a.so"]), Some("/a.so"));
        assert_eq!(distinct_end("/a.so", &["/a.so"]), None);
    }
}
