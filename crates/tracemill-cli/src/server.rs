//! The viewer's HTTP server. It has the page and the viewer's answers, and no file.
//!
//! Every path begins with a random token, which keeps out the machine's other users and the pages of other sites. The
//! check of `Host` keeps out a site whose name has been made to stand for loopback.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query as Parameters, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio_util::io::ReaderStream;
use tracemill::internal::{Export, Query, Viewer, page};
use tracemill::{Error, ErrorKind, JobControl, Result};

/// So many requests are worked on at once, which bounds the memory. A browser sends at most six.
const MAX_JOBS: usize = 8;
const TOKEN_BYTES: usize = 16;

/// It serves until the process ends.
pub struct Server {
    /// The page's, with the token.
    pub address: String,
}

/// Stops the work on a request when that is dropped, as it is when its connection closes.
struct Wanted(JobControl);

pub fn start(listener: TcpListener, viewer: Arc<Viewer>) -> Result<Server> {
    let mut random = [0; TOKEN_BYTES];
    getrandom::fill(&mut random).map_err(Error::new)?;
    let token: Arc<str> = format!("{:032x}", u128::from_le_bytes(random)).into();
    let address = format!("http://{}/{token}/", reachable(listener.local_addr()?));

    let routes = Router::new()
        .route("/{token}/", get(async || Html(page())))
        .route("/{token}/api/export", get(export))
        .route("/{token}/api/{name}", get(answer))
        .fallback(async || StatusCode::NOT_FOUND)
        .layer(from_fn_with_state(token, guard))
        .with_state(viewer);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(MAX_JOBS).build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    std::thread::Builder::new().spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()))?;
    Ok(Server { address })
}

/// The address at which a request has a `Host` that is answered.
fn reachable(bound: SocketAddr) -> String {
    if bound.ip().is_loopback() { bound.to_string() } else { format!("localhost:{}", bound.port()) }
}

async fn guard(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    let has_token = constant_time_eq::constant_time_eq(given.as_bytes(), token.as_bytes());
    if !has_token || !request.headers().get(header::HOST).is_some_and(is_loopback) {
        return (StatusCode::FORBIDDEN, "Open the address that `tracemill view` has printed.\n").into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn is_loopback(host: &HeaderValue) -> bool {
    let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
    let address = authority.host().trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    let is_own = authority.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|own| own.is_loopback());
    is_own && !authority.as_str().contains('@')
}

async fn answer(
    State(viewer): State<Arc<Viewer>>,
    Path((_, name)): Path<(String, String)>,
    Parameters(parameters): Parameters<HashMap<String, String>>,
) -> Response {
    let job = move |control: &JobControl| {
        let answer = viewer.answer(&name, &Query(parameters), control)?;
        answer.map(|answer| serde_json::to_vec(&answer)).transpose().map_err(Error::new)
    };
    match work(job).await {
        Ok(Some(json)) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Ok(None) => StatusCode::NOT_FOUND.into_response(),
        Err(error) => refusal(&error),
    }
}

async fn export(
    State(viewer): State<Arc<Viewer>>,
    Parameters(parameters): Parameters<HashMap<String, String>>,
) -> Response {
    match work(move |control| viewer.export(&Query(parameters), control)).await {
        Ok(Export { name, file }) => {
            let headers = [
                (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
                (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
            ];
            let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 20);
            (headers, Body::from_stream(chunks)).into_response()
        }
        Err(error) => refusal(&error),
    }
}

async fn work<T: Send + 'static>(job: impl FnOnce(&JobControl) -> Result<T> + Send + 'static) -> Result<T> {
    let wanted = Wanted(JobControl::new());
    let control = wanted.0.clone();
    tokio::task::spawn_blocking(move || job(&control)).await.map_err(Error::new)?
}

fn refusal(error: &Error) -> Response {
    let is_askers = error.kind() == ErrorKind::Usage;
    let status = if is_askers { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
    let body = serde_json::json!({"error": error.to_string()}).to_string();
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

impl Drop for Wanted {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
