//! Listens to what a fleet broadcasts.

use std::fmt;

use cache_core::store::Event;

use super::inspector::Inspector;
use crate::connection::{Connection, Messages};
use crate::error::Result;
use crate::format::message;

/// A subscription to the fleet's channel. It does not reconnect.
pub struct Broadcasts {
    connection: Connection,
    messages: Messages,
}

impl Inspector {
    /// Subscribes. Every later write is heard.
    ///
    /// # Errors
    ///
    /// If Redis fails or refuses.
    pub async fn broadcasts(&self) -> Result<Broadcasts> {
        let (connection, messages) = self.router.subscribe().await?;
        Ok(Broadcasts {
            connection,
            messages,
        })
    }
}

impl Broadcasts {
    /// The next message. One that is lost or unreadable is an [`Event::HeartbeatNeeded`]. It is safe to cancel.
    ///
    /// # Errors
    ///
    /// If the connection is lost.
    pub async fn receive(&mut self) -> Result<Event> {
        tokio::select! {
            biased;
            bytes = self.messages.next() => {
                Ok(bytes.and_then(|it| message::parse(&it)).unwrap_or(Event::HeartbeatNeeded))
            }
            () = self.connection.closed() => Err(self.connection.lost_error()),
        }
    }

    /// Whether its server is still the one that publishes the writes, as far as `inspector` knows.
    #[must_use]
    pub fn is_on_primary(&self, inspector: &Inspector) -> bool {
        let primary = inspector.router.control_connection();
        primary.is_ok_and(|it| it.address() == self.connection.address())
    }
}

impl fmt::Debug for Broadcasts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broadcasts").finish_non_exhaustive()
    }
}
