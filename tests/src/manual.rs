//! Makes each Rust snippet of the manual a doctest.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    blocking: "docs/blocking.md",
    configuration: "docs/configuration.md",
    deploys: "docs/deploys.md",
    encryption: "docs/encryption.md",
    freshness: "docs/freshness.md",
    guarantees: "docs/guarantees.md",
    invalidation: "docs/invalidation.md",
    macros: "docs/macros.md",
    migrating: "docs/migrating.md",
    origin: "docs/origin.md",
    recipes: "docs/recipes.md",
    redis: "docs/redis.md",
    testing: "docs/testing.md",
    tutorial: "docs/tutorial.md",
    write_behind: "docs/write-behind.md",
    writes: "docs/writes.md",
}
