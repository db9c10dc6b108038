//! Generated code neither sees nor hides the user's names.

use crate::stage::{run, stage};

#[test]
#[expect(clippy::used_underscore_binding, reason = "the names are the test")]
fn variables_may_have_the_names_of_generated_ones() {
    #[cache_core::cacheable(cache = "names", tags = [__tags], unless = |it| *it == __verdict)]
    #[cache_core::cache_evict(cache = "others", key = |it| (it, __effect), condition = __site > 0)]
    async fn read(__site: u64, __tags: u64, __verdict: u64, __effect: u64, __output: u64) -> u64 {
        let __future = __site + __tags + __verdict + __effect + __output;
        __future + run()
    }

    #[cache_core::cacheable(cache = "raw")]
    async fn r#match(r#type: u64, _unused: u8) -> u64 {
        r#type + run()
    }

    stage(async |_| {
        for _ in 0..2 {
            assert_eq!(read(10, 20, 30, 40, 50).await, 151);
            assert_eq!(r#match(10, 0).await, 12);
        }
    });
}

#[no_implicit_prelude]
#[expect(
    dead_code,
    non_camel_case_types,
    reason = "they are there to be in the way"
)]
mod shadowed {
    use ::cache_core::{cache_evict, cache_put, cacheable, declare_cache};
    use ::std::collections::HashMap;
    use ::std::iter::{IntoIterator as _, Iterator as _};

    use crate::stage::run;

    struct Option;
    struct Result;
    struct Some;
    struct None;
    struct Ok;
    struct Err;
    struct Box;
    struct Vec;
    struct Clone;
    struct Duration;
    struct bool;
    struct str;
    mod core {}
    mod std {}
    mod cache_core {}

    type Outcome = ::std::result::Result<u64, u16>;

    #[declare_cache(name = "shadowed", tags = [("id", id)], ttl = "1m")]
    const SHADOWED: fn(id: u8) -> u64;

    #[cacheable(cache = SHADOWED, not_found = 404, condition = id > 0, idle_ttl = "off", background)]
    pub(super) async fn read(id: u8) -> Outcome {
        Outcome::Ok(run())
    }

    #[cacheable(cache = SHADOWED, for id in ids, key = id)]
    pub(super) async fn many(ids: ::std::vec::Vec<u8>) -> HashMap<u8, u64> {
        ids.into_iter().map(|id| (id, run())).collect()
    }

    #[cache_put(cache = SHADOWED, key = id, not_found = 404, tags = |value| [(id, value)])]
    #[cache_evict(cache = "others", all, condition = id > 0)]
    pub(super) async fn write(id: u8) -> Outcome {
        Outcome::Ok(70)
    }
}

#[test]
fn the_prelude_and_the_crates_names_may_be_shadowed() {
    stage(async |_| {
        assert_eq!(shadowed::read(1).await, Ok(1));
        assert_eq!(shadowed::many(vec![1]).await[&1], 1);
        assert_eq!(shadowed::write(1).await, Ok(70));
        assert_eq!(shadowed::read(1).await, Ok(70));
    });
}

#[test]
fn a_declarative_macro_may_write_the_attribute() {
    macro_rules! cached {
        ($name:ident($id:ident: $kind:ty) -> $output:ty, $cache:expr, $ttl:literal, $key:expr, $body:block) => {
            #[cache_core::cacheable(cache = $cache, ttl = $ttl, key = ($key, own), background)]
            async fn $name($id: $kind, own: u8) -> $output $body
        };
    }
    cached!(read(id: &str) -> Option<u64>, "written", "1m", id.len() + 1, { id.parse().ok() });

    stage(async |_| {
        assert_eq!((read("1", 0).await, read("2", 0).await), (Some(1), Some(1)));
        assert_eq!(read("2", 1).await, Some(2));
    });
}

#[test]
fn a_body_keeps_its_inner_attributes_and_items() {
    /// Documented, as a public function would be.
    #[cache_core::cacheable(cache = "items")]
    #[inline]
    async fn read() -> u64 {
        #![expect(unused_variables, reason = "the attribute must reach this")]
        const BASE: u64 = 10;
        let unused = 0;
        BASE + run()
    }

    stage(async |_| assert_eq!((read().await, read().await), (11, 11)));
}
