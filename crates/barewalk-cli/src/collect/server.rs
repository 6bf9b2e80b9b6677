//! Connections, and their limits.

use std::{convert::Infallible, io, io::Write, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, runtime, sync::Semaphore, time};

use super::request::Desk;

/// Well under the usual limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD_BYTES: usize = 16 << 10;
const HEAD_TIME: Duration = Duration::from_secs(10);
const CONNECTION_TIME: Duration = Duration::from_secs(600);
/// They mostly wait for the disk.
const WRITERS: usize = 8;
const BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nConnection: close\r\n\
    Content-Length: 30\r\n\r\nthere are too many connections";

pub(super) fn run(listener: std::net::TcpListener, desk: Desk) -> io::Result<Infallible> {
    listener.set_nonblocking(true)?;
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(WRITERS)
        .build()?;
    runtime.block_on(async {
        let (listener, desk) = (TcpListener::from_std(listener)?, Arc::new(desk));
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // As when no descriptor is free.
                time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let Ok(place) = Arc::clone(&places).try_acquire_owned() else {
                _ = stream.into_std().and_then(|mut stream| stream.write(BUSY));
                continue;
            };
            _ = stream.set_nodelay(true);
            let desk = Arc::clone(&desk);
            let service = service_fn(move |request| Arc::clone(&desk).answer(request));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIME)
                .max_buf_size(MAX_HEAD_BYTES);
            let connection = http.half_close(true).serve_connection(TokioIo::new(stream), service);
            tokio::spawn(async move {
                _ = time::timeout(CONNECTION_TIME, connection).await;
                drop(place);
            });
        }
    })
}
