//! The viewer's server: whom it answers, and what it does with its cache.

#[path = "../../tracemill/src/analysis/scenario.rs"]
mod scenario;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::Value;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/server");
const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/shop");

/// A running `tracemill view`, which ends when this is dropped.
struct Viewing {
    child: Child,
    messages: BufReader<ChildStderr>,
    /// What it said up to its last `indexed` line.
    said: String,
    host: String,
    token: String,
}

struct Response {
    status: u16,
    body: String,
}

#[test]
fn only_a_request_with_the_token_and_a_loopback_host_is_answered() {
    let viewing = Viewing::start(SHOP, "");
    let Viewing { host, token, .. } = &viewing;
    assert!(host.starts_with("127.0.0.1:") && token.len() == 32);
    assert_ne!(*token, Viewing::start(SHOP, "").token);
    let status = |path: &str, host: &str| viewing.get(path, host).status;
    let own = format!("/{token}/api/overview");

    for host in [host, "localhost:9", "[::1]", "LOCALHOST"] {
        assert_eq!(status(&own, host), 200, "{host}");
    }
    for host in
        ["example.com", "localhost.example.com", "127.0.0.1.example.com", "example.com@localhost", "10.0.0.1", ""]
    {
        assert_eq!(status(&own, host), 403, "{host}");
    }
    for path in ["/", "/api/overview", &format!("/{}/api/overview", &token[1..]), &format!("/x/{token}/")] {
        assert_eq!(status(path, host), 403, "{path}");
    }
    for path in ["metadata", "../../etc/passwd", "api/..%2Fmetadata", "main.js", &format!("{SHOP}/metadata")] {
        assert_eq!(status(&format!("/{token}/{path}"), host), 404, "{path}");
    }
}

#[test]
fn a_wrong_request_is_refused_and_one_for_nothing_gets_nothing() {
    let viewing = Viewing::start(SERVER, "");
    let too_many = vec!["0:0"; 401].join(",");
    for request in [
        "window",
        "window?begin=5&end=4&cells=1",
        &format!("window?begin=0&end=4&cells=1&lanes={too_many}"),
        "rows?from=-1",
        "events?count=1&from=0&where=name%20==",
        "export?to=paper&begin=0&end=1",
    ] {
        let response = viewing.api(request);
        assert_eq!(response.status, 400, "{request}");
        assert!(response.json()["error"].is_string());
    }
    let all = format!("begin={}&end={}", i128::MIN, i128::MAX);
    let window = viewing.api(&format!("window?{all}&cells=99999999999&lanes=4294967295:32767,1:-32768")).json();
    assert!(window["lanes"].as_array().unwrap().iter().all(|lane| lane["pieces"] == Value::Array(Vec::new())));
    assert_eq!(viewing.api(&format!("span?{all}&row=4294967295&lane=0")).body, "null");
    assert_eq!(
        viewing.api(&format!("explain?{all}&row=4294967294&lane=-3")).json()["causes"],
        Value::Array(Vec::new())
    );
    let events = viewing.api("events?count=99999&from=0").json();
    assert_eq!(events["events"].as_array().unwrap().len(), 500);
}

#[test]
fn the_index_is_used_again_until_the_trace_changes() {
    let folder = tempfile::tempdir().unwrap();
    let [log, cache] = ["log", "cache"].map(|name| folder.path().join(name));
    let events_after_writing = |limit: &str| {
        let mut convert = Command::new(env!("CARGO_BIN_EXE_tracemill"));
        convert.args(["convert", SHOP, "--to", "heph", "--force", "--limit", limit, "-o"]).arg(&log);
        assert!(convert.output().unwrap().status.success());
        Viewing::start(&log, &cache).api("overview").json()["events"].as_u64().unwrap()
    };
    let few = events_after_writing("20");
    let inode = || std::os::unix::fs::MetadataExt::ino(&the_index(&cache).metadata().unwrap());
    let first = inode();
    assert_eq!(Viewing::start(&log, &cache).api("overview").json()["events"], few);
    assert_eq!(inode(), first);
    assert!(events_after_writing("100") > few);
}

