//! What a return type and a result mean for the cache.

use std::sync::Arc;

use cache_core::cacheable;

use crate::stage::{pass, run, runs, stage};

/// It implements nothing, since an error needs no bound.
struct Opaque;

#[cacheable(cache = "forms", key = id)]
async fn bare(id: u8) -> u64 {
    run()
}

#[cacheable(cache = "forms", key = id)]
async fn optional(id: u8) -> Option<u64> {
    Some(run()).filter(|_| id > 0)
}

#[cacheable(cache = "forms", key = id)]
async fn fallible(id: u8) -> Result<u64, Opaque> {
    Some(run()).filter(|_| id > 0).ok_or(Opaque)
}

#[cacheable(cache = "forms", key = id)]
async fn both(id: u8) -> Result<Option<u64>, Opaque> {
    Ok(Some(run()).filter(|_| id > 0))
}

#[test]
fn all_four_forms_share_their_entries() {
    stage(async |_| {
        _ = (
            bare(1).await,
            optional(2).await,
            fallible(3).await,
            both(4).await,
        );
        for id in 1..=4 {
            let value = u64::from(id);
            assert_eq!(bare(id).await, value);
            assert_eq!(optional(id).await, Some(value));
            assert_eq!(fallible(id).await.ok(), Some(value));
            assert_eq!(both(id).await.ok(), Some(Some(value)));
        }
        assert_eq!(runs(), 4);
    });
}

#[test]
fn a_negative_entry_answers_only_the_forms_that_can_say_so() {
    stage(async |_| {
        assert_eq!(optional(0).await, None);
        assert_eq!((both(0).await.ok(), runs()), (Some(None), 1));
        assert_eq!((fallible(0).await.ok(), runs()), (None, 2));
        assert_eq!(bare(0).await, 3);
    });
}

#[test]
fn aliases_are_classified_by_what_they_stand_for() {
    type Maybe = Option<u64>;
    type Outcome<T = Maybe> = Result<T, String>;

    #[cacheable(cache = "forms", key = id)]
    async fn aliased(id: u8) -> Outcome {
        match (id, run()) {
            (0, _) => Ok(None),
            (1, number) => Err(number.to_string()),
            (_, number) => Ok(Some(number)),
        }
    }

    stage(async |_| {
        assert_eq!(aliased(1).await, Err("1".into()));
        assert_eq!(aliased(1).await, Err("2".into()));
        assert_eq!((aliased(2).await, bare(2).await), (Ok(Some(3)), 3));
        assert_eq!((aliased(0).await, optional(0).await), (Ok(None), None));
        assert_eq!(runs(), 4);
        pass(10).await;
        assert_eq!((aliased(0).await, runs()), (Ok(None), 5));
    });
}

#[test]
fn a_hit_shares_an_arc_and_a_unit_is_a_value() {
    #[cacheable(cache = "shared")]
    async fn shared() -> Arc<Vec<u64>> {
        Arc::new(vec![run()])
    }

    #[cacheable(cache = "units")]
    async fn unit() {
        run();
    }

    stage(async |_| {
        shared().await;
        assert!(Arc::ptr_eq(&shared().await, &shared().await));
        unit().await;
        unit().await;
        assert_eq!(runs(), 2);
    });
}

#[derive(Clone, Debug, PartialEq)]
enum Error {
    Missing { table: &'static str, name: String },
    Status(u16),
    Database(Cause),
}

#[derive(Clone, Debug, PartialEq)]
enum Cause {
    NoRow,
    Down,
}

/// How many times two calls run the body.
async fn runs_of_two(error: Error, read: impl AsyncFn(Error) -> Result<u64, Error>) -> u64 {
    let before = runs();
    for _ in 0..2 {
        assert_eq!(read(error.clone()).await, Err(error.clone()));
    }
    runs() - before
}

#[test]
fn not_found_tells_its_error_from_others_of_the_same_variant() {
    #[cacheable(cache = "nested", key = (), not_found = Error::Database(Cause::NoRow))]
    async fn nested(error: Error) -> Result<u64, Error> {
        run();
        Err(error)
    }

    #[cacheable(cache = "status", key = (), not_found = Error::Status(404))]
    async fn status(error: Error) -> Result<u64, Error> {
        run();
        Err(error)
    }

    stage(async |_| {
        assert_eq!(runs_of_two(Error::Database(Cause::Down), nested).await, 2);
        assert_eq!(runs_of_two(Error::Database(Cause::NoRow), nested).await, 1);
        assert_eq!(runs_of_two(Error::Status(500), status).await, 2);
        assert_eq!(runs_of_two(Error::Status(404), status).await, 1);
    });
}

#[test]
fn not_found_may_name_an_argument_that_the_body_consumes() {
    #[cacheable(cache = "forms", key = 0, not_found = Error::Missing { table: "users", name })]
    async fn named(name: String) -> Result<u64, Error> {
        run();
        Err(Error::Missing {
            table: "users",
            name,
        })
    }

    stage(async |_| {
        let (table, name) = ("users", "ann".to_owned());
        let read = async |_| named("ann".into()).await;
        assert_eq!(runs_of_two(Error::Missing { table, name }, read).await, 1);
        assert_eq!((optional(0).await, runs()), (None, 1));
    });
}

#[test]
fn a_false_condition_neither_reads_nor_stores() {
    #[cacheable(cache = "forms", key = id, condition = !fresh && id < 10)]
    async fn read(id: u8, fresh: bool) -> u64 {
        run()
    }

    stage(async |_| {
        assert_eq!((read(1, true).await, read(1, false).await), (1, 2));
        assert_eq!((read(1, true).await, read(1, false).await), (3, 2));
    });
}

#[test]
fn unless_returns_the_value_without_storing_it() {
    #[cacheable(cache = "lists", key = (), unless = |list| list.len() < least.len())]
    async fn list(least: String) -> Result<Vec<u64>, String> {
        drop(least);
        Ok((0..run()).collect())
    }

    #[cacheable(cache = "texts", unless = String::is_empty)]
    async fn text() -> Option<String> {
        run();
        Some(String::new())
    }

    stage(async |_| {
        for length in [1, 2, 2] {
            assert_eq!(list("ab".into()).await.unwrap().len(), length);
        }
        _ = (text().await, text().await);
        assert_eq!(runs(), 4);
    });
}
