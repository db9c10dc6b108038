use cache_core::cacheable;

#[cacheable(cache = "rows")]
async fn by_type<T: Into<u64>>(id: T) -> u64 {
    id.into()
}

#[cacheable(cache = "rows")]
async fn by_impl(id: impl Into<u64>) -> u64 {
    id.into()
}

fn main() {}
