//! The Lua scripts. Each is a file, after the files that it builds on.
//!
//! None has a shebang, because Redis then lets a script grow memory past `maxmemory` once it has
//! made a write that cannot, such as PEXPIRE. That is how invalidations work on a full server.

use bytes::Bytes;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Script {
    Claim,
    Renew,
    Touch,
    Settle,
    Stamps,
    Heartbeat,
    Write,
}

macro_rules! files {
    ($($name:literal),+) => {
        concat!(include_str!("clock.lua"), $(include_str!($name)),+)
    };
}

impl Script {
    /// In the order of their discriminants.
    pub(crate) const ALL: [Self; 7] = [
        Self::Claim,
        Self::Renew,
        Self::Touch,
        Self::Settle,
        Self::Stamps,
        Self::Heartbeat,
        Self::Write,
    ];

    pub(crate) fn source(self) -> Bytes {
        Bytes::from(match self {
            Self::Claim => files!("slot.lua", "claim.lua"),
            Self::Renew => files!("slot.lua", "renew.lua"),
            Self::Touch => files!("slot.lua", "touch.lua"),
            Self::Settle => files!("slot.lua", "settle.lua"),
            Self::Stamps => files!("control.lua", "stamps.lua"),
            Self::Heartbeat => files!("control.lua", "primaries.lua", "heartbeat.lua"),
            Self::Write => files!("slot.lua", "control.lua", "write.lua"),
        })
    }
}
