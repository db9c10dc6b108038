//! Read-your-writes: a write returns once its invalidations have reached this instance.
//!
//! After the commit, the writer puts a request in the log. The feed's leader reads that behind the
//! commit, and answers it through the store behind the commit's invalidations.

use std::convert::Infallible;
use std::ops::DerefMut;
use std::time::Duration;

use cache_core::__sql::TagWaiter;
use cache_core::State;
use cache_core::store::{Invalidation, Target};
use cache_postgres::__sql::DatabaseFeed;
use sqlx::PgConnection;
use sqlx::error::DatabaseError;
use tokio::time::{sleep, timeout};

use crate::shared::Shared;
use crate::statement::Effect;

/// A request is lost if the feed takes a new slot, so it is repeated at pauses between these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// Its commit flushes the log, also behind a writer with `synchronous_commit = off`, and waits for no standby.
const REQUEST: &str = "SELECT pg_logical_emit_message(true, $1, $2) IS NULL, set_config('synchronous_commit', 'local', true)";

/// Comes after a commit on `connection`. It cannot fail: if the feed does not answer in time, it evicts
/// all that was made from the database.
pub(crate) async fn wait_for_feed(
    shared: &Shared,
    connection: impl DerefMut<Target = PgConnection>,
    effect: Effect,
) {
    let fingerprint = match effect {
        Effect::None => return,
        Effect::Write => shared.schemas.fingerprint(),
        Effect::Migration => String::new(),
    };
    let (message, answer) = DatabaseFeed::request(&fingerprint);
    let waiter = TagWaiter::begin(&shared.caches, answer);
    let answered = async {
        tokio::select! {
            () = async { while !waiter.wait().await {} } => {}
            never = keep_asking(shared, Some(connection), &message) => match never {},
        }
    };
    // If it cannot answer, health and the log already say why.
    if can_answer(shared) {
        if timeout(shared.max_write_wait, answered).await.is_ok() {
            return;
        }
        tracing::warn!(
            feed = shared.feed.name(),
            "the feed has not passed a write within `max_write_wait`, so all cached queries are evicted"
        );
    }
    if effect == Effect::Migration {
        shared.schemas.forget();
    }
    let everything = Invalidation::Evict(Target::Group(shared.tag.clone()));
    shared.caches.apply_invalidations(vec![everything]).await;
}

fn can_answer(shared: &Shared) -> bool {
    let health = shared.caches.health();
    let mut feeds = health.feeds().iter();
    !matches!(health.state(), State::Down | State::Closed)
        && feeds.any(|it| it.name() == shared.feed.name() && !it.is_behind())
}

async fn keep_asking(
    shared: &Shared,
    mut connection: Option<impl DerefMut<Target = PgConnection>>,
    message: &str,
) -> Infallible {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let request = sqlx::query(REQUEST).bind(shared.feed.name()).bind(message);
        // The writer's own connection spares it a wait for the pool, and is then given back.
        _ = match connection.take() {
            Some(mut connection) => request.execute(&mut *connection).await,
            None => request.execute(&shared.pool).await,
        };
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

/// Whether a statement or a commit that gave `error` is known to have changed nothing.
pub(crate) fn was_rolled_back(error: &sqlx::Error) -> bool {
    // The other classes are those of a connection or a server that has gone.
    let code = error.as_database_error().and_then(DatabaseError::code);
    code.is_some_and(|code| {
        !["08", "57", "58", "XX"]
            .iter()
            .any(|it| code.starts_with(it))
    })
}
