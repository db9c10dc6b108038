//! A real PostgreSQL server that lives as long as its handle.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls};

use crate::server::{Port, wait_until};

/// PostgreSQL refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65534;

/// Without `fsync` a killed server still loses nothing, since the machine stays up.
const BASE_CONFIG: &str = "
listen_addresses = '127.0.0.1'
wal_level = logical
fsync = off
shared_buffers = 16MB
dynamic_shared_memory_type = mmap
";

/// `$POSTGRES_BIN`, or else Debian's newest version, or else nothing, which leaves it to `PATH`.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let folders = versions.flatten().map(|it| it.path().join("bin"));
    let newest = folders.filter(|it| it.join("initdb").exists()).max();
    let chosen = std::env::var_os("POSTGRES_BIN").map(PathBuf::from);
    chosen.or(newest).unwrap_or_default()
});

/// A new data folder as a tar archive, which unpacks in a tenth of the time that `initdb` takes.
static EMPTY_CLUSTER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = owned_folder();
    let options = "-D . -U postgres -A trust -E UTF8 --locale=C --no-sync --wal-segsize=1";
    run(as_owner(PROGRAMS.join("initdb"), folder.path()).args(options.split(' ')));
    run(as_owner("tar", folder.path()).args(["-cf", "-", "."])).stdout
});

/// A server on a free loopback port, in a temporary folder. It trusts the superuser `postgres`.
///
/// Its methods panic if the server does not do as it is told.
#[derive(Debug)]
pub struct Postgres {
    process: Mutex<Option<Child>>,
    port: Port,
    folder: TempDir,
}

#[expect(clippy::missing_panics_doc, reason = "the type says so once")]
impl Postgres {
    /// Starts an empty server, with these lines added to its `postgresql.conf`.
    #[must_use]
    pub fn start(config: &str) -> Self {
        Self::with_files(config, &[])
    }

    /// Like [`Self::start`], with these files in its data folder.
    #[must_use]
    pub fn with_files(config: &str, files: &[(&str, &str)]) -> Self {
        let server = Self {
            process: Mutex::new(None),
            port: Port::reserve(),
            folder: owned_folder(),
        };
        server.unpack(&EMPTY_CLUSTER);

        let (port, folder) = (server.port(), server.folder().display());
        let config =
            format!("port = {port}\nunix_socket_directories = '{folder}'{BASE_CONFIG}{config}\n");
        for (name, text) in [("postgresql.conf", &*config)].iter().chain(files) {
            let path = server.folder().join(name);
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            give_to_owner(&path);
        }
        server.restart();
        server
    }

    /// The port where it listens.
    #[must_use]
    pub fn port(&self) -> u16 {
        self.port.address().port()
    }

    /// Its data folder, which also has its Unix socket.
    #[must_use]
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The superuser's URL for the database `postgres`.
    #[must_use]
    pub fn url(&self) -> String {
        self.url_as("postgres")
    }

    /// The URL with this `user` or `user:password`.
    #[must_use]
    pub fn url_as(&self, login: &str) -> String {
        format!("postgres://{login}@{}/postgres", self.port.address())
    }

    /// One of PostgreSQL's programs, which connects to this server as the superuser.
    #[must_use]
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(PROGRAMS.join(program));
        command.env("PGHOST", self.folder());
        command.env("PGPORT", self.port().to_string());
        command.envs([("PGUSER", "postgres"), ("PGDATABASE", "postgres")]);
        command
    }

    /// A connection of the superuser's.
    pub async fn connect(&self) -> Client {
        self.connect_to("postgres").await
    }

    /// Like [`Self::connect`], to another database.
    pub async fn connect_to(&self, database: &str) -> Client {
        let mut config = tokio_postgres::Config::new();
        config.host_path(self.folder()).port(self.port());
        config.dbname(database);
        let (client, connection) = config.user("postgres").connect(NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// Ends the server and all its processes with `kill -9`.
    pub fn kill(&self) {
        let Some(mut child) = self.process.lock().take() else {
            return;
        };
        // Stopped first, so that it starts no further process.
        kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
        let children = run(Command::new("pgrep").args(["-P", &child.id().to_string()])).stdout;
        for pid in String::from_utf8(children).unwrap().lines() {
            _ = kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL);
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// Shuts the server down cleanly if it runs, and starts it with the same data and port.
    pub fn restart(&self) {
        self.stop(Signal::INT);
        let log = self.folder().join("log");
        let mut process = self.process.lock();
        // After a kill, the server refuses to start until its old processes have gone.
        for _ in 0..20 {
            let mut command = as_owner(PROGRAMS.join("postgres"), self.folder());
            command.args(["-D", "."]).stdin(Stdio::null());
            let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
            let child = process.insert(child);
            let is_up = || {
                fs::read_to_string(&log)
                    .unwrap()
                    .contains("ready to accept")
            };
            wait_until("PostgreSQL starts", || {
                is_up() || child.try_wait().unwrap().is_some()
            });
            if is_up() {
                return;
            }
            *process = None;
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        panic!(
            "PostgreSQL did not start:\n{}",
            fs::read_to_string(&log).unwrap()
        );
    }

    /// Restarts the server, and gives its data from between, slots included.
    #[must_use]
    pub fn backup(&self) -> Vec<u8> {
        self.stop(Signal::INT);
        let data = run(as_owner("tar", self.folder()).args(["-cf", "-", "."])).stdout;
        self.restart();
        data
    }

    /// Puts in the server's place a standby that has come only as far as `backup`, and promotes it.
    pub fn fail_over_to(&self, backup: &[u8]) {
        self.stop(Signal::QUIT);
        run(as_owner("find", self.folder()).args([".", "-mindepth", "1", "-delete"]));
        self.unpack(backup);
        run(as_owner("touch", self.folder()).arg("standby.signal"));
        self.restart();
        run(self.command("psql").args(["-Xc", "SELECT pg_promote()"]));
    }

    fn unpack(&self, archive: &[u8]) {
        let mut tar = as_owner("tar", self.folder());
        let mut tar = tar
            .args(["-xf", "-"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        tar.stdin.take().unwrap().write_all(archive).unwrap();
        assert!(tar.wait().unwrap().success());
    }

    fn stop(&self, signal: Signal) {
        if let Some(mut child) = self.process.lock().take() {
            _ = kill_process(Pid::from_child(&child), signal);
            _ = child.wait();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop(Signal::QUIT);
    }
}

fn owned_folder() -> TempDir {
    let folder = TempDir::new().expect("a temporary folder");
    give_to_owner(folder.path());
    folder
}

fn give_to_owner(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).expect("a change of owner");
    }
}

fn as_owner(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

fn run(command: &mut Command) -> Output {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}; see scripts/test"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {errors}");
    output
}
