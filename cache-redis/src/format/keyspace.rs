//! The names of a namespace's keys and channels.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use cache_core::store::{Group, InstanceId, Key};

use super::number::hex;

/// Every name starts with the namespace and a colon, so that one ACL pattern covers them all.
pub(crate) struct Keyspace {
    namespace: Arc<str>,
    /// The prefix of the control hash and the stamps. Its braces put them all in one hash slot. No
    /// [`Key`] has braces, so no entry can collide with them.
    control_prefix: String,
    /// The prefix of the channels. It includes the database number, since all databases share
    /// channels.
    channel_prefix: String,
}

impl Keyspace {
    pub(crate) fn new(namespace: Arc<str>, database: u8) -> Self {
        Self {
            control_prefix: format!("{namespace}:{{{namespace}}}:"),
            channel_prefix: format!("{namespace}:{database}:"),
            namespace,
        }
    }

    /// The ACL pattern for keys and for channels.
    pub(crate) fn pattern(&self) -> String {
        format!("{}:*", self.namespace)
    }

    pub(crate) fn slot(&self, key: &Key) -> Bytes {
        self.slot_parts(key).concat().into()
    }

    /// As [`Self::slot`] gives it.
    pub(crate) fn write_slot(&self, out: &mut BytesMut, key: &Key) {
        for part in self.slot_parts(key) {
            out.extend_from_slice(part.as_bytes());
        }
    }

    fn slot_parts<'a>(&'a self, key: &'a Key) -> [&'a str; 3] {
        [&self.namespace, ":", key.as_str()]
    }

    pub(crate) fn control(&self) -> Bytes {
        [&self.control_prefix, "control"].concat().into()
    }

    pub(crate) fn stamp(&self, group: &Group) -> Bytes {
        let (kind, name) = match group {
            Group::Cache(name) => ("cache:", name),
            Group::Tag(name) => ("tag:", name),
        };
        [&self.control_prefix, kind, name].concat().into()
    }

    /// The keys of `script/behind/rows.lua`, in one hash slot for each cache. The `1` in `behind1`
    /// is the layout's version: a new layout gets new keys, so that no build misreads one that it
    /// does not know.
    #[cfg(feature = "write-behind")]
    pub(crate) fn pending_writes(&self, cache: &str) -> Vec<Bytes> {
        let namespace = &self.namespace;
        let name = |part| format!("{namespace}:{{{namespace}:{cache}}}:behind1:{part}").into();
        ["rows", "fresh", "retries", "backlog", "dead", "meta"]
            .map(name)
            .into()
    }

    /// A key in the same hash slot, for `mark.lua`.
    #[cfg(feature = "write-behind")]
    pub(crate) fn unused_beside_pending_writes(&self, cache: &str) -> Bytes {
        let namespace = &self.namespace;
        format!("{namespace}:{{{namespace}:{cache}}}:mark").into()
    }

    /// One of the keys that can say how far a Cluster node has come. Each is in another hash slot.
    pub(crate) fn progress(&self, number: u32) -> Bytes {
        format!("{}:{{{number}}}:progress", self.namespace).into()
    }

    pub(crate) fn fleet_channel(&self) -> String {
        [&self.channel_prefix, "fleet"].concat()
    }

    pub(crate) fn instance_channel(&self, instance: InstanceId) -> String {
        [self.channel_prefix.as_str(), &hex(instance.0)].concat()
    }

    /// The name of an unused key and an unused channel, on which to test permissions.
    pub(crate) fn probe(&self) -> String {
        format!("{}:probe", self.namespace)
    }
}
