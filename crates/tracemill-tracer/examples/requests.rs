//! An async server's requests, recorded through the `tracing` crate. Every seventh waits for a slow query.
//!
//! usage: cargo run --release --example requests FOLDER

use std::time::Duration;

use tracemill_tracer::{Config, Layer, counter};
use tracing::{Instrument, Span, field, info_span};
use tracing_subscriber::layer::SubscriberExt;

counter!(fn in_flight(requests: usize));

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: requests FOLDER")?;
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Layer::new()))?;
    let session = Config::folder(folder).start()?;
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?.block_on(serve());
    session.finish().failure.map_or(Ok(()), |failure| Err(failure.into()))
}

async fn serve() {
    let mut requests = tokio::task::JoinSet::new();
    for id in 0..20 {
        requests.spawn(handle(id).instrument(info_span!("request", id, status = field::Empty)));
        while requests.try_join_next().is_some() {}
        in_flight(requests.len());
        tokio::time::sleep(Duration::from_millis(4)).await;
    }
    requests.join_all().await;
    in_flight(0);
}

async fn handle(id: u64) {
    info_span!("parse").in_scope(|| std::thread::sleep(Duration::from_micros(400)));
    let is_slow = id % 7 == 6;
    tokio::join!(query("users", 8), query("orders", if is_slow { 60 } else { 12 }));
    Span::current().record("status", if is_slow { 504 } else { 200 });
}

async fn query(table: &str, millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).instrument(info_span!("query", table)).await;
}
