use cache_core::cacheable;

#[cacheable(cache = "rows", key = "{tenant}:{id}")]
async fn template(tenant: &str, id: u64) {}

#[cacheable(cache = "rows", key = "#id")]
async fn spring_expression(id: u64) {}

#[cacheable(cache = "rows", key = "id")]
async fn quoted_name(id: u64) {}

#[cacheable(cache = "rows", tags = ["row:{id}"])]
async fn in_a_tag(id: u64) {}

fn main() {}
