//! Carries one connection's frames both ways, and applies the faults to them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use super::Command;
use super::frame::Frame;
use super::imitation::Imitation;

/// What becomes of a new connection.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Admission {
    #[default]
    Relay,
    Refuse,
    BlackHole,
}

/// The faults in force, and what has passed.
#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) admission: Admission,
    pub(super) imitation: Imitation,
    pub(super) delay: Duration,
    pub(super) drop_all_messages: bool,
    /// Each drops the next message that starts with it.
    pub(super) drop_next: Vec<&'static str>,
    pub(super) dropped: usize,
    pub(super) commands: Vec<Command>,
    pub(super) connections: Vec<Arc<Connection>>,
    pub(super) accepted: usize,
}

impl State {
    /// A long run must not grow without end.
    const MAX_COMMANDS: usize = 100_000;

    fn passes_command(&mut self, connection: &Connection, frame: &Frame) -> bool {
        if frame.starts_with("SUBSCRIBE") {
            connection.subscriber.store(true, SeqCst);
        }
        if self.commands.len() < Self::MAX_COMMANDS {
            let words = frame.words.clone();
            self.commands.push(Command { words });
        }
        true
    }

    fn passes_reply(&mut self, connection: &Connection, frame: &Frame) -> bool {
        let is_message = connection.subscriber.load(SeqCst) && frame.starts_with("message");
        let Some(text) = frame.words.get(2).filter(|_| is_message) else {
            return true;
        };
        let mut starts = self.drop_next.iter();
        match starts.position(|start| text.starts_with(start.as_bytes())) {
            Some(index) => _ = self.drop_next.remove(index),
            None if self.drop_all_messages => {}
            None => return true,
        }
        self.dropped += 1;
        false
    }
}

#[derive(Debug, Default)]
pub(super) struct Connection {
    pub(super) subscriber: AtomicBool,
    /// It swallows everything from now on.
    pub(super) silent: AtomicBool,
    closing: Notify,
}

impl Connection {
    pub(super) fn cut(&self) {
        self.silent.store(true, SeqCst);
        self.closing.notify_one();
    }
}

pub(super) async fn serve(mut client: TcpStream, server: SocketAddr, state: Arc<Mutex<State>>) {
    let connection = Arc::new(Connection::default());
    {
        let mut state = state.lock();
        match state.admission {
            Admission::Relay => {}
            Admission::Refuse => return,
            Admission::BlackHole => connection.silent.store(true, SeqCst),
        }
        state.accepted += 1;
        state.connections.push(connection.clone());
    }
    tokio::select! {
        _ = relay(&mut client, server, &connection, &state) => {}
        () = connection.closing.notified() => {}
    }
    let connections = &mut state.lock().connections;
    connections.retain(|other| !Arc::ptr_eq(other, &connection));
}

async fn relay(
    client: &mut TcpStream,
    server: SocketAddr,
    connection: &Connection,
    state: &Mutex<State>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    if !connection.silent.load(SeqCst) {
        let mut server = TcpStream::connect(server).await?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        tokio::select! {
            _ = pump(from_client, to_server, connection, state, State::passes_command, Imitation::command) => {}
            _ = pump(from_server, to_client, connection, state, State::passes_reply, Imitation::reply) => {}
        }
    }
    // The end of the server's side does not get through a black hole either.
    if connection.silent.load(SeqCst) {
        tokio::io::copy(client, &mut tokio::io::sink()).await?;
    }
    Ok(())
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    connection: &Connection,
    state: &Mutex<State>,
    passes: fn(&mut State, &Connection, &Frame) -> bool,
    rewrite: fn(Imitation, Frame) -> Bytes,
) -> io::Result<()> {
    let (sender, mut in_transit) = mpsc::unbounded_channel::<(Option<Instant>, Bytes)>();
    let read = async move {
        let mut buffer = BytesMut::with_capacity(16 * 1024);
        while from.read_buf(&mut buffer).await.is_ok_and(|read| read > 0) {
            while let Some(frame) = Frame::take(&mut buffer) {
                let mut state = state.lock();
                if !connection.silent.load(SeqCst) && passes(&mut state, connection, &frame) {
                    let due = (!state.delay.is_zero()).then(|| Instant::now() + state.delay);
                    let _ = sender.send((due, rewrite(state.imitation, frame)));
                }
            }
        }
        Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = in_transit.recv().await {
            if let Some(due) = due {
                tokio::time::sleep_until(due).await;
            }
            to.write_all(&bytes).await?;
        }
        Ok::<(), io::Error>(())
    };
    tokio::try_join!(read, write).map(|_| ())
}
