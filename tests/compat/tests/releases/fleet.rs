//! Two peers of different builds on one Redis.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use cache_tests::proxy::{Imitation, Proxy};
use cache_tests::server::{Server, wait_until};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::build::{self, Program};

/// Nothing expires or times out on a loaded machine, so only a write can end an entry.
const CONFIG: &str = "
    namespace = 'shop'
    store_timeout = '1m'
    [defaults]
    ttl = '1h'
    negative_ttl = '1h'
    degraded_ttl = '1h'
    max_wait = '1h'";

/// Runs `case` for each release: with the release as the first peer and the working tree as the
/// second, and then the other way round. `config` is TOML that follows `[defaults]`.
///
/// Neither peer may meet a message that it cannot read, nor the working tree an entry.
pub(crate) fn in_both_directions(config: &str, case: impl Fn(&mut Peer, &mut Peer, &Server)) {
    in_both_directions_on(Imitation::STOCK, config, case);
}

const LACK_REPLICATION_ID: [Imitation; 2] =
    [Imitation::NO_REPLICATION_ID, Imitation::ZERO_REPLICATION_ID];

/// The releases that can run beside the working tree. The first one drops the run id from the control
/// hash, and without a replication id that looks like a restart.
pub(crate) fn releases_on(imitation: Imitation) -> &'static [build::Program] {
    &build::releases()[usize::from(LACK_REPLICATION_ID.contains(&imitation))..]
}

pub(crate) fn in_both_directions_on(
    imitation: Imitation,
    config: &str,
    case: impl Fn(&mut Peer, &mut Peer, &Server),
) {
    let working_tree = build::working_tree();
    for release in releases_on(imitation) {
        for programs in [[release, &working_tree], [&working_tree, release]] {
            let [first, second] = programs.map(|it| &it.version);
            println!("the first peer is {first}, the second {second}");
            let server = imitation.server();
            let proxy = Proxy::imitating(&server, imitation);
            let [mut first, mut second] = programs.map(|it| Peer::start(it, &proxy.url(), config));
            case(&mut first, &mut second, &server);
            // Where the replication id tells nothing, the first record of a run id starts an epoch.
            let first_gaps = LACK_REPLICATION_ID.contains(&imitation) && !first.is_release;
            for (peer, gaps) in [(&mut first, u8::from(first_gaps)), (&mut second, 0)] {
                peer.expect("health", &format!("Healthy, {gaps} gaps, 0 store errors"));
                if !peer.is_release {
                    peer.expect("unreadable", "0");
                }
            }
        }
    }
}

/// Runs `case` for each release, with the release as the first peer and the working tree as the second.
pub(crate) fn from_each_release(config: &str, case: impl Fn(&mut Peer, &mut Peer, &Server)) {
    for release in build::releases() {
        let server = Server::start();
        let [mut old, mut new] =
            [release, &build::working_tree()].map(|it| Peer::start(it, &server.url(), config));
        case(&mut old, &mut new, &server);
        new.expect("unreadable", "0");
    }
}

/// The fields of the fleet's control hash.
pub(crate) fn control(server: &Server) -> HashMap<String, String> {
    server.command(&["HGETALL", "shop:{shop}:control"])
}

/// A running peer. Dropping it kills it.
pub(crate) struct Peer {
    pub(crate) url: String,
    /// A release takes the entries of the working tree for misses.
    pub(crate) is_release: bool,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Peer {
    pub(crate) fn start(program: &Program, url: &str, config: &str) -> Self {
        let mut child = Command::new(&program.path)
            .args([url, &format!("{CONFIG}\n{config}")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut peer = Self {
            url: url.into(),
            is_release: program.version.starts_with('+'),
            child,
            output,
        };
        let version = peer.receive();
        assert!(version.ends_with(&program.version), "{version} is running");
        peer
    }

    #[track_caller]
    fn receive(&mut self) -> String {
        let line = (&mut self.output).lines().next();
        line.expect("the peer is alive").unwrap()
    }

    #[track_caller]
    pub(crate) fn ask(&mut self, command: &str) -> String {
        writeln!(self.child.stdin.as_mut().unwrap(), "{command}").unwrap();
        self.receive()
    }

    #[track_caller]
    pub(crate) fn expect(&mut self, command: &str, answer: &str) {
        assert_eq!(self.ask(command), answer, "{command}");
    }

    #[track_caller]
    pub(crate) fn write(&mut self, what: &str) {
        self.expect(&format!("write {what}"), "done");
    }

    /// Repeats a command for as long as it gives `old`, and then expects `new`.
    #[track_caller]
    pub(crate) fn expect_change(&mut self, command: &str, old: &str, new: &str) {
        let mut answer = String::new();
        wait_until(&format!("`{command}` stops giving `{old}`"), || {
            answer = self.ask(command);
            answer != old
        });
        assert_eq!(answer, new, "{command}");
    }

    /// Reads `what`, whose row is `row`, until L1 answers.
    pub(crate) fn warm(&mut self, what: &str, row: u64) {
        wait_until(&format!("L1 gives {row} for {what}"), || {
            self.ask(&format!("read {what} {row}")) == format!("{row} from l1")
        });
    }

    /// How it answers a read of what the other build has just stored.
    pub(crate) fn level_for_the_others_entry(&self) -> &'static str {
        if self.is_release { "origin" } else { "l2" }
    }

    /// Runs `action` while the process is stopped.
    pub(crate) fn while_frozen(&mut self, action: impl FnOnce()) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, Signal::STOP).unwrap();
        waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
        action();
        kill_process(pid, Signal::CONT).unwrap();
    }

    /// Has it shut down in good order.
    pub(crate) fn stop(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
