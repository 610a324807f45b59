//! Followers that are killed. `CACHE_TEST_CRASHES` sets how many.

use cache_tests::{Process, Proxy, Role};

use crate::*;

/// In a child, follows until it is killed.
async fn play_follower() {
    let Some(role) = Role::current() else { return };
    let (redis, database) = role.name.split_once(' ').unwrap();
    let cache = connect(redis).await;
    role.send("connected");
    role.receive();
    let builder = Follower::builder(&cache, database.parse().unwrap(), items().parse().unwrap());
    let follower = builder.connect().await.unwrap();
    role.send("started");
    follower.run().await;
}

/// A child that starts to follow when it is sent a line.
fn spawn(world: &World, redis: &str) -> Process {
    let mut child = Process::spawn(&format!("{redis} {}", world.database.url()));
    child.receive();
    child
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn killed_followers_leave_no_stale_entry() {
    play_follower().await;
    let crashes = std::env::var("CACHE_TEST_CRASHES").map_or(25, |count| count.parse().unwrap());
    let world = World::new(&format!(
        "{ITEMS}; INSERT INTO items SELECT generate_series(10, {crashes})"
    ))
    .await;
    world.stop(world.follow(&items()).await).await;
    let mut rng = fastrand::Rng::with_seed(6);
    let rounds = async {
        // Each crash has a row of its own, so that no later eviction hides a lost one.
        for id in 1..=crashes {
            assert_eq!(world.value(id).await, 0);
            let mut child = spawn(&world, &world.redis.url());
            child.send("start");
            if rng.u8(..4) > 0 {
                child.receive();
            }
            world
                .sql(&format!("UPDATE items SET value = 1 WHERE id = {id}"))
                .await;
            // From before the row is read until after its position is confirmed.
            let longest = 1 << rng.u32(8..=20);
            std::thread::sleep(Duration::from_micros(rng.u64(..longest)));
            child.kill();
        }
        let _follower = world.follow(&items()).await;
        world.await_confirmation().await;
    };
    // Evicting the kind would pass too, and prove nothing.
    world.check(rounds, &[], &["item:0"]).await;
    for id in 1..=crashes {
        assert_eq!(world.value(id).await, 1, "item {id} is stale");
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_change_is_not_confirmed_while_redis_is_away() {
    play_follower().await;
    let world = World::new(ITEMS).await;
    let proxy = Proxy::start(world.redis.port());
    let mut child = spawn(&world, &proxy.url());
    child.ask("start");
    assert_eq!(world.value(1).await, 0);
    proxy.refuse();
    world.sql("UPDATE items SET value = 1 WHERE id = 1").await;
    let_it_report().await;
    child.kill();
    assert_eq!(world.value(1).await, 0);

    let _follower = world.follow(&items()).await;
    world.await_confirmation().await;
    assert_eq!(world.value(1).await, 1);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_follower_killed_after_it_replaced_a_lost_slot_still_owes_the_kinds() {
    play_follower().await;
    let world = World::new(ITEMS).await;
    world.stop(world.follow(&items()).await).await;
    assert_eq!(world.value(1).await, 0);
    world.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()").await;
    world.sql("UPDATE items SET value = 1 WHERE id = 1").await;
    let proxy = Proxy::start(world.redis.port());
    let mut child = spawn(&world, &proxy.url());
    // The new slot waits for this transaction, so Redis stalls just before the eviction.
    let open = world.open_transaction().await;
    child.send("start");
    eventually("the slot is begun", || world.slot("active")).await;
    proxy.stall();
    open.commit().await.unwrap();
    eventually("the slot is back", || world.slot("NOT active")).await;
    child.kill();
    assert_eq!(world.value(1).await, 0);

    let _follower = world.follow(&items()).await;
    eventually("the entry is evicted", || async {
        world.value(1).await == 1
    })
    .await;
}
