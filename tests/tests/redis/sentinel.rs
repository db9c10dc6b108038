//! A session follows the primary that the Sentinels name.

use cache_redis::RedisStore;
use cache_tests::sentinel::Sentinels;

use crate::instance::{Instance, eventually, put};
use crate::mistakes::assert_refused;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_fleet_leaves_a_deposed_primary_that_still_answers_and_starts_one_epoch() {
    let sentinels = Sentinels::start();
    let url = sentinels.url();
    let fleet = [Instance::join(&url).await, Instance::join(&url).await];
    let stamp = fleet[0].stamp().await;

    sentinels.switch_over();
    sentinels
        .primary()
        .run(&["SET", "shop:products:1", "new primary"]);

    for instance in &fleet {
        eventually("it reads the new primary", async || instance.reach(1).await).await;
        assert_ne!(instance.stamp().await, stamp);
    }
    for instance in &fleet {
        instance.catch_up().await;
        assert_eq!(instance.epochs(), 2);
    }
}

#[tokio::test]
async fn one_sentinel_is_enough_to_join_and_none_to_go_on() {
    let sentinels = Sentinels::start();
    let [live, dead, frozen] = sentinels.sentinels() else {
        unreachable!("there are three");
    };
    dead.kill();
    frozen.freeze();
    let instance = Instance::join(&sentinels.url()).await;
    instance.write(vec![put(1, "entry")], vec![]).await;
    let primary = sentinels.primary();

    live.kill();
    primary.run(&["CLIENT", "KILL", "TYPE", "normal"]);

    assert_eq!(instance.reach(1).await.unwrap(), "entry");
}

#[tokio::test]
async fn sentinels_have_credentials_of_their_own() {
    let sentinels = Sentinels::with_config(
        "user shop on >data-secret ~* &* +@all",
        "user default off\nuser watcher on >secret +ping +sentinel|get-master-addr-by-name",
    );
    let builder = RedisStore::builder(sentinels.url())
        .user("shop")
        .password("data-secret");
    assert_refused(&builder.clone().build().unwrap(), "needs a password").await;

    let builder = builder.sentinel_user("watcher").sentinel_password("secret");
    let instance = Instance::open(&builder.build().unwrap()).await.unwrap();
    instance.catch_up().await;
    let clients: String = sentinels.primary().command(&["CLIENT", "LIST"]);
    assert!(clients.contains("user=shop"), "{clients}");
}
