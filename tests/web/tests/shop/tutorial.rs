//! Follows `docs/tutorial.md`, with the commands and the output that the page gives.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use cache_tests::server::{Port, Server, wait_until};
use cache_web_tests::{Client, Process};
use tempfile::NamedTempFile;

const PAGE: &str = include_str!("../../../../docs/tutorial.md");
const CONFIG: &str = include_str!("../../../../examples/tutorial/cache.toml");

/// The page's code blocks in a language.
fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    let fenced = fenced.map(|block| block.split_once('\n').unwrap());
    fenced
        .filter(move |(fence, _)| fence.split(',').next() == Some(language))
        .map(|(_, code)| code)
}

/// A process of the service.
struct Instance {
    process: Process,
    /// By the variable that names the port: the page's port, and a client of the free one that replaces it.
    listeners: BTreeMap<&'static str, (&'static str, Client)>,
    _ports: [Port; 2],
}

impl Instance {
    /// Starts it as `line` of the page does.
    fn start(line: &'static str, redis: &Server, database: &Path) -> Self {
        let variables = line.split(' ').filter_map(|word| word.split_once('='));
        let variables: BTreeMap<_, _> = variables.collect();
        assert!(variables.contains_key("REDIS_URL"), "{line}");

        let mut command = Command::new(env!("CARGO_BIN_EXE_tutorial-under-test"));
        command.env_clear().env("REDIS_URL", redis.url());
        let ports = [Port::reserve(), Port::reserve()];
        let mut listeners = BTreeMap::new();
        for (name, port) in ["PORT", "INTERNAL_PORT"].into_iter().zip(&ports) {
            command.env(name, port.address().port().to_string());
            listeners.insert(name, (variables[name], Client::new(port.address())));
        }
        let process = Process::serve(ports[0].address(), |folder| {
            // On a loaded machine, a Redis that is only slow must not count as down.
            let patient = format!("store_timeout = \"10s\"\n{CONFIG}");
            fs::write(folder.join("cache.toml"), patient).unwrap();
            symlink(database, folder.join("prices.db")).unwrap();
            command
        });
        Self {
            process,
            listeners,
            _ports: ports,
        }
    }

    fn wait_for_state(&self, state: &str) {
        let (_, internal) = &self.listeners["INTERNAL_PORT"];
        wait_until(state, || {
            internal.get("/cache/health").json()["state"] == state
        });
    }

    fn loads(&self) -> usize {
        self.process.log().matches("loading price 1\n").count()
    }
}

/// What a `curl` command of the page prints.
fn curl(command: &str, fleet: &[Instance]) -> String {
    let (request, prefix) = command.split_once(" | grep ^").unwrap_or((command, ""));
    let (method, target) = match request.split_once("localhost:") {
        Some(("curl " | "curl -s ", target)) => ("GET", target),
        Some(("curl -X PUT ", target)) => ("PUT", target),
        _ => panic!("this test cannot run `{command}`"),
    };
    let (port, path) = target.split_at(target.find('/').unwrap());
    let mut listeners = fleet.iter().flat_map(|it| it.listeners.values());
    let (_, client) = listeners.find(|(it, _)| *it == port).unwrap();
    let answer = client.send(method, path, &[], "");
    assert_eq!(answer.status(), 200, "{command}");
    let lines = answer.text().split_inclusive('\n');
    lines.filter(|line| line.starts_with(prefix)).collect()
}

/// The lines of an output, and apart from them the sum of its hit counts. An instance whose heartbeat is late, as on a
/// loaded machine, answers from Redis what it would have answered from memory.
fn with_hits_summed(output: &str) -> (Vec<&str>, u32) {
    let (mut lines, mut hits) = (Vec::new(), 0);
    for line in output.lines() {
        match line.rsplit_once(' ') {
            Some((series, count)) if series.contains(r#"outcome="hit""#) => {
                lines.push(series);
                hits += count.parse::<u32>().unwrap();
            }
            _ => lines.push(line),
        }
    }
    (lines, hits)
}

/// Runs the commands of a `console` block, each of which must print what follows it.
fn follow(block: &str, fleet: &[Instance]) {
    for step in block.split("$ ").skip(1) {
        let (command, expected) = step.split_once('\n').unwrap();
        let printed = curl(command, fleet);
        assert_eq!(
            with_hits_summed(&printed),
            with_hits_summed(expected),
            "{command}"
        );
    }
}

#[test]
fn the_final_listings_are_the_program_that_is_run() {
    let files = [
        include_str!("../../../../examples/tutorial/src/prices.rs"),
        include_str!("../../../../examples/tutorial/src/main.rs"),
    ];
    assert_eq!(blocks("rust").skip(1).collect::<Vec<_>>(), files);
    assert_eq!(blocks("toml").last(), Some(CONFIG));
}

#[test]
fn the_page_lists_the_dependencies_of_the_program() {
    fn dependencies(manifest: &str) -> Vec<&str> {
        let lines = manifest.lines().skip_while(|it| *it != "[dependencies]");
        let lines = lines.skip(1).take_while(|it| !it.is_empty());
        lines.filter_map(|it| it.split([' ', '.']).next()).collect()
    }
    assert_eq!(
        dependencies(blocks("toml").next().unwrap()),
        dependencies(include_str!("../../../../examples/tutorial/Cargo.toml"))
    );
}

#[test]
fn two_instances_print_what_the_page_says() {
    let (redis, database) = (Server::start(), NamedTempFile::new().unwrap());
    let commands = blocks("sh").flat_map(str::lines);
    let fleet: Vec<_> = commands
        .filter(|line| line.ends_with(" cargo run"))
        .map(|line| Instance::start(line, &redis, database.path()))
        .collect();
    let loads = || fleet.iter().map(Instance::loads).collect::<Vec<_>>();
    let wait_for_state = |state| fleet.iter().for_each(|it| it.wait_for_state(state));
    let steps: Vec<_> = blocks("console").collect();
    let [read, write, hit_rates, outage] = steps.try_into().unwrap();

    wait_for_state("healthy");
    follow(read, &fleet);
    assert_eq!(loads(), [1, 0]);
    follow(write, &fleet);
    assert_eq!(loads(), [1, 1]);
    follow(hit_rates, &fleet);
    for link in PAGE.split("<http://").skip(1) {
        let (address, _) = link.split_once('>').unwrap();
        assert!(curl(&format!("curl {address}"), &fleet).contains("<html"));
    }

    redis.kill();
    follow(outage, &fleet);
    wait_for_state("down");
    wait_until("reads go to the database", || {
        follow(outage, &fleet);
        loads()[1] > 1
    });
    redis.restart();
    wait_for_state("healthy");
}
