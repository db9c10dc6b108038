//! The shop, served by axum.

use std::net::SocketAddr;

use anyhow::Context;
use axum::extract::{Path, Query, State};
use axum::http::header::{ACCEPT_LANGUAGE, AUTHORIZATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use cache_web::{Cached, Conditions, Reply, RunToEnd};
use shop::{Environment, Error, Language, Paging, Price, Receipt, Shop, Views};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let environment = Environment::read(3000, 4000)?;
    let shop = Shop::open(&environment).await?;
    let writes = RunToEnd::new();
    let app = Router::new()
        .route("/shops/{tenant}/products/{id}", get(product))
        .route("/shops/{tenant}/products/{id}/views", get(views).post(view))
        .route("/shops/{tenant}/shelves/{shelf}", get(listing))
        .route("/shops/{tenant}/prices", put(reprice))
        .layer(writes.clone())
        .with_state(shop.clone());

    let signal = shop::stop_requested()?;
    // `/metrics` and `/cache` ask for no credentials, so they get a listener that customers cannot reach.
    let internal = listen(environment.internal_address, "INTERNAL_PORT").await?;
    let public = listen(environment.address, "PORT").await?;
    shop::announce(public.local_addr()?, internal.local_addr()?);
    tokio::spawn(axum::serve(internal, cache_web::axum::routes(shop.monitor())).into_future());
    let served = axum::serve(public, app)
        .with_graceful_shutdown(async move {
            signal.await;
            writes.shutdown().await;
        })
        .await;
    shop.close().await;
    Ok(served?)
}

async fn listen(address: SocketAddr, variable: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen at {address}; set {variable}"))
}

async fn product(
    State(shop): State<Shop>,
    Path((tenant, id)): Path<(String, u32)>,
    headers: HeaderMap,
    conditions: Conditions,
) -> Result<Reply, Failure> {
    let visitor = shop.admit(&tenant, credentials(&headers)).await?;
    let product = Cached::try_read(shop.product(&tenant, id, language(&headers))).await?;
    let product = product.transpose().ok_or(Error::NoProduct(id))?;
    Ok(visitor.present(product).json(&conditions))
}

async fn listing(
    State(shop): State<Shop>,
    Path((tenant, shelf)): Path<(String, u32)>,
    Query(Paging { page }): Query<Paging>,
    headers: HeaderMap,
    conditions: Conditions,
) -> Result<Reply, Failure> {
    let visitor = shop.admit(&tenant, credentials(&headers)).await?;
    let listing = Cached::try_read(shop.listing(&tenant, shelf, language(&headers), page)).await?;
    Ok(visitor.present(listing).json(&conditions))
}

async fn reprice(
    State(shop): State<Shop>,
    Path(tenant): Path<String>,
    headers: HeaderMap,
    Json(prices): Json<Vec<Price>>,
) -> Result<StatusCode, Failure> {
    shop.admit_clerk(&tenant, credentials(&headers)).await?;
    shop.reprice(&tenant, &prices).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn view(
    State(shop): State<Shop>,
    Path((tenant, id)): Path<(String, u32)>,
    headers: HeaderMap,
) -> Result<Json<Receipt>, Failure> {
    shop.admit(&tenant, credentials(&headers)).await?;
    Ok(Json(shop.view(&tenant, id).await?))
}

async fn views(
    State(shop): State<Shop>,
    Path((tenant, id)): Path<(String, u32)>,
    headers: HeaderMap,
) -> Result<Json<Views>, Failure> {
    shop.admit(&tenant, credentials(&headers)).await?;
    Ok(Json(shop.views(&tenant, id).await?))
}

fn credentials(headers: &HeaderMap) -> Option<&str> {
    headers.get(AUTHORIZATION)?.to_str().ok()
}

fn language(headers: &HeaderMap) -> Language {
    Language::negotiate(headers.get(ACCEPT_LANGUAGE).and_then(|it| it.to_str().ok()))
}

struct Failure(Error);

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0.status(), self.0.to_string()).into_response()
    }
}
