//! Ten instrumented functions call one another in a spawned task, as they might under axum. That
//! this compiles within the default recursion limit is most of the test.

use std::io::Result;
use std::pin::Pin;

use cache_core::{cache_evict, cache_put, cacheable, inherit};

use crate::stage::{run, stage};

/// Functions that each call the next, the last of them `origin`.
macro_rules! chain {
    ($attribute:ident: $name:ident $cache:literal $inner:ident $($rest:tt)*) => {
        #[$attribute(cache = $cache, key = id)]
        #[tracing::instrument]
        async fn $name(id: u64) -> Result<u64> {
            Ok($inner(id).await? + 1)
        }
        chain!($attribute: $inner $($rest)*);
    };
    ($attribute:ident: origin) => {};
    ($attribute:ident) => {
        chain!($attribute: a "a" b "b" c "c" d "d" e "e" f "f" g "g" h "h" i "i" j "j" origin);
    };
}

async fn origin(id: u64) -> Result<u64> {
    tokio::task::yield_now().await;
    Ok(id + 100 * run())
}

/// It adds nothing to the type of `call`, which could shorten the compiler's proof that it is `Send`.
async fn spawned(call: impl Future<Output = Result<u64>> + Send + 'static) -> u64 {
    let call: Pin<Box<dyn Future<Output = _> + Send>> = Box::pin(call);
    tokio::spawn(inherit(call)).await.unwrap().unwrap()
}

#[test]
fn ten_reads_nest() {
    chain!(cacheable);
    stage(async |caches| {
        assert_eq!([spawned(a(0)).await, spawned(a(0)).await], [110, 110]);
        assert_eq!(caches.cache::<u64>("j").get(&0).await, Some(101));
    });
}

#[test]
fn ten_puts_nest() {
    chain!(cache_put);
    stage(async |caches| {
        assert_eq!(spawned(a(0)).await, 110);
        assert_eq!(caches.cache::<u64>("a").get(&0).await, Some(110));
        assert_eq!(caches.cache::<u64>("j").get(&0).await, Some(101));
    });
}

#[test]
fn ten_evicts_nest() {
    chain!(cache_evict);
    stage(async |caches| {
        let innermost = caches.cache::<u64>("j");
        innermost.put(&0, 1).await;
        assert_eq!(spawned(a(0)).await, 110);
        assert_eq!(innermost.get(&0).await, None);
    });
}
