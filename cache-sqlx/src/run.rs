//! Runs one statement of a `Db`: records what it reads, or waits for the feed after what it writes.

use std::sync::Arc;

use cache_core::__sql::{Bodies, DeferredTags};
use futures_util::stream::{BoxStream, StreamExt};
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgQueryResult, PgRow};
use sqlx::{Either, Executor, PgConnection, Postgres};

use crate::analysis::{Analysis, Followed, Refusal};
use crate::schema::Schema;
use crate::shared::Shared;
use crate::statement::{Effect, Query, Text};
use crate::write::{wait_for_feed, was_rolled_back};

pub(crate) type Steps<'a> = BoxStream<'a, sqlx::Result<Either<PgQueryResult, PgRow>>>;

pub(crate) fn run(shared: Arc<Shared>, query: sqlx::Result<Query>) -> Steps<'static> {
    Box::pin(async_stream::try_stream! {
        let (query, bodies) = (query?, Bodies::current());
        let sql = query.sql.clone();
        let refuse = |refusal: &Refusal| bodies.iter().for_each(|it| keep_private(it, sql.as_str(), refusal));
        // A body may turn an error into a value, which no change to a row would outdate.
        let note_failure = |_: &sqlx::Error| refuse(&Refusal::Failed);

        let mut connection = shared.pool.acquire().await.inspect_err(note_failure)?;
        let (effect, followed) = follow(&shared, &mut connection, &query, bodies.as_ref()).await;
        let key_query = followed.inspect_err(refuse).ok().flatten();
        if effect == Effect::None {
            let mut reading = Reading { parts: Some((connection, key_query)), has_answered: false };
            if let Some((connection, _)) = &mut reading.parts {
                let mut steps = connection.fetch_many(query);
                while let Some(step) = steps.next().await {
                    let step = step.inspect_err(note_failure)?;
                    reading.has_answered = true;
                    yield step;
                    reading.has_answered = false;
                }
                reading.has_answered = true;
            }
        } else {
            // The caller may stop at the first row, so none is given before the wait.
            let steps: Vec<_> = connection.fetch_many(query).collect().await;
            // A script or a procedure can commit before it fails.
            let is_atomic = Text(sql.as_str()).effect() != Some(Effect::Migration);
            if !matches!(steps.last(), Some(Err(error)) if is_atomic && was_rolled_back(error)) {
                wait_for_feed(&shared, connection, effect).await;
            }
            for step in steps {
                yield step?;
            }
        }
    })
}

/// A key query that is to run after its statement, so that the caller need not wait for it.
struct DeferredKeyQuery {
    followed: Arc<Followed>,
    query: Query,
    tags: DeferredTags,
}

/// The connection of a query. Once the caller has read all the rows that it wants, a deferred key query
/// gets that connection, whose session it must check.
struct Reading {
    parts: Option<(PoolConnection<Postgres>, Option<DeferredKeyQuery>)>,
    /// If not, the statement has failed or the caller has given up waiting, and nothing will be stored.
    has_answered: bool,
}

impl Drop for Reading {
    fn drop(&mut self) {
        let Some((mut connection, Some(deferred))) =
            self.parts.take().filter(|_| self.has_answered)
        else {
            return;
        };
        let DeferredKeyQuery {
            followed,
            query,
            tags,
        } = deferred;
        tags.spawn(|bodies| async move {
            if let Err(refusal) = followed.record(&mut connection, &query, &bodies).await {
                keep_private(&bodies, query.sql.as_str(), &refusal);
            }
        });
    }
}

/// Says what `query` may do. It makes `bodies` depend on what that reads, or gives the key query that will.
async fn follow(
    shared: &Arc<Shared>,
    connection: &mut PgConnection,
    query: &Query,
    bodies: Option<&Bodies>,
) -> (Effect, Result<Option<DeferredKeyQuery>, Refusal>) {
    if let Some(effect) = Text(query.sql.as_str()).effect() {
        return (effect, Err(Refusal::NotAQuery));
    }
    let Some(schema) = schema(shared, bodies).await else {
        return (Effect::Write, Err(Refusal::Failed));
    };
    let signature = query.signature();
    let cell = schema.analyses.get_with_by_ref(&signature, Arc::default);
    let known = (&schema.tables, &shared.session);
    let analysis =
        cell.get_or_try_init(|| Box::pin(Analysis::new(connection, (query, &signature), known)));
    let analysis = match analysis.await {
        Ok(analysis) => analysis,
        Err(refusal) => return (Effect::Write, Err(refusal)),
    };
    let followed = match (bodies, &analysis.outcome) {
        (None, _) => Ok(None),
        (Some(bodies), _) if !bodies.belong_to(&shared.caches) => Err(Refusal::OtherManager),
        (Some(_), Err(refusal)) => Err(refusal.clone()),
        (Some(bodies), Ok(followed)) => {
            let recorded = match bodies.defer(&shared.caches) {
                Some(tags) => Ok(Some(DeferredKeyQuery {
                    followed: Arc::clone(followed),
                    query: query.with_sql(query.sql.clone(), true),
                    tags,
                })),
                None => followed
                    .record(connection, query, bodies)
                    .await
                    .map(|()| None),
            };
            bodies.depend_on(&[shared.tag.clone(), schema.tag.clone()]);
            recorded
        }
    };
    (analysis.effect, followed)
}

/// A statement outside any cached function may be a write, so it waits no longer than one.
async fn schema(shared: &Arc<Shared>, bodies: Option<&Bodies>) -> Option<Arc<Schema>> {
    if let Some(schema) = shared.schemas.valid() {
        return Some(schema);
    }
    let own = Arc::clone(shared);
    let read = tokio::spawn(async move { own.schemas.current(&own.feed).await });
    match bodies {
        Some(_) => read.await.ok()?,
        None => tokio::time::timeout(shared.max_write_wait, read)
            .await
            .ok()?
            .ok()?,
    }
}

pub(crate) fn keep_private(bodies: &Bodies, sql: &str, refusal: &Refusal) {
    let text: String = Text(sql).redacted().chars().take(200).collect();
    bodies.keep_private(&format!("it was made from the statement `{text}`, and {refusal}").into());
}

/// Runs `steps` to their end, where a deferred constraint can still fail, and gives the first row.
pub(crate) async fn first_row(mut steps: Steps<'_>) -> sqlx::Result<Option<PgRow>> {
    let mut first = None;
    while let Some(step) = steps.next().await {
        first = first.or(step?.right());
    }
    Ok(first)
}
