//! L1 and L2 give the same value, whatever its serde attributes.

use cache_tests::rig::Fleet;
use cache_tests::run_on;
use serde::{Deserialize, Serialize};
use serde_json::Value;

run_on! {
    [memory] a_value_that_l2_would_cut_short_is_returned_whole_with_one_warning,
    [memory] a_null_inside_some_is_shared_unchanged,
    [local, memory] without_an_l2_a_value_need_not_read_back,
    [memory] a_value_has_the_same_size_with_and_without_an_l2,
    [memory] an_optional_field_added_beside_a_flatten_needs_a_new_version,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Session {
    user: u32,
    #[serde(skip_serializing)]
    token: Option<String>,
}

fn session() -> Session {
    Session {
        user: 1,
        token: Some("confidential".into()),
    }
}

async fn a_value_that_l2_would_cut_short_is_returned_whole_with_one_warning(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let sessions = a.caches.cache::<Session>("sessions");
    for _ in 0..2 {
        assert_eq!(
            sessions.get_or_load(&1, async || session()).await,
            session()
        );
    }
    sessions.put(&1, session()).await;
    assert_eq!(b.caches.cache::<Session>("sessions").get(&1).await, None);
    assert_eq!(a.stats_of("sessions").unstorable, 3);

    let logs = fleet.logs.text();
    let warnings: Vec<_> = logs
        .lines()
        .filter(|it| it.contains("skip_serializing"))
        .collect();
    assert!(matches!(warnings[..], [it] if it.contains("sessions") && it.contains("l2 = false")));
    assert!(!logs.contains("confidential"));
}

async fn a_null_inside_some_is_shared_unchanged(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let column = vec![Some(Value::Null), None, Some(Value::from(1))];
    a.caches.cache("columns").put(&1, column.clone()).await;
    assert_eq!(b.caches.cache("columns").get(&1).await, Some(column));
}

async fn without_an_l2_a_value_need_not_read_back(fleet: Fleet) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        session: Session,
        #[serde(skip_deserializing)]
        pages: u32,
    }
    let a = fleet.join("l2 = false").await;
    let visits = a.caches.cache::<Visit>("visits");
    let visit = Visit {
        session: session(),
        pages: 3,
    };
    visits.get_or_load(&1, async || visit.clone()).await;
    visits.put(&2, visit.clone()).await;
    for key in [1, 2] {
        assert_eq!(visits.get(&key).await.as_ref(), Some(&visit));
    }
}

async fn a_value_has_the_same_size_with_and_without_an_l2(fleet: Fleet) {
    for l2 in [true, false] {
        let a = fleet
            .join(&format!("l2 = {l2}\nmax_value_bytes = 100"))
            .await;
        let texts = a.caches.cache::<String>("texts");
        // The length takes one byte.
        for (len, fits) in [(99, true), (100, false)] {
            texts.put(&len, "x".repeat(len)).await;
            assert_eq!(texts.get(&len).await.is_some(), fits);
        }
    }
}

async fn an_optional_field_added_beside_a_flatten_needs_a_new_version(fleet: Fleet) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Audit {
        author: u32,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Old {
        #[serde(flatten)]
        audit: Audit,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct New {
        #[serde(flatten)]
        audit: Audit,
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<String>,
    }
    let audit = Audit { author: 1 };
    let old = fleet.join("version = 1").await;
    old.caches
        .cache("posts")
        .put(
            &1,
            Old {
                audit: audit.clone(),
            },
        )
        .await;

    let same_version = fleet.join("version = 1").await;
    assert_eq!(
        same_version.caches.cache("posts").get(&1).await,
        Some(New { audit, title: None })
    );
    let raised = fleet.join("version = 2").await;
    assert_eq!(raised.caches.cache::<New>("posts").get(&1).await, None);
}
