//! Small fleets whose every step a test can hold, break and watch.

mod fleet;
mod gate;
mod instance;
mod logs;
mod origin;
mod tap;
mod wait;

pub use fleet::Fleet;
pub use gate::{Gate, Held};
pub use instance::Instance;
pub use logs::Logs;
pub use origin::{Answer, Failure, Origin};
pub use tap::{Fault, Hearing, Op, Tap};
pub use wait::{eventually, in_time, millis, seconds, start, timed};

/// Turns each `async fn(Fleet)` into one test per kind of [`Fleet`] in the brackets before it.
///
/// Time is paused, so durations are exact, except on `redis`.
#[macro_export]
macro_rules! run_on {
    ($([$($kind:ident),+] $case:ident),+ $(,)?) => {
        $(mod $case {
            $($crate::run_on!(@kind $kind $case);)+
        })+
    };
    (@kind redis $case:ident) => {
        $crate::run_on!(@test redis false $case);
    };
    (@kind $kind:ident $case:ident) => {
        $crate::run_on!(@test $kind true $case);
    };
    (@test $kind:ident $paused:tt $case:ident) => {
        #[tokio::test(start_paused = $paused)]
        async fn $kind() {
            $crate::rig::in_time(Box::pin(super::$case($crate::rig::Fleet::$kind()))).await;
        }
    };
}
