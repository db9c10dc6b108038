//! What rented services do differently from stock Redis, as a proxy can imitate it.

use std::borrow::Cow;
use std::str::FromStr;

use bytes::Bytes;
use cache_redis::{RedisStore, RedisStoreBuilder};

use super::frame::Frame;
use crate::server::Server;

/// One way in which a service differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Restriction {
    /// `INFO` lacks this field.
    Omits(&'static str),
    /// `INFO` has this value in this field.
    Says(&'static str, &'static str),
    /// A script may not run this command.
    NotInScripts(&'static str),
    /// The command is unknown.
    Lacks(&'static str),
    ScriptsNeedKey,
    /// The server is a Cluster of one node, and so refuses a command over two slots.
    Slots,
}

use Restriction::{Lacks, NotInScripts, Omits, Says, ScriptsNeedKey, Slots};

const NO_REPLICATION_ID: Restriction = Omits("master_replid");
const STANDALONE: [Restriction; 2] = [Says("redis_mode", "standalone"), Omits("server_mode")];

/// A kind of server: some restrictions, and a name for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Imitation {
    name: &'static str,
    restrictions: &'static [Restriction],
}

macro_rules! imitations {
    ($($(#[$doc:meta])* $constant:ident $name:literal: $($restriction:expr),*;)+) => {
        impl Imitation {
            $($(#[$doc])* pub const $constant: Self = Self { name: $name, restrictions: &[$($restriction),*] };)+

            /// Every one of them.
            pub const ALL: &[Self] = &[$(Self::$constant),+];
        }
    };
}

imitations! {
    /// Redis as it is.
    STOCK "stock": ;
    /// Only its `run_id` shows a restart, as on Azure Cache for Redis.
    NO_REPLICATION_ID "no-replication-id": NO_REPLICATION_ID;
    /// Its replication id is all zeros, as Garnet's.
    ZERO_REPLICATION_ID "zero-replication-id":
        Says("master_replid", "0000000000000000000000000000000000000000");
    /// Its replication id looks real, and never changes.
    CONSTANT_REPLICATION_ID "constant-replication-id":
        Says("master_replid", "8a1f0c6d2b7e4935a1f0c6d2b7e4935a1f0c6d2b");
    /// It says nothing of who or what it is, as Upstash may.
    NO_IDENTITY "no-identity": NO_REPLICATION_ID, Omits("run_id"), Omits("role");
    /// It gives no role.
    NO_ROLE "no-role": Omits("role");
    /// It takes writes as an `active-replica`, as `KeyDB`.
    ACTIVE_REPLICA "active-replica": Says("role", "active-replica");
    /// It has shards behind one address.
    SHARDS "shards": Slots, STANDALONE[0], STANDALONE[1];
    /// Scripts cannot run `INFO`.
    NO_INFO_IN_SCRIPTS "no-info-in-scripts": NotInScripts("INFO");
    /// Scripts cannot run `TIME`.
    NO_TIME_IN_SCRIPTS "no-time-in-scripts": NotInScripts("TIME");
    /// A Cluster of one shard that lacks `ASKING`, and wants a key in each script.
    NO_ASKING "no-asking": Slots, Lacks("ASKING"), ScriptsNeedKey;
    /// All that the serverless cache of AWS is known or suspected to refuse.
    SERVERLESS "serverless": Slots, Lacks("ASKING"), ScriptsNeedKey, NotInScripts("TIME"),
        NotInScripts("INFO"), Lacks("CLIENT");
    /// Redis Cloud, Redis Enterprise and Azure Managed Redis.
    REDIS_CLOUD "redis-cloud": Slots, STANDALONE[0], STANDALONE[1], NO_REPLICATION_ID,
        NotInScripts("INFO"), Lacks("ASKING");
    /// A server that cannot carry the cache: its scripts cannot publish.
    NO_PUBLISH_IN_SCRIPTS "no-publish-in-scripts": NotInScripts("PUBLISH");
}

impl Imitation {
    /// What `scripts/chaos` calls it.
    #[must_use]
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether the real server behind it is a Cluster node.
    #[must_use]
    pub fn has_slots(self) -> bool {
        self.restrictions.contains(&Slots)
    }

    /// Whether nothing in `INFO` shows a restart.
    #[must_use]
    pub fn lacks_identity(self) -> bool {
        self.restrictions.contains(&Omits("run_id"))
    }

    /// Starts the real server that a proxy needs behind it.
    #[must_use]
    pub fn server(self) -> Server {
        if !self.has_slots() {
            return Server::start();
        }
        let server = Server::with_config("cluster-enabled yes");
        let slots = (0..16384).map(|slot: u16| slot.to_string());
        let words = ["CLUSTER", "ADDSLOTS"].map(String::from).into_iter();
        server.run(&words.chain(slots).collect::<Vec<_>>());
        server.wait_until_serving();
        server
    }

    /// The URL of the proxy at `port`.
    #[must_use]
    pub fn url(self, port: u16) -> String {
        let is_cluster = self.has_slots() && !self.restrictions.contains(&STANDALONE[0]);
        let scheme = if is_cluster { "redis-cluster" } else { "redis" };
        format!("{scheme}://127.0.0.1:{port}")
    }

    /// A store that reaches the server only through that proxy.
    pub fn store(self, port: u16) -> RedisStoreBuilder {
        RedisStore::builder(self.url(port)).map_address(move |_, _| ("127.0.0.1".into(), port))
    }

    /// What the server is sent in the place of `command`.
    pub(super) fn command(self, command: Frame) -> Bytes {
        let mut words = command.words.clone();
        let is_eval = command.starts_with("EVAL");
        let is_keyless = (is_eval || command.starts_with("EVALSHA")) && words[2] == "0";
        for restriction in self.restrictions {
            match restriction {
                Lacks(name) if command.starts_with(name) => {
                    return Frame::encode(&["LACKING".into()]);
                }
                ScriptsNeedKey if is_keyless => {
                    let refusal = "return redis.error_reply('ERR a script needs a key')";
                    return Frame::encode(&["EVAL", refusal, "0"].map(Into::into));
                }
                _ => {}
            }
        }
        let is_load = command.starts_with("SCRIPT") && words[1].eq_ignore_ascii_case(b"LOAD");
        if self.restrictions.is_empty() || !(is_eval || is_load) {
            return command.bytes;
        }
        let source = &mut words[1 + usize::from(is_load)];
        *source = [self.script_prefix().as_bytes(), source].concat().into();
        Frame::encode(&words)
    }

    /// What the client is sent in the place of `reply`.
    pub(super) fn reply(self, reply: Frame) -> Bytes {
        let is_info = |text: &&Bytes| reply.bytes[0] == b'$' && text.starts_with(b"# ");
        let Some(info) = reply.words.first().filter(is_info) else {
            return reply.bytes;
        };
        let info = String::from_utf8_lossy(info);
        let lines = info.split_inclusive('\n').map(|line| self.info_line(line));
        let info: String = lines.collect();
        format!("${}\r\n{info}\r\n", info.len()).into()
    }

    fn info_line(self, line: &str) -> Cow<'_, str> {
        let field = line.split(':').next().unwrap_or_default();
        let changed = self.restrictions.iter().find_map(|it| match *it {
            Omits(name) if name == field => Some(String::new()),
            Says(name, value) if name == field => Some(format!("{name}:{value}\r\n")),
            _ => None,
        });
        changed.map_or(line.into(), Cow::Owned)
    }

    /// Lua that puts the same restrictions on a script's commands.
    fn script_prefix(self) -> String {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let replace = |name, with| format!("reply = string.gsub(reply, '{name}:%w+', '{with}')");
        for restriction in self.restrictions {
            match *restriction {
                NotInScripts(name) => before.push(format!(
                    "if name == '{name}' then return run('NOT-IN-SCRIPTS') end"
                )),
                Omits(name) => after.push(replace(name, String::new())),
                Says(name, value) => after.push(replace(name, format!("{name}:{value}"))),
                _ => {}
            }
        }
        let (before, after) = (before.join(" "), after.join(" "));
        format!(
            "local function restricted(run) return function(name, ...) {before} \
               local reply = run(name, ...) if name == 'INFO' then {after} end return reply \
             end end \
             local redis = {{ call = restricted(redis.call), pcall = restricted(redis.pcall), \
               error_reply = redis.error_reply }}\n"
        )
    }
}

impl FromStr for Imitation {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        let names = || {
            Self::ALL
                .iter()
                .map(|it| it.name)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let found = Self::ALL.iter().find(|it| it.name == name).copied();
        found.ok_or_else(|| anyhow::anyhow!("no imitation is called {name}; there are {}", names()))
    }
}