#[test]
fn the_index_is_made_anew_when_functions_get_other_names() {
    let trace = scenario::write(
        "1 - lttng_ust_cyg_profile:func_entry vpid=1 vtid=1 | addr=0xffffffff81000000 call_site=0x0
        9 - lttng_ust_cyg_profile:func_exit vpid=1 vtid=1 | addr=0xffffffff81000000 call_site=0x0",
    );
    let [root, cache] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for name in ["old_name", "new_name"] {
        let symbols = format!("ffffffff81000000 T {name}\nffffffff81000100 T next\n");
        std::fs::write(root.path().join("kallsyms"), symbols).unwrap();
        let viewing = Viewing::with(&[trace.path(), "--symbols".as_ref(), root.path()], cache.path());
        let row = &viewing.api("rows?from=0").json()["rows"][0]["id"];
        let window = viewing.api(&format!("window?begin=-99999&end=99999&cells=1&lanes={row}:0")).json();
        assert_eq!(window["labels"][0]["text"], name);
    }
}

#[test]
fn a_damaged_index_is_made_anew() {
    let cache = tempfile::tempdir().unwrap();
    let rows = Viewing::start(SERVER, cache.path()).api("rows?from=0").body;
    let index = the_index(cache.path());
    let sound = std::fs::read(&index).unwrap();

    // This shows when it is opened.
    std::fs::write(&index, &sound[..sound.len() - 1]).unwrap();
    assert_eq!(Viewing::start(SERVER, cache.path()).api("rows?from=0").body, rows);

    // This shows only when the block is read.
    let mut damaged = sound.clone();
    let head = u64::from_ne_bytes(sound[sound.len() - 16..][..8].try_into().unwrap());
    damaged[..head as usize].fill(0);
    std::fs::write(&index, &damaged).unwrap();
    let mut viewing = Viewing::start(SERVER, cache.path());
    assert_eq!(viewing.api("rows?from=0").status, 500);
    viewing.await_index();
    assert!(viewing.said.contains("is being made anew"), "{}", viewing.said);
    assert_eq!(viewing.api("rows?from=0").body, rows);
    assert_ne!(std::fs::read(&index).unwrap(), damaged);
}

#[test]
fn a_cache_that_cannot_be_written_costs_a_warning() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let viewing = Viewing::start(SHOP, file.path().join("cache"));
    assert!(viewing.said.contains("the index is not kept"), "{}", viewing.said);
    assert_eq!(viewing.api("rows?from=0").body, Viewing::start(SHOP, "").api("rows?from=0").body);
}

fn the_index(cache: &Path) -> PathBuf {
    let paths: Vec<_> = cache.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    <[_; 1]>::try_from(paths).unwrap().into_iter().next().unwrap()
}

impl Viewing {
    /// It has its index.
    fn start(trace: impl AsRef<Path>, cache: impl AsRef<Path>) -> Self {
        Self::with(&[trace.as_ref()], cache.as_ref())
    }

    fn with(arguments: &[&Path], cache: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracemill"));
        command.args(["view", "--no-open"]).args(arguments).env("TRACEMILL_CACHE", cache);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut address = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut address).unwrap();
        let (host, token) =
            address.trim_start_matches("http://").trim_end_matches(['/', '\n']).split_once('/').unwrap();
        let messages = BufReader::new(child.stderr.take().unwrap());
        let mut viewing = Self { child, messages, said: String::new(), host: host.into(), token: token.into() };
        viewing.await_index();
        viewing
    }

    fn await_index(&mut self) {
        loop {
            let line = self.said.len();
            assert_ne!(self.messages.read_line(&mut self.said).unwrap(), 0, "it has ended: {}", self.said);
            if self.said[line..].starts_with("indexed") {
                return;
            }
        }
    }

    fn api(&self, request: &str) -> Response {
        self.get(&format!("/{}/api/{request}", self.token), &self.host)
    }

    fn get(&self, path: &str, host: &str) -> Response {
        let mut connection = TcpStream::connect(&self.host).unwrap();
        write!(connection, "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        let mut text = String::new();
        connection.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Response { status: head.split(' ').nth(1).unwrap().parse().unwrap(), body: body.into() }
    }
}

impl Drop for Viewing {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Response {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}
