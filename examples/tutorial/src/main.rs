//! A price service whose instances share a cache.

mod prices;

use anyhow::Context;
use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use cache_core::{CacheManager, Config};
use cache_redis::RedisStore;
use sqlx::SqlitePool;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init(); // shows the cache's warnings
    let redis_url = std::env::var("REDIS_URL").context("set REDIS_URL")?;
    let caches = CacheManager::builder()
        .config(Config::from_file("cache.toml")?)
        .store(RedisStore::new(redis_url)?)
        .build()
        .await?;
    caches.install()?;

    let app = Router::new()
        .route("/prices/{id}", get(show))
        .route("/prices/{id}/{cents}", put(update))
        .with_state(prices::open().await?);

    let internal = listen("INTERNAL_PORT").await?;
    tokio::spawn(axum::serve(internal, cache_web::axum::routes(&caches)).into_future());
    axum::serve(listen("PORT").await?, app)
        .with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await })
        .await?;
    caches.shutdown().await; // delivers any queued evictions
    Ok(())
}

async fn show(State(db): State<SqlitePool>, Path(id): Path<u32>) -> Result<String, StatusCode> {
    let cents = prices::price(&db, id).await.map_err(failed)?;
    Ok(format!("{}\n", cents.ok_or(StatusCode::NOT_FOUND)?))
}

async fn update(
    State(db): State<SqlitePool>,
    Path((id, cents)): Path<(u32, u32)>,
) -> Result<(), StatusCode> {
    prices::set_price(&db, id, cents).await.map_err(failed)
}

fn failed(error: impl std::error::Error) -> StatusCode {
    eprintln!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR
}

async fn listen(variable: &str) -> anyhow::Result<TcpListener> {
    let port = std::env::var(variable).with_context(|| format!("set {variable}"))?;
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    println!("listening on {port}");
    Ok(listener)
}
