//! The HTTP server of the metrics and the dashboard.

use std::{io, net::TcpListener, sync::Arc, time::Duration};

use hyper::{
    Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};

/// A client that takes longer to say what it wants is dropped.
const PATIENCE: Duration = Duration::from_secs(10);

/// A status, a content type and a body.
pub type Answer = (StatusCode, &'static str, String);

/// Answers one request on each connection, until `stopped` is ready. No request has a body.
pub fn serve(
    listener: TcpListener,
    answer: impl Fn(&Request<Incoming>) -> Answer + Send + Sync + 'static,
    stopped: impl Future,
) -> io::Result<()> {
    let answer = Arc::new(answer);
    let service = service_fn(move |request| {
        let (status, kind, body) = answer(&request);
        let response = Response::builder()
            .status(status)
            .header("Content-Type", kind)
            .header("Cache-Control", "no-store")
            .header("X-Frame-Options", "DENY")
            .header("X-Content-Type-Options", "nosniff");
        std::future::ready(response.body(body))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).title_case_headers(true);
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    listener.set_nonblocking(true)?;
    let accept = async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    _ = tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()))
                }
                // Such as too many open files, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        tokio::select! {
            failed = accept => failed,
            _ = stopped => Ok(()),
        }
    })
}
