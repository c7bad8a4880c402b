//! What only the command can show: the outputs that it opens itself, and what it leaves behind on a signal.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/shop");

fn tracemill(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tracemill"));
    command.current_dir(folder).args(arguments.split(' ').map(|word| if word == "SHOP" { SHOP } else { word }));
    command
}

fn status(command: &mut Command) -> Option<i32> {
    command.output().unwrap().status.code()
}

fn entries(folder: &Path) -> usize {
    folder.read_dir().unwrap().count()
}

#[test]
fn no_command_writes_over_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for making in ["--to ctf1 -o trace", "--to xray -o log"] {
        assert_eq!(status(&mut tracemill(folder, &format!("convert SHOP {making}"))), Some(0));
    }
    std::fs::write(folder.join("key"), [7; 32]).unwrap();
    std::fs::copy(folder.join("trace/metadata"), folder.join("tsdl")).unwrap();
    std::fs::hard_link(folder.join("log"), folder.join("twin")).unwrap();
    let contents =
        || ["key", "tsdl", "log", "log.yaml", "trace/metadata"].map(|name| std::fs::read(folder.join(name)).unwrap());
    let before = contents();

    let cases = [
        ("trace --key-file key", "key"),
        ("trace/thread_0 --metadata tsdl", "tsdl"),
        ("log --instr-map log.yaml", "log.yaml"),
        ("log", "twin"),
        ("-", "log"),
        ("trace", "trace/metadata"),
        ("trace/metadata", "trace/metadata"),
    ];
    for (input, output) in cases {
        for command in ["print -w", "stacks -o", "report --force -o", "convert --to chrome --force -o"] {
            let arguments = format!("{command} {output} {input}");
            let stdin = std::fs::File::open(folder.join("log")).unwrap();
            assert_eq!(status(tracemill(folder, &arguments).stdin(stdin)), Some(2), "{arguments}");
        }
    }
    assert!(contents() == before);
    assert_eq!(status(&mut tracemill(folder, "convert trace --to ctf1 -o trace/new")), Some(2));
    assert_eq!(status(&mut tracemill(folder, "trace -w trace/events.txt")), Some(0));
}

#[test]
fn force_is_not_advised_by_a_command_that_lacks_it() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(status(&mut tracemill(folder.path(), "SHOP -o ctf -w .")), Some(0));
    let again = tracemill(folder.path(), "SHOP -o ctf -w .").output().unwrap();
    assert_eq!(again.status.code(), Some(1));
    assert!(!String::from_utf8_lossy(&again.stderr).contains("--force"));
}

#[test]
fn a_signal_leaves_no_temporary_files_even_while_the_input_stalls() {
    let interrupt = |signal: &str| {
        let folder = tempfile::tempdir().unwrap();
        let mut command = tracemill(folder.path(), "check -");
        let mut child =
            command.env("TMPDIR", folder.path()).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(b"the start of a trace").unwrap();
        while entries(folder.path()) == 0 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(5));
        }
        // A second signal of another kind ends the wait if this one is ignored, as under `nohup`.
        let kill = format!("kill -{signal} {0}; kill -TERM {0}", child.id());
        assert_eq!(status(Command::new("sh").args(["-c", &kill])), Some(0));
        assert_eq!(child.wait().unwrap().code(), Some(130), "{signal}");
        assert_eq!(entries(folder.path()), 0, "{signal}");
    };
    std::thread::scope(|scope| {
        for signal in ["HUP", "INT", "QUIT", "TERM"] {
            scope.spawn(move || interrupt(signal));
        }
    });
}
