//! nginx as a shared cache.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use cache_tests::server::Port;

use crate::{Client, Process};

const CONFIG: &str = "
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    proxy_cache_path cache keys_zone=responses:1m;
    server {
        listen {address};
        location / {
            proxy_pass http://{upstream};
            proxy_cache responses;
            proxy_cache_revalidate on;
            {directives}
            add_header X-Nginx $upstream_cache_status always;
        }
    }
}";

/// A caching proxy, and a client of it. Its `X-Nginx` header says what it did.
#[derive(Debug)]
pub struct Nginx {
    client: Client,
    _process: Process,
    _port: Port,
}

impl Nginx {
    /// Starts one in front of `upstream`.
    #[must_use]
    pub fn before(upstream: &Client) -> Self {
        Self::with_directives(upstream, "")
    }

    /// Starts one with these lines added to its `location`.
    #[must_use]
    pub fn with_directives(upstream: &Client, directives: &str) -> Self {
        let port = Port::reserve();
        let config = CONFIG
            .replace("{directives}", directives)
            .replace("{address}", &port.address().to_string())
            .replace("{upstream}", &upstream.address().to_string());
        let process = Process::serve(port.address(), |folder| {
            fs::write(folder.join("nginx.conf"), config).unwrap();
            let mut command = Command::new("nginx");
            command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
            command.arg(folder);
            command
        });
        Self {
            client: Client::new(port.address()),
            _process: process,
            _port: port,
        }
    }
}

impl Deref for Nginx {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
