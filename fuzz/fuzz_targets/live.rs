//! The answers of an LTTng relay, from a stand-in on loopback.
#![no_main]

use std::io::Write;
use std::net::{Shutdown, TcpListener};
use std::sync::LazyLock;

use tracemill_net::live::Viewer;

static RELAY: LazyLock<TcpListener> = LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (folder, url) = (tempfile::tempdir().unwrap(), format!("net://{}/host/h/s", RELAY.local_addr().unwrap()));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut link, _) = RELAY.accept().unwrap();
            let _ = link.write_all(data).and_then(|()| link.shutdown(Shutdown::Write));
            let _ = std::io::copy(&mut link, &mut std::io::sink());
        });
        let _ = Viewer::connect(&url).and_then(|mut viewer| {
            viewer.listing()?;
            viewer.attach(folder.path())?;
            while viewer.pump(folder.path())?.is_some() {}
            Ok(())
        });
    });
});
