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

#[cache_core::cacheable(cache = "rows")]
async fn error_inside_option() -> Option<Result<u64, String>> {
    None
}

#[cache_core::cache_put(cache = "rows", key = ())]
async fn put_of_nothing() -> Result<(), String> {
    Ok(())
}
