//! The command `view`: serves the page, and keeps its index sound until it is interrupted.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tracemill::internal::Viewer;
use tracemill::{Error, ErrorKind, Outcome, Result};

use crate::args::View;
use crate::console::Console;
use crate::{output, server};

const POLL: Duration = Duration::from_millis(20);
/// After a failure it serves for as long as it takes the page to learn the cause.
const FAREWELL: Duration = Duration::from_millis(2500);
/// An index that keeps turning out unsound is given up.
const MAX_INDEXINGS: usize = 4;

pub fn run(view: &View, console: &Console) -> Result<Outcome> {
    let started = Instant::now();
    let interrupted = console.catch_interrupts();
    let viewer = Arc::new(Viewer::new(&view.input.open(console)?, &view.spans.with_counters(&view.counter)?)?);
    let listener = listen(&view.listen)?;
    if !listener.local_addr()?.ip().is_loopback() {
        let advice = "Only requests for `localhost` are answered, so forward the port. They are not encrypted.";
        console.say("warning", format_args!("other machines can reach {}\n  {advice}", view.listen));
    }
    let server = server::start(listener, viewer.clone())?;
    output::print(format_args!("{}\n", server.address))?;
    if !view.no_open
        && let Err(error) = open::that_detached(&server.address)
    {
        console.say("warning", format_args!("no browser could be started: {error}\n  Open the address in one."));
    }

    for _ in 0..MAX_INDEXINGS {
        let outcome = viewer.index().inspect_err(|error| {
            if viewer.is_watched() && error.kind() != ErrorKind::Cancelled {
                std::thread::sleep(FAREWELL);
            }
        })?;
        console.finish();
        let seconds = started.elapsed().as_secs_f64();
        console.say("indexed", format_args!("{} events in {seconds:.2} s; Ctrl-C ends the viewer", outcome.events));
        while !viewer.needs_index() {
            if interrupted.load(Ordering::Relaxed) {
                return Ok(outcome);
            }
            std::thread::sleep(POLL);
        }
        console.say("warning", "the index is damaged or stale, and is being made anew");
    }
    Err(Error::new("the index does not stay sound").advise("Check that nothing is changing the trace or the cache."))
}

/// With no host, on loopback.
fn listen(address: &str) -> Result<TcpListener> {
    let whole = if address.starts_with(':') { format!("127.0.0.1{address}") } else { address.into() };
    TcpListener::bind(whole).map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidInput => Error::usage("--listen takes HOST:PORT, such as 127.0.0.1:8080"),
        _ => Error::new(format_args!("cannot listen at {address}: {error}")).advise("Port 0 is any free one."),
    })
}
