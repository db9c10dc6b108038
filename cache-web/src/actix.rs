//! The glue for actix-web 4.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};

use actix_web::body::BoxBody;
use actix_web::dev::{Payload, Service, ServiceRequest, ServiceResponse, Transform};
use actix_web::error::ErrorServiceUnavailable;
use actix_web::http::{Method, StatusCode};
use actix_web::web::{self, Bytes, ServiceConfig};
use actix_web::{Error, FromRequest, HttpRequest, HttpResponse, Responder};
use futures_util::future::{Either, LocalBoxFuture};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{Conditions, Endpoint, Monitor, Reply, RunToEnd};

/// Every [`Endpoint`] of a [`Monitor`], or of a `&CacheManager`.
///
/// ```
/// # fn run(caches: cache_core::CacheManager) {
/// // Serve it on an internal listener: it asks for no credentials.
/// let internal = actix_web::App::new().configure(cache_web::actix::routes(&caches));
/// # }
/// ```
pub fn routes(monitor: impl Into<Monitor>) -> impl FnOnce(&mut ServiceConfig) {
    let monitor = monitor.into();
    move |config| {
        for &endpoint in Endpoint::ALL {
            let monitor = monitor.clone();
            let answer = move |request: HttpRequest, body: Bytes| {
                let monitor = monitor.clone();
                async move { monitor.answer(endpoint, headers(&request), &body).await }
            };
            let resource = web::resource(endpoint.path());
            config.service(match endpoint.method() {
                http::Method::POST => resource.post(answer),
                _ => resource.get(answer.clone()).head(answer),
            });
        }
    }
}

/// Converts the headers, since actix-web uses the types of `http` 0.2.
fn headers(request: &HttpRequest) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in request.headers() {
        let name = HeaderName::from_bytes(name.as_ref());
        if let (Ok(name), Ok(value)) = (name, HeaderValue::from_bytes(value.as_bytes())) {
            headers.append(name, value);
        }
    }
    headers
}

impl FromRequest for Conditions {
    type Error = Infallible;
    type Future = Ready<Result<Self, Infallible>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        // `Conditions` only needs to know whether the method is a read, so POST stands for the
        // rest.
        let method = match *request.method() {
            Method::GET | Method::HEAD => http::Method::GET,
            _ => http::Method::POST,
        };
        ready(Ok(Self::new(&method, &headers(request))))
    }
}

impl From<Reply> for HttpResponse {
    fn from(reply: Reply) -> Self {
        let (head, body) = reply.0.into_parts();
        let status = StatusCode::from_u16(head.status.as_u16());
        let mut response = Self::build(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
        for (name, value) in &head.headers {
            response.append_header((name.as_str(), value.as_bytes()));
        }
        if head.status == http::StatusCode::NOT_MODIFIED {
            // An empty body would get `Content-Length: 0`, but in a 304 that header must give the
            // resource's length.
            return response.body(actix_web::body::None::new());
        }
        response.body(body)
    }
}

impl Responder for Reply {
    type Body = BoxBody;

    fn respond_to(self, _: &HttpRequest) -> HttpResponse {
        self.into()
    }
}

impl<S, B: 'static> Transform<S, ServiceRequest> for RunToEnd
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error, Future: 'static>,
{
    type Response = ServiceResponse<B>;
    type Error = Error;
    type Transform = RunToEndService<S>;
    type InitError = ();
    type Future = Ready<Result<Self::Transform, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(RunToEndService(self.clone(), inner)))
    }
}

/// A service inside [`RunToEnd`].
#[derive(Debug)]
pub struct RunToEndService<S>(RunToEnd, S);

impl<S, B: 'static> Service<ServiceRequest> for RunToEndService<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error, Future: 'static>,
{
    type Response = ServiceResponse<B>;
    type Error = Error;
    type Future = Either<S::Future, LocalBoxFuture<'static, Result<Self::Response, Error>>>;

    fn poll_ready(&self, task: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.1.poll_ready(task)
    }

    fn call(&self, request: ServiceRequest) -> Self::Future {
        if request.method().is_safe() {
            return Either::Left(self.1.call(request));
        }
        let admitted = self.0.admit().map(|it| (it, self.1.call(request)));
        let response = async move {
            let (admitted, handler) = admitted?;
            let (caller, run) = admitted.run(handler);
            caller.response(actix_web::rt::spawn(run)).await
        };
        let unavailable = || Err(ErrorServiceUnavailable(""));
        Either::Right(Box::pin(async move {
            response.await.unwrap_or_else(unavailable)
        }))
    }
}
