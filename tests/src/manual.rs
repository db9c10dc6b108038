//! Makes each Rust snippet of the manual a doctest.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    architecture: "docs/architecture.md",

    configuration: "docs/configuration.md",

    macros: "docs/macros.md",

    migrating: "docs/migrating.md",

    redis: "docs/redis.md",

    write_behind: "docs/write-behind.md",
}
