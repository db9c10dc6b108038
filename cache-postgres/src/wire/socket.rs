//! A connection's bytes, over TCP, TLS or a Unix socket.

use tokio::io::{AsyncRead, AsyncWrite};

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}
