use cache_core::{cache_put, cacheable};

struct Connection;

#[cacheable(cache = "rows")]
async fn read() -> Result<Connection, ()> {
    Ok(Connection)
}

#[cache_put(cache = "rows")]
async fn put() -> Connection {
    Connection
}

#[cacheable(cache = "rows")]
async fn reference(name: &str) -> &str {
    name
}

#[cacheable(cache = "rows")]
async fn opaque() -> impl Clone {}

fn main() {}
