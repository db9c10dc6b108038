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
    Trim,
    Settle,
    Stamps,
    Heartbeat,
    Write,
    #[cfg(feature = "write-behind")]
    Append,
    #[cfg(feature = "write-behind")]
    Pending,
    #[cfg(feature = "write-behind")]
    Take,
    #[cfg(feature = "write-behind")]
    SettleBatch,
    #[cfg(feature = "write-behind")]
    Measure,
    #[cfg(feature = "write-behind")]
    Dead,
}

macro_rules! files {
    ($($name:literal),+) => {
        concat!(include_str!("clock.lua"), $(include_str!($name)),+)
    };
}

impl Script {
    /// In the order of their discriminants.
    pub(crate) const ALL: &[Self] = &[
        Self::Claim,
        Self::Renew,
        Self::Touch,
        Self::Trim,
        Self::Settle,
        Self::Stamps,
        Self::Heartbeat,
        Self::Write,
        #[cfg(feature = "write-behind")]
        Self::Append,
        #[cfg(feature = "write-behind")]
        Self::Pending,
        #[cfg(feature = "write-behind")]
        Self::Take,
        #[cfg(feature = "write-behind")]
        Self::SettleBatch,
        #[cfg(feature = "write-behind")]
        Self::Measure,
        #[cfg(feature = "write-behind")]
        Self::Dead,
    ];

    pub(crate) fn source(self) -> Bytes {
        Bytes::from(match self {
            Self::Claim => files!("slot.lua", "claim.lua"),
            Self::Renew => files!("slot.lua", "renew.lua"),
            Self::Touch => files!("slot.lua", "touch.lua"),
            Self::Trim => files!("slot.lua", "trim.lua"),
            Self::Settle => files!("slot.lua", "settle.lua"),
            Self::Stamps => files!("control.lua", "stamps.lua"),
            Self::Heartbeat => files!("control.lua", "primaries.lua", "heartbeat.lua"),
            Self::Write => files!("slot.lua", "control.lua", "write.lua"),
            #[cfg(feature = "write-behind")]
            Self::Append => files!("behind/rows.lua", "behind/append.lua"),
            #[cfg(feature = "write-behind")]
            Self::Pending => files!("behind/rows.lua", "behind/pending.lua"),
            #[cfg(feature = "write-behind")]
            Self::Take => files!("behind/rows.lua", "behind/take.lua"),
            #[cfg(feature = "write-behind")]
            Self::SettleBatch => files!("behind/rows.lua", "behind/settle.lua"),
            #[cfg(feature = "write-behind")]
            Self::Measure => files!("behind/rows.lua", "behind/measure.lua"),
            #[cfg(feature = "write-behind")]
            Self::Dead => files!("behind/rows.lua", "behind/dead.lua"),
        })
    }
}
