//! A blog with cached joins and no invalidation code. `examples/sql-blog/run` starts it on a scratch
//! PostgreSQL.

use anyhow::Context;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use cache_core::{CacheManager, cacheable};
use cache_sqlx::Db;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgRow;
use sqlx::{Connection, FromRow, PgConnection, Row};
use tokio::net::TcpListener;

#[derive(Clone, Serialize, Deserialize)]
struct Article {
    title: String,
    author: String,
    likes: i64,
    liked: bool,
}

#[derive(Deserialize)]
struct Viewer {
    viewer: Option<i64>,
}

#[cacheable(cache = "articles", key = (id, viewer))]
async fn article(db: &Db, id: i64, viewer: Option<i64>) -> sqlx::Result<Option<Article>> {
    println!("loading article {id}");
    let sql = "SELECT a.title, u.name,
                 (SELECT count(*) FROM likes WHERE article = a.id),
                 EXISTS (SELECT FROM likes WHERE article = a.id AND fan = $2)
               FROM articles a JOIN users u ON u.id = a.author WHERE a.id = $1";
    sqlx::query_as(sql)
        .bind(id)
        .bind(viewer)
        .fetch_optional(db)
        .await
}

#[cacheable(cache = "newest", key = viewer)]
async fn newest(db: &Db, viewer: Option<i64>) -> sqlx::Result<Vec<Article>> {
    println!("loading the newest articles");
    let sql = "SELECT a.title, u.name,
                 (SELECT count(*) FROM likes WHERE article = a.id),
                 EXISTS (SELECT FROM likes WHERE article = a.id AND fan = $1)
               FROM articles a JOIN users u ON u.id = a.author ORDER BY a.id DESC LIMIT 20";
    sqlx::query_as(sql).bind(viewer).fetch_all(db).await
}

async fn like(State(db): State<Db>, Path((id, fan)): Path<(i64, i64)>) -> Result<(), StatusCode> {
    let insert = sqlx::query("INSERT INTO likes VALUES ($1, $2) ON CONFLICT DO NOTHING");
    insert
        .bind(id)
        .bind(fan)
        .execute(&db)
        .await
        .map(drop)
        .map_err(status)
}

async fn show(
    State(db): State<Db>,
    Path(id): Path<i64>,
    Query(Viewer { viewer }): Query<Viewer>,
) -> Result<Json<Article>, StatusCode> {
    let found = article(&db, id, viewer).await.map_err(status)?;
    found.map(Json).ok_or(StatusCode::NOT_FOUND)
}

async fn list(
    State(db): State<Db>,
    Query(Viewer { viewer }): Query<Viewer>,
) -> Result<Json<Vec<Article>>, StatusCode> {
    newest(&db, viewer).await.map(Json).map_err(status)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url =
        std::env::var("DATABASE_URL").context("set DATABASE_URL, or use examples/sql-blog/run")?;
    let mut connection = PgConnection::connect(&url).await?;
    sqlx::raw_sql(include_str!("schema.sql"))
        .execute(&mut connection)
        .await?;
    connection.close().await?;

    let caches = CacheManager::builder().build().await?;
    let db = Db::connect(&url, &caches).await?;
    caches.install()?;

    let app = Router::new()
        .route("/articles", get(list))
        .route("/articles/{id}", get(show))
        .route("/articles/{id}/likes/{fan}", put(like))
        // It shows the service's SQL, so in production serve it on an internal listener.
        .route(
            "/statements",
            get(async |State(db): State<Db>| Json(db.statements())),
        )
        .with_state(db);
    let port = std::env::var("PORT").map_or(Ok(3000), |it| it.parse())?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}; set PORT"))?;
    let base = format!("http://{}", listener.local_addr()?);
    println!("Listening on {base}");
    println!("Try these, and see which reads load:");
    println!("  curl '{base}/articles?viewer=2' {base}/articles/1 {base}/articles/2");
    println!("  curl -X PUT {base}/articles/1/likes/2");
    println!("  psql \"$DATABASE_URL\" -c \"UPDATE users SET name = 'Anna' WHERE id = 1\"");
    println!("  curl {base}/statements");
    Ok(axum::serve(listener, app).await?)
}

fn status(error: sqlx::Error) -> StatusCode {
    match error.into_database_error() {
        Some(it) if it.is_foreign_key_violation() => StatusCode::NOT_FOUND,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl FromRow<'_, PgRow> for Article {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            title: row.try_get(0)?,
            author: row.try_get(1)?,
            likes: row.try_get(2)?,
            liked: row.try_get(3)?,
        })
    }
}
