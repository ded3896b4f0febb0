//! Accepts connections: a bounded number, and none that stalls for long.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::response::Response;
use futures::TryFutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::Service;

use crate::edge::node::Node;

/// Runs until it is dropped.
pub(super) async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    node: &Node,
) -> anyhow::Result<()> {
    let limits = &node.settings.limits;
    let permits = Arc::new(Semaphore::new(limits.max_connections.min(Semaphore::MAX_PERMITS)));
    loop {
        let permit = permits.clone().acquire_owned().await?;
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Most likely out of file descriptors, which passes as connections close.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        // Without this, a reply in two writes waits for the client's delayed acknowledgement.
        let _ = socket.set_nodelay(true);
        let (tls, router, client_timeout, shutdown) =
            (tls.clone(), router.clone(), limits.client_timeout(), node.shutdown.clone());
        node.api.tasks.spawn(async move {
            if let Some(tls) = tls {
                let handshake = tokio::time::timeout(client_timeout, tls.accept(socket));
                match shutdown.run_until_cancelled(handshake).await {
                    Some(Ok(Ok(secured))) => {
                        Box::pin(serve(secured, peer, router, client_timeout, shutdown)).await
                    }
                    _ => tracing::debug!(%peer, "a TLS handshake did not finish"),
                }
            } else {
                Box::pin(serve(socket, peer, router, client_timeout, shutdown)).await;
            }
            drop(permit);
        });
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Send + 'static,
    peer: SocketAddr,
    router: Router,
    client_timeout: Duration,
    shutdown: CancellationToken,
) {
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(client_timeout));
    let service = hyper::service::service_fn(move |mut request: http::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.clone().call(request).map_ok(announcing_close)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(client_timeout)
        .serve_connection(TokioIo::new(Box::pin(socket)), service)
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // A client that hangs up or stalls is no fault of the server's.
        let _ = connection.await;
    }
}

/// An oversized body is left unread, which closes the connection. Say so, or the client would reuse it.
fn announcing_close(mut response: Response) -> Response {
    if response.status() == StatusCode::PAYLOAD_TOO_LARGE {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
