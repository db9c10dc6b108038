//! Runs a future to its end on the caller's thread.
//!
//! tokio's `block_on` would panic in async code, and so would a body that has a `block_on` of its
//! own, as synchronous database clients do.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::{Condvar, Mutex};
use tokio::task::unconstrained;

use super::caller::Caller;

/// What a plain function has in the place of `.await`.
#[inline(never)] // A hit returns before it, and is faster in a small function.
pub fn wait<F: Future>(future: F) -> F::Output {
    let _entered = Caller::of_plain_function().enter();
    run(future)
}

/// Blocks even in async code, so `future` must need nothing of the caller's runtime.
pub(crate) fn wait_anywhere<F: Future>(future: F) -> F::Output {
    run(unconstrained(future))
}

fn run<F: Future>(future: F) -> F::Output {
    let (mut future, (signal, waker)) = (pin!(future), Signal::new());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => signal.wait(),
        }
    }
}

/// Unlike `thread::park`, it takes no wake-up that was meant for other code on the thread.
#[derive(Default)]
struct Signal {
    is_woken: Mutex<bool>,
    woken: Condvar,
}

impl Signal {
    fn new() -> (Arc<Self>, Waker) {
        let signal = Arc::<Self>::default();
        (Arc::clone(&signal), signal.into())
    }

    fn wait(&self) {
        let mut is_woken = self.is_woken.lock();
        self.woken.wait_while(&mut is_woken, |it| !*it);
        *is_woken = false;
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.is_woken.lock() = true;
        self.woken.notify_one();
    }
}
