//! Archives and compressed files. Nothing may be left or written beside one.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("archive");
    std::fs::write(&path, data).unwrap();
    let _ = tracemill::Options::new().threads(1).open([path]).and_then(|trace| trace.check());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
});
