//! A real Redis server that lives as long as its handle.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{FromRedisValue, RedisResult, ToRedisArgs};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tempfile::TempDir;

/// How long a server may take over anything, on a loaded machine.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How far above its own port a Cluster node listens for its peers.
const BUS_OFFSET: u16 = 10_000;

/// The harness has a user and a Unix socket of its own, so a test may lock every other door.
const BASE_CONFIG: &str = "\
bind 127.0.0.1
unixsocket redis.sock
user harness on >harness ~* &* +@all
";

/// Blocks until `condition` holds.
///
/// # Panics
///
/// If it does not within a minute.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < MAX_WAIT, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A loopback port that no other test takes, even while nothing listens on it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the reservation, which other processes see too.
    _reservation: UdpSocket,
}

impl Port {
    /// Reserves a port below the range that outgoing connections draw from.
    #[must_use]
    pub fn reserve() -> Self {
        let free = |number| TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok();
        // Not the thread's generator, which a test may have seeded.
        let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let mut random = fastrand::Rng::with_seed(seed);
        loop {
            let number = random.u16(12_000..22_000);
            if let Ok(reservation) = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))
                && free(number)
                && free(number + BUS_OFFSET)
            {
                return Self {
                    number,
                    _reservation: reservation,
                };
            }
        }
    }

    /// The port on the loopback interface.
    #[must_use]
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

#[derive(Clone, Copy, Debug)]
enum Mode {
    Data,
    Sentinel,
}

/// A server on a free loopback port, in a temporary folder. Dropping it kills it.
///
/// The program is `$REDIS_SERVER`, or else `redis-server`. Every method blocks, and panics if the
/// server does not do as it is told.
#[derive(Debug)]
pub struct Server {
    process: Mutex<Option<Child>>,
    mode: Mode,
    port: Port,
    folder: TempDir,
}

#[expect(clippy::missing_panics_doc, reason = "the type says so once")]
impl Server {
    /// Starts an empty standalone server.
    #[must_use]
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// Starts a server with these lines added to its `redis.conf`. `{port}` stands for its port.
    #[must_use]
    pub fn with_config(lines: &str) -> Self {
        let lines = format!("save \"\"\nrepl-diskless-sync-delay 0\n{lines}");
        Self::launch(Mode::Data, &lines)
    }

    /// Starts a Sentinel with these lines of configuration.
    #[must_use]
    pub fn sentinel(lines: &str) -> Self {
        Self::launch(Mode::Sentinel, lines)
    }

    fn launch(mode: Mode, lines: &str) -> Self {
        let mut log = String::new();
        // Another program may take the port between our look at it and the server's.
        for _ in 0..5 {
            let server = Self {
                process: Mutex::new(None),
                mode,
                port: Port::reserve(),
                folder: TempDir::new().expect("a temporary folder"),
            };
            let config = format!("port {{port}}\n{BASE_CONFIG}{lines}\n")
                .replace("{port}", &server.port().to_string());
            fs::write(server.folder().join("redis.conf"), config).expect("a config file");
            if server.spawn() {
                return server;
            }
            let _ = writeln!(log, "{}", server.log());
        }
        panic!("the server did not start:\n{log}");
    }

    /// Says whether the server came up.
    fn spawn(&self) -> bool {
        let program = std::env::var_os("REDIS_SERVER").unwrap_or(OsString::from("redis-server"));
        let log = File::create(self.folder().join("log")).expect("a log file");
        let mut command = Command::new(&program);
        command.arg(self.folder().join("redis.conf"));
        if let Mode::Sentinel = self.mode {
            command.arg("--sentinel");
        }
        let child = command
            .current_dir(self.folder())
            .stdin(Stdio::null())
            .stderr(log.try_clone().expect("a log file"))
            .stdout(log)
            .spawn()
            .unwrap_or_else(|error| {
                let program = program.display();
                panic!("cannot run {program}: {error}; scripts/test installs it")
            });
        let mut process = self.process.lock();
        let child = process.insert(child);
        let mut up = false;
        wait_until("the server answers", || {
            up = self.try_command::<()>(&["PING"]).is_ok();
            up || child.try_wait().expect("the server's status").is_some()
        });
        if !up {
            *process = None;
        }
        up
    }

