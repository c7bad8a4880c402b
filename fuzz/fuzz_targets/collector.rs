//! What a collector is sent, on loopback: the input's pieces as datagrams, and all together over TCP.
#![no_main]

use std::io::Write;
use std::net::{TcpStream, UdpSocket};
use std::sync::atomic::AtomicBool;

use tracemill_net::Collector;

const QUOTA: u64 = 1 << 20;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for url in ["udp://:0", "tcp://:0"] {
        let folder = tempfile::tempdir().unwrap();
        // Ports may run out for a while.
        let Ok(collector) = Collector::bind(url, folder.path(), QUOTA) else { return };
        let (address, mut pieces) = (collector.address().unwrap(), tracemill_fuzz::pieces(data));
        let _ = if url.starts_with("udp") {
            UdpSocket::bind("127.0.0.1:0")
                .and_then(|socket| pieces.try_for_each(|piece| socket.send_to(piece, address).map(drop)))
        } else {
            TcpStream::connect(address).and_then(|mut link| pieces.try_for_each(|piece| link.write_all(piece)))
        };
        assert!(collector.run(&AtomicBool::new(true)).unwrap().bytes <= QUOTA);
    }
});
