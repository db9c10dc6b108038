//! Tells async code from a thread that may block.
//!
//! tokio has no function for that: `Handle::try_current` succeeds in `spawn_blocking` too, and the
//! calls that know the difference panic. So this observes two things that differ. Tests pin both.

use std::cell::Cell;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Wake, Waker};

use tokio::runtime::Handle;
use tokio::task::{coop, yield_now};

/// Whether tokio is polling a future on this thread. That is false in `spawn_blocking` and `block_in_place`.
pub(super) fn is_in_async_code() -> bool {
    Handle::try_current().is_ok() && (is_on_scheduler() || has_coop_budget())
}

/// A scheduler puts off the wake-up after a yield. Anywhere else it comes at once.
fn is_on_scheduler() -> bool {
    thread_local! {
        static IS_WOKEN: Cell<bool> = const { Cell::new(false) };
    }

    struct NoteWake;

    impl Wake for NoteWake {
        fn wake(self: Arc<Self>) {
            IS_WOKEN.set(true);
        }
    }

    // A scheduler keeps the same waker only once, however many calls one poll makes.
    static WAKER: LazyLock<Waker> = LazyLock::new(|| Arc::new(NoteWake).into());

    IS_WOKEN.set(false);
    _ = pin!(yield_now()).poll(&mut Context::from_waker(&WAKER));
    !IS_WOKEN.get()
}

/// The future of `block_on` may be on no scheduler, as in `#[tokio::main]`. Unlike blocking code, it
/// has a budget of operations for each poll, which is a `u8` and so can be used up.
fn has_coop_budget() -> bool {
    let mut task = Context::from_waker(Waker::noop());
    // Dropping the first permit puts the whole budget back.
    let _first = coop::poll_proceed(&mut task);
    (0..u8::MAX).any(|_| {
        let permit = coop::poll_proceed(&mut task);
        permit.map(|it| it.made_progress()).is_pending()
    })
}
