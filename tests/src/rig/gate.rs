//! Holds a call at a chosen point.

use tokio::sync::watch;
use tokio::task::JoinHandle;

/// A point that nobody passes until the test opens it. Clones share one gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<State>);

#[derive(Debug, Default)]
struct State {
    reached: bool,
    open: bool,
}

impl Gate {
    /// Waits at the gate until it is open.
    pub async fn pass(&self) {
        self.0.send_modify(|state| state.reached = true);
        _ = self.0.subscribe().wait_for(|state| state.open).await;
    }

    /// Returns once someone has come to the gate.
    pub async fn reached(&self) {
        _ = self.0.subscribe().wait_for(|state| state.reached).await;
    }

    /// Lets everyone through, for good.
    pub fn open(&self) {
        self.0.send_modify(|state| state.open = true);
    }

    /// Spawns `call`, and returns when it has come to this gate.
    ///
    /// # Panics
    ///
    /// If it ends without coming here.
    pub async fn stop<T: Send + 'static>(
        self,
        call: impl Future<Output = T> + Send + 'static,
    ) -> Held<T> {
        let mut task = tokio::spawn(call);
        tokio::select! {
            biased;
            () = self.reached() => Held { gate: self, task },
            _ = &mut task => panic!("the call ended before it came to the gate"),
        }
    }
}

/// A call that stands at a gate.
#[derive(Debug)]
pub struct Held<T> {
    gate: Gate,
    task: JoinHandle<T>,
}

impl<T> Held<T> {
    /// Lets the call go on, and gives its result.
    ///
    /// # Panics
    ///
    /// If the call does.
    pub async fn finish(self) -> T {
        self.gate.open();
        self.task.await.expect("the call ends")
    }

    /// Lets the call go on, and says whether it panicked.
    pub async fn panics(self) -> bool {
        self.gate.open();
        self.task.await.is_err_and(|error| error.is_panic())
    }

    /// Drops the call where it stands.
    pub async fn cancel(self) {
        self.task.abort();
        _ = self.task.await;
    }
}