    /// `redis://127.0.0.1:PORT`.
    #[must_use]
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Where it listens.
    #[must_use]
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The port where it listens.
    #[must_use]
    pub fn port(&self) -> u16 {
        self.address().port()
    }

    /// Its Unix socket.
    #[must_use]
    pub fn socket(&self) -> PathBuf {
        self.folder().join("redis.sock")
    }

    /// Its working folder.
    #[must_use]
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What it has logged since it last started.
    #[must_use]
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("log")).unwrap_or_default()
    }

    /// A connection with every permission, which passes no proxy.
    ///
    /// # Errors
    ///
    /// If the server is down.
    pub fn connect(&self) -> RedisResult<redis::Connection> {
        let socket = self.socket();
        let url = format!("unix://{}?user=harness&pass=harness", socket.display());
        let connection = redis::Client::open(url)?.get_connection_with_timeout(MAX_WAIT)?;
        connection.set_read_timeout(Some(MAX_WAIT))?;
        Ok(connection)
    }

    /// Runs one command: `let n: u64 = server.command(&["DBSIZE"])`.
    pub fn command<T: FromRedisValue>(&self, words: &[impl ToRedisArgs]) -> T {
        self.try_command(words)
            .unwrap_or_else(|error| panic!("the server refused a command: {error}"))
    }

    /// Runs one command for its effect: `server.run(&["FLUSHALL"])`.
    pub fn run(&self, words: &[impl ToRedisArgs]) {
        self.command::<()>(words);
    }

    /// Runs one command that may fail.
    ///
    /// # Errors
    ///
    /// If the server is down, or refuses.
    pub fn try_command<T: FromRedisValue>(&self, words: &[impl ToRedisArgs]) -> RedisResult<T> {
        let mut command = redis::Cmd::new();
        for word in words {
            command.arg(word);
        }
        command.query(&mut self.connect()?)
    }

    /// One field of `INFO`, if the server is up and has it.
    #[must_use]
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.try_command(&["INFO", "all"]).ok()?;
        info.lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .map(str::to_owned)
    }

    /// Whether it is up, and takes writes.
    #[must_use]
    pub fn is_primary(&self) -> bool {
        self.info("role").as_deref() == Some("master")
    }

    /// Whether it is a replica that has all that `primary` had when this was called.
    #[must_use]
    pub fn follows(&self, primary: &Self) -> bool {
        let offset = |server: &Self| server.info("master_repl_offset")?.parse::<u64>().ok();
        let wanted = offset(primary);
        self.info("master_link_status").as_deref() == Some("up") && offset(self) >= wanted
    }

    /// Waits until it serves keys, which a Cluster node does two seconds after its start.
    pub fn wait_until_serving(&self) {
        wait_until("the server serves keys", || {
            self.try_command::<()>(&["EXISTS", "any"]).is_ok()
        });
    }

    /// Ends the server at once, as a crash would.
    pub fn kill(&self) {
        if let Some(mut child) = self.process.lock().take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Kills the server if it runs, and starts it empty on the same port.
    pub fn restart(&self) {
        self.kill();
        let _ = fs::remove_file(self.folder().join("dump.rdb"));
        self.restart_from_snapshot();
    }

    /// Saves the data for [`Server::restart_from_snapshot`].
    pub fn snapshot(&self) {
        self.run(&["SAVE"]);
    }

    /// Kills the server if it runs, and starts it on the same port with what it last saved.
    pub fn restart_from_snapshot(&self) {
        self.kill();
        assert!(self.spawn(), "the server did not restart:\n{}", self.log());
    }

    /// Stops the process: connections stay open and nothing is answered.
    pub fn freeze(&self) {
        let pid = self.signal(Signal::STOP);
        waitpid(Some(pid), WaitOptions::UNTRACED).expect("the server stops");
    }

    /// Lets a frozen process go on.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) -> Pid {
        let process = self.process.lock();
        let pid = Pid::from_child(process.as_ref().expect("a running server"));
        kill_process(pid, signal).expect("a signal to our own child");
        pid
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
