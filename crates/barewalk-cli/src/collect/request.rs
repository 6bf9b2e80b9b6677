//! One request, from its head to its answer.

use std::{
    convert::Infallible,
    io::Read,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError, mpsc},
    time::{Duration, Instant},
};

use barewalk_report::Id;
use flate2::read::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::{
    Method, Request, Response,
    body::{Body, Incoming},
};
use tokio::{sync::Semaphore, task, time};

use super::store::Store;

const MAX_BYTES: usize = 20 << 20;
/// For the bodies of all requests together, beyond the first bytes of each. Those are always taken, so
/// that a few slow and large requests cannot keep the usual ones out.
const MAX_HELD_BYTES: usize = MAX_BYTES;
const FIRST_BYTES: usize = 64 << 10;
const SILENCE: Duration = Duration::from_secs(20);
/// A client that is still writing when its connection is closed may never see the answer.
const DRAINING_TIME: Duration = Duration::from_secs(5);

/// A status, and its reason. That quotes nothing of the request.
pub(super) struct Refusal(pub(super) u16, pub(super) &'static str);

const TOO_LARGE: Refusal = Refusal(413, "the envelope is larger than 20 MiB");
const BUSY: Refusal = Refusal(503, "too much is arriving at once");

pub(super) struct Desk {
    key: String,
    max_rate: u32,
    /// When the current second began, and its requests so far.
    second: Mutex<(Instant, u32)>,
    room: Arc<Semaphore>,
    unpacking: Mutex<()>,
    store: Store,
    forward: Option<mpsc::Sender<PathBuf>>,
}

impl Desk {
    pub(super) fn new(
        key: String,
        max_rate: u32,
        store: Store,
        forward: Option<mpsc::Sender<PathBuf>>,
    ) -> Self {
        let (second, room) =
            (Mutex::new((Instant::now(), 0)), Arc::new(Semaphore::new(MAX_HELD_BYTES)));
        Self { key, max_rate, second, room, unpacking: Mutex::default(), store, forward }
    }

    pub(super) async fn answer(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<Response<String>, Infallible> {
        let response = Response::builder().header("X-Content-Type-Options", "nosniff");
        let response = match self.receive(&mut request).await {
            Ok(id) => response
                .header("Content-Type", "application/json")
                .body(format!(r#"{{"id":"{id}"}}"#)),
            Err(Refusal(status, reason)) => {
                let drain = async move { while let Some(Ok(_)) = request.frame().await {} };
                tokio::spawn(time::timeout(DRAINING_TIME, drain));
                let response = response.status(status).header("Content-Type", "text/plain");
                match status {
                    429 | 503 => response.header("Retry-After", 1),
                    _ => response,
                }
                .body(format!("{reason}\n"))
            }
        };
        Ok(response.expect("the statuses and headers are valid"))
    }

    async fn receive(self: Arc<Self>, request: &mut Request<Incoming>) -> Result<Id, Refusal> {
        let is_packed = self.check_head(request)?;
        let take = |bytes: usize| {
            Arc::clone(&self.room).try_acquire_many_owned(bytes as u32).map_err(|_| BUSY)
        };
        let (mut body, mut held) = (Vec::new(), take(0)?);
        let silent = |_| Refusal(408, "nothing has arrived for 20 seconds");
        while let Some(frame) = time::timeout(SILENCE, request.frame()).await.map_err(silent)? {
            let frame = frame.map_err(|_| Refusal(408, "the request was cut short"))?;
            let Ok(bytes) = frame.into_data() else { continue };
            if body.len() + bytes.len() > MAX_BYTES {
                return Err(TOO_LARGE);
            }
            // Room is taken as bytes arrive, so a mere claim of a size takes none.
            held.merge(take(
                (body.len() + bytes.len()).saturating_sub(FIRST_BYTES) - held.num_permits(),
            )?);
            body.extend_from_slice(&bytes);
        }
        let desk = Arc::clone(&self);
        let kept = task::spawn_blocking(move || {
            let _held = held;
            desk.keep(body, is_packed)
        })
        .await;
        kept.unwrap_or(Err(Refusal(500, "the report could not be handled")))
    }

    /// Tells whether the body is compressed.
    fn check_head(&self, request: &Request<Incoming>) -> Result<bool, Refusal> {
        let header = |name| request.headers().get(name).and_then(|it| it.to_str().ok());
        let path = request.uri().path().trim_end_matches('/');
        if !path.ends_with("/api/1/envelope") {
            return Err(Refusal(404, "only /api/1/envelope/ is here"));
        } else if request.method() != Method::POST {
            return Err(Refusal(405, "only POST is taken"));
        }
        let places = header("x-sentry-auth").into_iter().chain(request.uri().query());
        let mut words = places.flat_map(|place| place.split([' ', ',', '&']));
        if words.find_map(|word| word.strip_prefix("sentry_key=")) != Some(&self.key) {
            return Err(Refusal(403, "the key is wrong or missing"));
        }
        let (start, count) = &mut *self.second.lock().unwrap_or_else(PoisonError::into_inner);
        if start.elapsed() >= Duration::from_secs(1) {
            (*start, *count) = (Instant::now(), 0);
        }
        *count = count.saturating_add(1);
        match header("content-encoding") {
            _ if *count > self.max_rate => {
                Err(Refusal(429, "there are too many requests in a second"))
            }
            _ if request.body().size_hint().lower() > MAX_BYTES as u64 => Err(TOO_LARGE),
            None | Some("identity") => Ok(false),
            Some("gzip") => Ok(true),
            Some(_) => Err(Refusal(415, "only gzip is unpacked")),
        }
    }

    fn keep(&self, mut body: Vec<u8>, is_packed: bool) -> Result<Id, Refusal> {
        // One at a time, since a small request may unpack to a large one.
        let _turn = is_packed.then(|| self.unpacking.lock());
        if is_packed {
            let packed = std::mem::take(&mut body);
            let unpacked =
                MultiGzDecoder::new(&*packed).take(MAX_BYTES as u64 + 1).read_to_end(&mut body);
            if unpacked.map_err(|_| Refusal(400, "the gzip data is damaged"))? > MAX_BYTES {
                return Err(Refusal(413, "the envelope unpacks to more than 20 MiB"));
            }
        }
        let (id, new_file) = self.store.keep(&body)?;
        if let Some((forward, file)) = self.forward.as_ref().zip(new_file) {
            _ = forward.send(file);
        }
        Ok(id)
    }
}
