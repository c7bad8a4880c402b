//! For tests: ovni traces from a few lines of text, encoded here and not by the library.
//!
//! ```text
//! 100 a.2 VTx 7 0      the time, the loom and the thread, the code, and the payload's integers and text
//! ```
//!
//! Each loom has one process, with the id 1 and the next rank, and the CPUs 10 and 11. All models are required.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tempfile::TempDir;

pub fn write(script: &str) -> TempDir {
    let mut streams = BTreeMap::<(&str, u32), Vec<u8>>::new();
    for words in script.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        let [time, thread, code, values @ ..] = &words[..] else { continue };
        let (loom, tid) = thread.split_once('.').unwrap();
        let stream = streams.entry((loom, tid.parse().unwrap())).or_insert_with(|| b"ovni\x01\0\0\0".into());
        add_event(stream, time.parse().unwrap(), code, values);
    }

    let folder = tempfile::tempdir().unwrap();
    let looms: BTreeSet<_> = streams.keys().map(|&(loom, _)| loom).collect();
    for (&(loom, tid), stream) in &streams {
        let require = json!({
            "ovni": "1.1.0", "kernel": "1.0.0", "nosv": "2.7.0", "nanos6": "1.1.0", "mpi": "1.0.0", "openmp": "1.2.1",
        });
        let about = json!({
            "part": "thread", "loom": loom, "pid": 1, "tid": tid, "app_id": 1, "finished": 1, "require": require,
            "rank": looms.range(..loom).count(), "nranks": looms.len(),
            "loom_cpus": [{"index": 0, "phyid": 10}, {"index": 1, "phyid": 11}],
        });
        let counters = json!({"hwc": {"0": {"name": "CYCLES"}}});
        let place = folder.path().join(format!("loom.{loom}/proc.1/thread.{tid}"));
        std::fs::create_dir_all(&place).unwrap();
        std::fs::write(place.join("stream.obs"), stream).unwrap();
        let metadata = json!({"version": 3, "ovni": about, "nosv": counters});
        std::fs::write(place.join("stream.json"), metadata.to_string()).unwrap();
    }
    folder
}

fn add_event(stream: &mut Vec<u8>, time: u64, code: &str, values: &[&str]) {
    let mut payload = Vec::new();
    for value in values {
        match value.parse::<i32>() {
            Ok(number) if code == "VWC" => payload.extend(i64::from(number).to_le_bytes()),
            Ok(number) => payload.extend(number.to_le_bytes()),
            Err(_) => payload.extend(value.bytes().chain([0])),
        }
    }
    let is_jumbo = matches!(code, "VYc" | "6Yc" | "POc" | "VWC");
    stream.push(if is_jumbo { 0x13 } else { payload.len().saturating_sub(1) as u8 });
    stream.extend(code.bytes().chain(time.to_le_bytes()));
    if is_jumbo {
        stream.extend((payload.len() as u32).to_le_bytes());
    }
    stream.extend(payload);
}
