//! `for id in ids`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cache_core::{cache_evict, cacheable};

use crate::stage::{pass, run, runs, stage};

/// A row holds the ids that were loaded with it.
type Row = Vec<u8>;

#[cacheable(cache = "rows", key = (tenant, id), tags = [("row", id)])]
async fn one(tenant: &str, id: u8) -> Option<Row> {
    run();
    Some(vec![id])
}

#[cacheable(cache = "rows", for id in ids, key = (tenant, id), tags = [("row", id)])]
async fn many(tenant: &str, ids: &[u8]) -> Result<HashMap<u8, Row>, String> {
    run();
    if ids.contains(&13) {
        return Err("unlucky".into());
    }
    let found = ids.iter().filter(|id| **id > 0);
    Ok(found.map(|id| (*id, ids.to_vec())).collect())
}

#[test]
fn the_body_gets_only_the_missing_ids_and_shares_entries_with_single_calls() {
    stage(async |_| {
        one("acme", 1).await;
        let expected = HashMap::from([(1, vec![1]), (2, vec![2, 0, 3]), (3, vec![2, 0, 3])]);
        for _ in 0..2 {
            assert_eq!(many("acme", &[1, 2, 0, 2, 3]).await.unwrap(), expected);
        }
        assert_eq!(one("acme", 3).await, Some(vec![2, 0, 3]));
        assert_eq!(one("acme", 0).await, None);
        assert_eq!(many("acme", &[]).await, Ok(HashMap::new()));
        assert_eq!(runs(), 2);
    });
}

#[test]
fn a_failed_batch_stores_nothing() {
    stage(async |_| {
        assert_eq!(many("acme", &[1, 13]).await, Err("unlucky".into()));
        assert_eq!(one("acme", 1).await, Some(vec![1]));
    });
}

#[test]
fn the_missing_ids_come_in_the_arguments_own_type() {
    fn lengths(names: &BTreeSet<String>) -> BTreeMap<String, usize> {
        names.iter().map(|it| (it.clone(), names.len())).collect()
    }

    #[cacheable(cache = "names", for name in names, key = name)]
    async fn borrowed(names: &BTreeSet<String>) -> BTreeMap<String, usize> {
        lengths(names)
    }

    #[cacheable(cache = "names", for name in names, key = name)]
    async fn owned(mut names: Vec<String>) -> BTreeMap<String, usize> {
        lengths(&names.drain(..).collect())
    }

    stage(async |_| {
        borrowed(&["a".into()].into()).await;
        owned(vec!["a".into(), "b".into(), "c".into()]).await;
        let all = borrowed(&["a", "b", "d"].map(String::from).into()).await;
        assert_eq!(all.into_values().collect::<Vec<_>>(), [1, 2, 1]);
    });
}

#[test]
fn condition_unless_and_tags_from_the_result_apply_to_each_value() {
    #[cacheable(
        cache = "each", for &id in ids, key = id, condition = ids.len() < 3,
        unless = |value| *value == skip, tags = |value| [value],
    )]
    async fn read(ids: Vec<u8>, skip: u64) -> BTreeMap<u8, u64> {
        ids.into_iter().map(|id| (id, run())).collect()
    }

    stage(async |caches| {
        let read = async |ids| read(ids, 2).await.into_values().collect::<Vec<_>>();
        assert_eq!(read(vec![1, 2]).await, [1, 2]);
        assert_eq!(read(vec![1, 2]).await, [1, 3]);
        assert_eq!(read(vec![1, 2, 3]).await, [4, 5, 6]);
        caches.invalidate().tag(&1).await;
        assert_eq!(read(vec![1, 2]).await, [7, 3]);
    });
}

#[test]
fn an_evict_applies_to_each_item() {
    struct Line {
        id: u8,
    }

    #[cache_evict(cache = "rows", for line in lines, key = (tenant, line.id))]
    async fn by_key(tenant: &str, lines: Vec<Line>) {
        drop(lines);
    }

    #[cache_evict(for id in ids, tags = [("row", id)])]
    async fn by_tag(ids: &[u8]) {}

    stage(async |_| {
        _ = many("acme", &[1, 2, 3]).await;
        by_key("acme", vec![Line { id: 1 }, Line { id: 3 }]).await;
        assert_eq!(many("acme", &[1, 2, 3]).await.unwrap()[&1], [1, 3]);
        by_tag(&[2, 3]).await;
        assert_eq!(many("acme", &[1, 2, 3]).await.unwrap()[&2], [2, 3]);
    });
}

#[test]
fn a_row_in_another_spelling_is_returned_and_its_id_does_not_become_absent() {
    #[cacheable(cache = "logins", for name in names, key = name)]
    async fn ids(names: Vec<String>) -> BTreeMap<String, u8> {
        pass(1).await;
        let exists = |name: &String| name != "nobody";
        let rows = names.iter().map(|it| it.to_lowercase()).filter(exists);
        rows.map(|name| (name, 7)).collect()
    }
    #[cacheable(cache = "logins", key = name)]
    async fn id(name: &str) -> Option<u8> {
        run();
        Some(7)
    }

    stage(async |_| {
        let names = ["Ann", "bob", "Cy", "nobody"].map(String::from).into();
        let (batch, waiter) = tokio::join!(ids(names), id("Ann"));
        assert_eq!(batch.keys().collect::<Vec<_>>(), ["ann", "bob", "cy"]);
        assert_eq!(
            (waiter, id("Cy").await, id("bob").await),
            (Some(7), Some(7), Some(7))
        );
        assert_eq!(runs(), 2);
    });
}
