//! A second connection to a primary, so that small requests do not queue behind large values.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, Semaphore, oneshot};

use super::context::Context;
use super::identity::{Identity, info};
use crate::connection::{CommandError, Connection, Reply};
use crate::error::{closed, unavailable};
use crate::tasks::TaskGroup;

/// A request or a value of this many bytes is large.
pub(crate) const LARGE: usize = 2 << 20;

/// Further requests wait, and are never sent if their callers give up meanwhile.
const AT_ONCE: usize = 2;

/// It is opened when it is first needed, and ends with the first connection.
pub(super) struct LargeConnection {
    connection: Arc<Mutex<Option<Arc<Connection>>>>,
    permits: Arc<Semaphore>,
    context: Arc<Context>,
}

impl LargeConnection {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self {
            connection: Arc::default(),
            permits: Arc::new(Semaphore::new(AT_ONCE)),
            context: Arc::clone(context),
        }
    }

    /// Sends a command to the server of `first`, which has this `identity`.
    pub(super) async fn call(
        &self,
        (first, identity): (&Connection, Identity),
        name: &'static str,
        args: Vec<Bytes>,
    ) -> Result<Reply, CommandError> {
        let permit = Arc::clone(&self.permits).acquire_owned().await;
        let (slot, context) = (Arc::clone(&self.connection), Arc::clone(&self.context));
        let (address, tasks): (_, TaskGroup) = (first.address().clone(), first.tasks().clone());
        let (answer, answered) = oneshot::channel();
        // On a task, so that the permit is held until the reply has come.
        first.tasks().spawn(async move {
            let connect = async {
                let mut slot = slot.lock().await;
                if let Some(open) = slot.clone().filter(|it| !it.is_closed()) {
                    return Ok(open);
                }
                let connection = context.options.server_dialer.dial(&address, &tasks).await?;
                let info = info(&connection).await?;
                if Identity::of_primary(&info, &address, context.is_cluster())? != identity {
                    return Err(unavailable(format!("Redis at {address} has changed")));
                }
                Ok(Arc::clone(slot.insert(Arc::new(connection))))
            };
            let reply = match connect.await {
                Ok(_) if answer.is_closed() => return,
                Ok(connection) => connection.call(name, &args).await,
                Err(error) => Err(error.into()),
            };
            // The first connection is not to be closed for the loss of this one.
            _ = answer.send(reply.map_err(|error| match error {
                CommandError::Disconnected(error) => CommandError::Other(error),
                error => error,
            }));
            drop(permit);
        });
        answered.await.map_err(|_| closed())?
    }
}
