//! The shop, served by actix-web.

use std::fmt;

use actix_web::http::StatusCode;
use actix_web::http::header::{ACCEPT_LANGUAGE, AUTHORIZATION};
use actix_web::web::{Data, Json, Path, Query, resource};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, ResponseError};
use anyhow::Context;
use cache_web::{Cached, Conditions, Reply, RunToEnd};
use shop::{Environment, Error, Language, Paging, Price, Receipt, Shop, Views};

fn main() -> anyhow::Result<()> {
    actix_web::rt::System::new().block_on(serve())
}

async fn serve() -> anyhow::Result<()> {
    let environment = Environment::read(3001, 4001)?;
    // Each worker has a runtime of its own. All share one manager, whose task lives on this one.
    let shop = Shop::open(&environment).await?;
    let shared = Data::new(shop.clone());
    let writes = RunToEnd::new();
    let middleware = writes.clone();
    let server = HttpServer::new(move || {
        App::new()
            .wrap(middleware.clone())
            .app_data(shared.clone())
            .service(
                resource("/shops/{tenant}/products/{id}")
                    .get(product)
                    .head(product),
            )
            .service(
                resource("/shops/{tenant}/products/{id}/views")
                    .get(views)
                    .post(view),
            )
            .service(
                resource("/shops/{tenant}/shelves/{shelf}")
                    .get(listing)
                    .head(listing),
            )
            .service(resource("/shops/{tenant}/prices").put(reprice))
    });
    // `/metrics` and `/cache` ask for no credentials, so they get a listener that customers cannot reach.
    let monitor = shop.monitor();
    let internal =
        HttpServer::new(move || App::new().configure(cache_web::actix::routes(monitor.clone())));

    let signal = shop::stop_requested()?;
    let signal = async move {
        signal.await;
        writes.shutdown().await;
    };
    let address = environment.internal_address;
    let internal = internal.workers(1).disable_signals().bind(address);
    let internal =
        internal.with_context(|| format!("cannot listen at {address}; set INTERNAL_PORT"))?;
    let address = environment.address;
    let server = server.workers(4).shutdown_signal(signal).bind(address);
    let server = server.with_context(|| format!("cannot listen at {address}; set PORT"))?;
    shop::announce(server.addrs()[0], internal.addrs()[0]);
    actix_web::rt::spawn(internal.run());
    let outcome = server.run().await;
    shop.close().await;
    Ok(outcome?)
}

async fn product(
    shop: Data<Shop>,
    path: Path<(String, u32)>,
    request: HttpRequest,
    conditions: Conditions,
) -> Result<Reply, Failure> {
    let (tenant, id) = path.into_inner();
    let visitor = shop.admit(&tenant, credentials(&request)).await?;
    let product = Cached::try_read(shop.product(&tenant, id, language(&request))).await?;
    let product = product.transpose().ok_or(Error::NoProduct(id))?;
    Ok(visitor.present(product).json(&conditions))
}

async fn listing(
    shop: Data<Shop>,
    path: Path<(String, u32)>,
    Query(Paging { page }): Query<Paging>,
    request: HttpRequest,
    conditions: Conditions,
) -> Result<Reply, Failure> {
    let (tenant, shelf) = path.into_inner();
    let visitor = shop.admit(&tenant, credentials(&request)).await?;
    let listing = Cached::try_read(shop.listing(&tenant, shelf, language(&request), page)).await?;
    Ok(visitor.present(listing).json(&conditions))
}

async fn reprice(
    shop: Data<Shop>,
    tenant: Path<String>,
    request: HttpRequest,
    Json(prices): Json<Vec<Price>>,
) -> Result<HttpResponse, Failure> {
    shop.admit_clerk(&tenant, credentials(&request)).await?;
    shop.reprice(&tenant, &prices).await?;
    Ok(HttpResponse::NoContent().finish())
}

async fn view(
    shop: Data<Shop>,
    path: Path<(String, u32)>,
    request: HttpRequest,
) -> Result<Json<Receipt>, Failure> {
    let (tenant, id) = path.into_inner();
    shop.admit(&tenant, credentials(&request)).await?;
    Ok(Json(shop.view(&tenant, id).await?))
}

async fn views(
    shop: Data<Shop>,
    path: Path<(String, u32)>,
    request: HttpRequest,
) -> Result<Json<Views>, Failure> {
    let (tenant, id) = path.into_inner();
    shop.admit(&tenant, credentials(&request)).await?;
    Ok(Json(shop.views(&tenant, id).await?))
}

fn credentials(request: &HttpRequest) -> Option<&str> {
    request.headers().get(AUTHORIZATION)?.to_str().ok()
}

fn language(request: &HttpRequest) -> Language {
    let header = request.headers().get(ACCEPT_LANGUAGE);
    Language::negotiate(header.and_then(|it| it.to_str().ok()))
}

#[derive(Debug)]
struct Failure(Error);

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ResponseError for Failure {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.0.status().as_u16()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}
