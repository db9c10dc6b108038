//! A loopback proxy that breaks the path to a server on demand, or makes it look like a rented one.

mod command;
mod frame;
mod imitation;
mod relay;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use command::Command;
pub use imitation::Imitation;
use relay::{Admission, Connection, State};

use crate::server::{Port, Server};

/// Stands between instances and one server. A fault is in force when its method returns.
///
/// It runs on a thread of its own, so a test's paused or starved runtime does not affect it.
#[derive(Debug)]
pub struct Proxy {
    port: Port,
    server: Arc<Mutex<SocketAddr>>,
    state: Arc<Mutex<State>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Proxy {
    /// Starts a healthy proxy in front of `server`.
    #[must_use]
    pub fn start(server: &Server) -> Self {
        Self::imitating(server, Imitation::STOCK)
    }

    /// Starts one in front of the [server](Imitation::server) of `imitation`.
    ///
    /// # Panics
    ///
    /// If the system has no thread or socket to spare.
    #[must_use]
    pub fn imitating(server: &Server, imitation: Imitation) -> Self {
        // A child that another thread is starting can hold a port that looked free.
        let (listener, port) = std::iter::repeat_with(Port::reserve)
            .take(5)
            .find_map(|port| Some((TcpListener::bind(port.address()).ok()?, port)))
            .expect("a free port");
        listener.set_nonblocking(true).expect("a socket");
        let state = Arc::new(Mutex::new(State::default()));
        state.lock().imitation = imitation;
        let (stop, stopped) = oneshot::channel();
        let server = Arc::new(Mutex::new(server.address()));
        let (shared, target) = (state.clone(), server.clone());
        let accept = async move {
            let listener = tokio::net::TcpListener::from_std(listener).expect("a socket");
            tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay::serve(client, *target.lock(), shared.clone()));
                }
            });
            let _ = stopped.await;
        };
        let thread = std::thread::spawn(|| {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().build().expect("a runtime");
            runtime.block_on(accept);
        });
        Self {
            port,
            server,
            state,
            running: Some((stop, thread)),
        }
    }

    /// The URL that reaches the server through the proxy.
    #[must_use]
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Where it listens.
    #[must_use]
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Closes every connection. New ones are served.
    pub fn cut(&self) {
        self.each(Connection::cut);
    }

    /// Closes every connection and leads new ones to `server`, as a managed failover does.
    pub fn switch_to(&self, server: &Server) {
        *self.server.lock() = server.address();
        self.cut();
    }

    /// Closes the connections that have subscribed to a channel.
    pub fn cut_subscribers(&self) {
        self.each_subscriber(Connection::cut);
    }

    /// Closes every connection, and each new one until [`Proxy::heal`].
    pub fn refuse(&self) {
        self.state.lock().admission = Admission::Refuse;
        self.cut();
    }

    /// Makes every connection half-open, and each new one until [`Proxy::heal`]: it stays up and
    /// carries nothing, for good.
    pub fn black_hole(&self) {
        self.state.lock().admission = Admission::BlackHole;
        self.each(|connection| connection.silent.store(true, SeqCst));
    }

    /// Makes the present subscriber connections half-open. New ones are served.
    pub fn black_hole_subscribers(&self) {
        self.each_subscriber(|connection| connection.silent.store(true, SeqCst));
    }

    /// Holds each frame back for this long, in each direction.
    pub fn delay(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    /// Silently drops the next pub/sub message, which may be a heartbeat's echo.
    pub fn drop_next_message(&self) {
        self.state.lock().drop_next.push("");
    }

    /// Silently drops the next pub/sub message that tells of a write.
    pub fn drop_next_write(&self) {
        self.state.lock().drop_next.push("1 written ");
    }

    /// Silently drops every pub/sub message until [`Proxy::heal`].
    pub fn drop_all_messages(&self) {
        self.state.lock().drop_all_messages = true;
    }

    /// Ends every fault. Half-open connections stay so.
    pub fn heal(&self) {
        let mut state = self.state.lock();
        state.admission = Admission::Relay;
        state.delay = Duration::ZERO;
        state.drop_all_messages = false;
        state.drop_next.clear();
    }

    /// How many pub/sub messages it has dropped.
    #[must_use]
    pub fn dropped(&self) -> usize {
        self.state.lock().dropped
    }

    /// How many connections are open.
    #[must_use]
    pub fn connections(&self) -> usize {
        self.state.lock().connections.len()
    }

    /// How many connections it has ever let in.
    #[must_use]
    pub fn accepted(&self) -> usize {
        self.state.lock().accepted
    }

    /// Empties the log of commands, and returns it.
    #[expect(clippy::must_use_candidate, reason = "emptying the log is a use")]
    pub fn take_commands(&self) -> Vec<Command> {
        std::mem::take(&mut self.state.lock().commands)
    }

    /// Empties the log of commands, and returns those that cached calls sent.
    pub fn take_calls(&self) -> Vec<Command> {
        let commands = self.take_commands();
        commands.into_iter().filter(Command::is_call).collect()
    }

    fn each(&self, act: impl Fn(&Connection)) {
        for connection in &self.state.lock().connections {
            act(connection);
        }
    }

    fn each_subscriber(&self, act: impl Fn(&Connection)) {
        self.each(|connection| {
            if connection.subscriber.load(SeqCst) {
                act(connection);
            }
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
