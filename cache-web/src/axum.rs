//! The glue for axum 0.8.

use std::convert::Infallible;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use futures_util::future::{BoxFuture, Either};
use futures_util::stream;
use http::request::Parts;
use http::{HeaderMap, Method, Request, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Conditions, Endpoint, Monitor, Reply, RunToEnd};

/// Every [`Endpoint`] of a [`Monitor`], or of a `&CacheManager`.
///
/// ```
/// # fn run(caches: cache_core::CacheManager) {
/// // Serve it on an internal listener: it asks for no credentials.
/// let internal: axum::Router = cache_web::axum::routes(&caches);
/// # }
/// ```
pub fn routes<S: Clone + Send + Sync + 'static>(monitor: impl Into<Monitor>) -> Router<S> {
    let monitor = monitor.into();
    Endpoint::ALL
        .iter()
        .fold(Router::new(), |router, &endpoint| {
            let monitor = monitor.clone();
            let answer = move |headers: HeaderMap, body: Bytes| async move {
                monitor.answer(endpoint, headers, &body).await
            };
            match endpoint.method() {
                Method::POST => router.route(endpoint.path(), post(answer)),
                _ => router.route(endpoint.path(), get(answer)),
            }
        })
}

impl<S: Sync> FromRequestParts<S> for Conditions {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::new(&request.method, &request.headers))
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        if self.0.status() == StatusCode::NOT_MODIFIED {
            // A body of known length would get `Content-Length: 0`, but in a 304 that header must
            // give the resource's length. An empty stream gets none.
            let nothing = stream::empty::<Result<Bytes, Infallible>>();
            return self.0.map(|_| Body::from_stream(nothing));
        }
        self.0.map(Body::from)
    }
}

impl<S> Layer<S> for RunToEnd {
    type Service = RunToEndService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RunToEndService(self.clone(), inner)
    }
}

/// A service inside [`RunToEnd`].
#[derive(Clone, Debug)]
pub struct RunToEndService<S>(RunToEnd, S);

impl<S, B> Service<Request<B>> for RunToEndService<S>
where
    S: Service<Request<B>, Response = Response, Error: Send + 'static, Future: Send + 'static>,
{
    type Response = Response;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<Response, S::Error>>>;

    fn poll_ready(&mut self, task: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.1.poll_ready(task)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        if request.method().is_safe() {
            return Either::Left(self.1.call(request));
        }
        let admitted = self.0.admit().map(|it| (it, self.1.call(request)));
        let response = async move {
            let (admitted, handler) = admitted?;
            let (caller, run) = admitted.run(handler);
            caller.response(tokio::spawn(run)).await
        };
        let unavailable = || Ok(StatusCode::SERVICE_UNAVAILABLE.into_response());
        Either::Right(Box::pin(async move {
            response.await.unwrap_or_else(unavailable)
        }))
    }
}
