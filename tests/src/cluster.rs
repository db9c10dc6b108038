//! A Redis Cluster of three primaries, to which a test can add nodes.

use crate::server::{Server, wait_until};

/// The slots of each primary at the start.
const RANGES: [(u16, u16); 3] = [(0, 5460), (5461, 10922), (10923, 16383)];

const CONFIG: &str = "\
cluster-enabled yes
cluster-node-timeout 3000
cluster-require-full-coverage no
cluster-replica-validity-factor 0
cluster-allow-replica-migration no
";

/// Real servers in a Cluster. Dropping it kills them all.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Server>,
    config: String,
}

#[expect(clippy::missing_panics_doc, reason = "as for a server")]
impl Cluster {
    /// Starts three primaries, and waits until they serve every slot.
    #[must_use]
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// Starts them with these lines added to each node's configuration.
    #[must_use]
    pub fn with_config(lines: &str) -> Self {
        let config = format!("{CONFIG}{lines}");
        let mut nodes = Vec::new();
        for (epoch, (first, last)) in (1..).zip(RANGES) {
            let node = Server::with_config(&config);
            let slots = (first..=last).map(|slot| slot.to_string());
            let words = ["CLUSTER", "ADDSLOTS"].map(String::from).into_iter();
            node.run(&words.chain(slots).collect::<Vec<_>>());
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &format!("{epoch}")]);
            introduce(&node, &nodes);
            nodes.push(node);
        }
        let cluster = Self { nodes, config };
        cluster.wait_until_formed();
        cluster
    }

    /// A URL with the first three nodes in it.
    #[must_use]
    pub fn url(&self) -> String {
        let [first, second, third] = [0, 1, 2].map(|index| self.nodes[index].address());
        format!("redis-cluster://{first}?node={second}&node={third}")
    }

    /// The nodes, in the order in which they were added.
    #[must_use]
    pub fn nodes(&self) -> &[Server] {
        &self.nodes
    }

    /// The slot of a key.
    #[must_use]
    pub fn slot(&self, key: &str) -> u16 {
        self.ask_any(&["CLUSTER", "KEYSLOT", key])
    }

    /// The index of the live node that says it serves `slot`.
    #[must_use]
    pub fn owner(&self, slot: u16) -> Option<usize> {
        self.nodes.iter().position(|node| {
            let nodes = node.try_command::<String>(&["CLUSTER", "NODES"]);
            let nodes = nodes.unwrap_or_default();
            let own = nodes.lines().find(|line| line.contains("myself,master"));
            let mut ranges = own.unwrap_or_default().split(' ').skip(8);
            ranges.any(|range| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let bounds = first.parse::<u16>().ok().zip(last.parse().ok());
                bounds.is_some_and(|(first, last)| (first..=last).contains(&slot))
            })
        })
    }

    /// Adds a primary without slots, and returns its index.
    pub fn add_primary(&mut self) -> usize {
        let node = Server::with_config(&self.config);
        introduce(&node, &self.nodes);
        self.nodes.push(node);
        self.wait_until_formed();
        self.nodes.len() - 1
    }

    /// Adds a replica of the node at `primary`, and returns its index.
    pub fn add_replica(&mut self, primary: usize) -> usize {
        let index = self.add_primary();
        let (replica, primary) = (&self.nodes[index], &self.nodes[primary]);
        replica.run(&["CLUSTER", "REPLICATE", &id(primary)]);
        wait_until("the replica is in step", || replica.follows(primary));
        let entry = format!("slave {}", id(primary));
        wait_until("every node knows the replica", || {
            self.nodes.iter().all(|node| table(node).contains(&entry))
        });
        index
    }

    /// Moves a slot and its keys to the node at `to`, as `redis-cli --cluster reshard` does.
    pub fn move_slot(&self, slot: u16, to: usize) {
        self.begin_move(slot, to).finish();
    }

    /// Marks a slot as on its way to the node at `to`, and moves no key yet.
    pub fn begin_move(&self, slot: u16, to: usize) -> Migration<'_> {
        let source = &self.nodes[self.owner(slot).expect("a node that serves the slot")];
        let (target, slot) = (&self.nodes[to], slot.to_string());
        target.run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source)]);
        source.run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target)]);
        Migration {
            cluster: self,
            source,
            target,
            slot,
        }
    }

    /// Waits until every node knows every other, and serves.
    pub fn wait_until_formed(&self) {
        let ids: Vec<String> = self.nodes.iter().map(id).collect();
        wait_until("the Cluster has formed", || {
            self.nodes.iter().all(|node| {
                let (table, info) = (table(node), node.command::<String>(&["CLUSTER", "INFO"]));
                ids.iter().all(|id| table.contains(id))
                    && info.contains("cluster_state:ok")
                    && info.contains("cluster_slots_ok:16384")
            })
        });
    }

    fn ask_any<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut answers = self.nodes.iter().map(|node| node.try_command(words));
        answers.find_map(Result::ok).expect("a live node")
    }
}

/// A slot on its way from one node to another.
#[derive(Debug)]
#[must_use]
pub struct Migration<'a> {
    cluster: &'a Cluster,
    source: &'a Server,
    target: &'a Server,
    slot: String,
}

impl Migration<'_> {
    /// Moves the keys that the source still has.
    pub fn move_keys(&self) {
        let port = self.target.port().to_string();
        loop {
            let list = ["CLUSTER", "GETKEYSINSLOT", &self.slot, "10"];
            let keys: Vec<String> = self.source.command(&list);
            if keys.is_empty() {
                return;
            }
            let mut words = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "60000", "KEYS"];
            words.extend(keys.iter().map(String::as_str));
            self.source.run(&words);
        }
    }

    /// Moves the keys, and hands the slot over.
    pub fn finish(self) {
        self.move_keys();
        let hand_over = ["CLUSTER", "SETSLOT", &self.slot, "NODE", &id(self.target)];
        self.target.run(&hand_over);
        // A replica refuses this, and so does a source that has just become one.
        for node in std::iter::once(self.source).chain(&self.cluster.nodes) {
            let _ = node.try_command::<()>(&hand_over);
        }
    }
}

fn introduce(node: &Server, others: &[Server]) {
    for other in others {
        node.run(&["CLUSTER", "MEET", "127.0.0.1", &other.port().to_string()]);
    }
}

fn id(node: &Server) -> String {
    node.command(&["CLUSTER", "MYID"])
}

fn table(node: &Server) -> String {
    node.command(&["CLUSTER", "NODES"])
}
