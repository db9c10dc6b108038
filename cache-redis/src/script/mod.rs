//! The Lua scripts. Each is its own file, appended to the files whose functions it calls.
//!
//! None has a shebang. Without one, Redis checks `maxmemory` only until the first write of a
//! script. So a script that starts with a write that needs no memory, such as PEXPIRE, may then
//! store more. That is how invalidations work on a full server.

use bytes::Bytes;

/// A part of a script: a file, or text in braces.
macro_rules! part {
    ({ $text:literal }) => {
        $text
    };
    ($file:literal) => {
        include_str!($file)
    };
}

/// Declares [`Script`] from a table of each script's parts.
macro_rules! scripts {
    ($($(#[$cfg:meta])* $name:ident: $($part:tt),+;)+) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Script {
            $($(#[$cfg])* $name,)+
        }

        impl Script {
            /// In the order of their discriminants, so `script as usize` is an index into it.
            pub(crate) const ALL: &[Self] = &[$($(#[$cfg])* Self::$name,)+];

            fn text(self) -> &'static str {
                match self {
                    $($(#[$cfg])* Self::$name => {
                        concat!($(part!($part)),+)
                    })+
                }
            }
        }
    };
}

scripts! {
    // Defining the general steps takes longer than most runs do, so a run does it only if it needs one.
    Steps: "calls.lua", "control.lua",
        { "local function define_general_steps(announce)\n" },
        "clock.lua", "epoch.lua", "steps/constants.lua", "steps/slot.lua", "steps/claim.lua", "steps/settle.lua",
        "steps/maintain.lua", "steps/stamps.lua", "steps/write.lua", "steps/general.lua",
        { "end\n" },
        "steps/constants.lua", "steps/start.lua", "steps/run.lua", "steps/broadcast.lua";
    Heartbeat: "calls.lua", "clock.lua", "control.lua", "epoch.lua", "heartbeat.lua";
    #[cfg(feature = "write-behind")]
    Append: "calls.lua", "clock.lua", "behind/rows.lua", "behind/replicas.lua", "behind/append.lua";
    #[cfg(feature = "write-behind")]
    Pending: "calls.lua", "clock.lua", "behind/rows.lua", "behind/pending.lua";
    #[cfg(feature = "write-behind")]
    Take: "calls.lua", "clock.lua", "behind/rows.lua", "behind/replicas.lua", "behind/take.lua";
    #[cfg(feature = "write-behind")]
    SettleBatch: "calls.lua", "clock.lua", "behind/rows.lua", "behind/settle.lua";
    #[cfg(feature = "write-behind")]
    Measure: "calls.lua", "clock.lua", "behind/rows.lua", "behind/measure.lua";
    #[cfg(feature = "write-behind")]
    Dead: "calls.lua", "clock.lua", "behind/rows.lua", "behind/dead.lua";
}

/// Comes before a `WAIT`. It needs no clock, so it is sent as it is.
#[cfg(feature = "write-behind")]
pub(crate) const MARK: &str = include_str!("behind/mark.lua");

impl Script {
    /// With `is_given_time`, it takes the time from its last argument, in microseconds. That is for
    /// a server that does not serve TIME to scripts.
    pub(crate) fn source(self, is_given_time: bool) -> Bytes {
        if is_given_time {
            let text = self.text().replace("redis.call('TIME')", "GIVEN_TIME");
            format!("local GIVEN_TIME = {{ 0, table.remove(ARGV) }}\n{text}").into()
        } else {
            self.text().into()
        }
    }
}
