//! A connection's bytes, over TCP, TLS or a Unix socket, and lending them to `tokio-postgres`.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

/// A socket on which the login can begin. Its clones share it, until one takes it.
#[derive(Clone)]
pub(super) struct Link {
    socket: Arc<Mutex<Option<Box<dyn Socket>>>>,
    pub(super) is_encrypted: bool,
    /// The hash by which SCRAM binds the login to the server's certificate.
    certificate_hash: Option<Vec<u8>>,
    /// Whether the next write is a start-up message that is to ask for replication.
    asks_for_replication: bool,
}

impl Link {
    pub(super) fn plain(socket: Box<dyn Socket>) -> Self {
        Self {
            socket: Arc::new(Mutex::new(Some(socket))),
            is_encrypted: false,
            certificate_hash: None,
            asks_for_replication: false,
        }
    }

    #[cfg(feature = "tls")]
    pub(super) fn encrypted(socket: Box<dyn Socket>, certificate_hash: Option<Vec<u8>>) -> Self {
        Self {
            is_encrypted: true,
            certificate_hash,
            ..Self::plain(socket)
        }
    }

    /// Adds to the start-up message the one parameter that `tokio-postgres` has no setting for.
    pub(super) fn ask_for_replication(&mut self) {
        self.asks_for_replication = true;
    }

    pub(super) fn take(&self) -> Option<Box<dyn Socket>> {
        self.socket.lock().take()
    }

    fn poll<T>(
        &self,
        operation: impl FnOnce(Pin<&mut Box<dyn Socket>>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        match &mut *self.socket.lock() {
            Some(socket) => operation(Pin::new(socket)),
            None => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    }
}

/// A start-up message is its length, the protocol's version, pairs of strings, and a zero byte.
fn with_replication(startup: &[u8]) -> Option<Vec<u8>> {
    let pairs = startup.get(4..)?.strip_suffix(b"\0")?;
    let body = [pairs, b"replication\0database\0\0"].concat();
    let length = u32::try_from(4 + body.len()).ok()?;
    Some([&length.to_be_bytes(), &body[..]].concat())
}

impl AsyncRead for Link {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll(|socket| socket.poll_read(context, buffer))
    }
}

impl AsyncWrite for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !self.asks_for_replication {
            return self.poll(|socket| socket.poll_write(context, bytes));
        }
        let message = with_replication(bytes).ok_or(io::ErrorKind::InvalidInput)?;
        let written = std::task::ready!(self.poll(|socket| socket.poll_write(context, &message)))?;
        self.asks_for_replication = false;
        // The buffer of a new socket has room for far more than this message.
        let whole = (written == message.len()).then_some(bytes.len());
        Poll::Ready(whole.ok_or_else(|| io::ErrorKind::WriteZero.into()))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(|socket| socket.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(|socket| socket.poll_shutdown(context))
    }
}

impl TlsStream for Link {
    fn channel_binding(&self) -> ChannelBinding {
        let hash = self.certificate_hash.clone();
        hash.map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

/// Tells `tokio-postgres` that a [`Link`] has whatever TLS it needs already.
pub(super) struct Negotiated;

impl TlsConnect<Link> for Negotiated {
    type Stream = Link;
    type Error = Infallible;
    type Future = Ready<Result<Link, Infallible>>;

    fn connect(self, link: Link) -> Self::Future {
        ready(Ok(link))
    }
}
