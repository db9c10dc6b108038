//! An axum or actix-web server inside the test's process.

use std::net::TcpListener;
use std::ops::Deref;
use std::thread::{self, JoinHandle};

use actix_web::web::ServiceConfig;
use actix_web::{App, HttpServer};
use tokio::sync::oneshot;

use crate::Client;

/// A server on a free loopback port, and a client of it. Dropping it stops it.
#[derive(Debug)]
pub struct Host {
    client: Client,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Host {
    /// Serves `router`.
    #[must_use]
    pub fn axum(router: axum::Router) -> Self {
        Self::start(|listener, stop| {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_all().build().unwrap().block_on(async {
                listener.set_nonblocking(true).unwrap();
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                tokio::spawn(axum::serve(listener, router).into_future());
                let _ = stop.await;
            });
        })
    }

    /// Serves what `configure` sets up, on three workers.
    #[must_use]
    pub fn actix(configure: impl Fn(&mut ServiceConfig) + Clone + Send + 'static) -> Self {
        Self::start(|listener, stop| {
            actix_web::rt::System::new().block_on(async {
                let server = HttpServer::new(move || App::new().configure(configure.clone()));
                let server = server.workers(3).disable_signals();
                let server = server.listen(listener).unwrap().run();
                let handle = server.handle();
                actix_web::rt::spawn(server);
                let _ = stop.await;
                handle.stop(false).await;
            });
        })
    }

    fn start(serve: impl FnOnce(TcpListener, oneshot::Receiver<()>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (stop, stopped) = oneshot::channel();
        Self {
            client: Client::new(listener.local_addr().unwrap()),
            running: Some((stop, thread::spawn(|| serve(listener, stopped)))),
        }
    }
}

impl Deref for Host {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
