//! The slot's life, and what is refused at the start.

use crate::*;

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_restart_catches_up_and_only_a_gap_evicts_whole_kinds() {
    let world = World::new(ITEMS).await;
    let rules = items();
    let follower = world
        .check(world.follow(&rules), &["item:2"], &["user:1"])
        .await;
    world.stop(follower).await;

    world.sql("DELETE FROM items WHERE id = 1").await;
    let follower = world
        .check(world.follow(&rules), &["item:1"], &["item:2"])
        .await;
    world.stop(follower).await;

    world.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()").await;
    let follower = world
        .check(world.follow(&rules), &["item:2"], &["user:1"])
        .await;
    world.stop(follower).await;

    let rules = rules + &rule("items", "user:{id}");
    let _follower = world
        .check(world.follow(&rules), &["user:1"], &["other"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn an_idle_follower_lets_wal_go_and_one_that_was_left_behind_starts_anew() {
    let postgres = Postgres::with(&["max_slot_wal_keep_size=32MB"]);
    let world = World::on(&postgres, ITEMS).await;
    let follower = world.follow(&items()).await;
    world
        .sql("CREATE TABLE other AS SELECT generate_series(1, 1000)")
        .await;
    let released = format!("restart_lsn >= '{}'", world.position().await);
    eventually("the slot lets go", || async {
        world.sql("CHECKPOINT").await;
        world.slot(&released).await
    })
    .await;
    world.stop(follower).await;

    eventually("the slot is lost", || async {
        world
            .sql("INSERT INTO other VALUES (1); SELECT pg_switch_wal(); CHECKPOINT")
            .await;
        world.slot("wal_status = 'lost'").await
    })
    .await;
    let _follower = world
        .check(world.follow(&items()), &["item:2"], &["user:1"])
        .await;
    world
        .write("DELETE FROM items WHERE id = 1", &["item:1"], &["item:2"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_table_that_is_replaced_is_followed_again() {
    let world = World::new(ITEMS).await;
    let _follower = world.follow(&items()).await;
    world
        .check(
            world.sql(&format!("DROP TABLE items; {ITEMS}")),
            &["item:2"],
            &["user:1"],
        )
        .await;
    world
        .write("DELETE FROM items WHERE id = 1", &["item:1"], &[])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_second_follower_stands_by_and_takes_over() {
    let world = World::new(ITEMS).await;
    let first = world.follow(&items()).await;
    let _second = world.follow(&items()).await;
    drop(first);
    world
        .write("DELETE FROM items WHERE id = 1", &["item:1"], &["item:2"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn every_problem_is_named_at_the_start_and_nothing_is_created() {
    let schema = format!(
        "{ITEMS}; CREATE TABLE logs (at timestamptz); CREATE VIEW recent AS SELECT 1;
        CREATE TABLE wide (id int, extra int, PRIMARY KEY (id) INCLUDE (extra))"
    );
    let postgres = Postgres::with(&["wal_level=replica"]);
    let world = World::on(&postgres, &schema).await;
    let rules = [
        rule("items", "a:{value}, b:{nope}, c:id"),
        rule("wide", "a:{extra}"),
        rule("logs", "log:{at}"),
        rule("recent", "a"),
        rule("no such; table", "a"),
    ];
    let error = world.refusal(&rules.concat()).await;
    for expected in [
        "`wal_level` is `replica`",
        "\"value\" is not in the replica identity of public.items: run `",
        "\"extra\" is not in the replica identity",
        "there is no column \"nope\"",
        "write `{id}` for its value",
        "timestamp with time zone column \"at\"",
        "public.logs has no replica identity: run `ALTER TABLE public.logs REPLICA IDENTITY FULL`",
        "public.recent is a view",
        "there is no table \"no such; table\"",
    ] {
        assert!(
            error.contains(expected),
            "{expected} is missing from: {error}"
        );
    }
    assert!(world.holds("NOT EXISTS (SELECT FROM pg_publication)").await);

    world
        .sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        .await;
    world.sql("SELECT pg_reload_conf()").await;
    eventually("it refuses to be a standby", || async {
        let result = world.try_follow(&world.database.url(), &items()).await;
        matches!(result, Err(Error::Synchronous))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_second_eviction_of_whole_kinds_is_not_lost_with_its_follower() {
    let world = World::new(ITEMS).await;
    let builder = world.builder(&world.database.url(), &items()).await;
    let first = builder.again_after(Duration::from_secs(3600)).connect();
    world.stop(first.await.unwrap().into()).await;
    world
        .check(world.follow(&items()), &["item:2"], &["user:1"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn tables_that_stop_fitting_hold_up_nothing_and_none_is_published_without_an_identity() {
    let world = World::new(&format!(
        "{ITEMS}; CREATE TABLE events (id int PRIMARY KEY, owner int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
        ALTER TABLE low REPLICA IDENTITY FULL"
    ))
    .await;
    let rules = items() + &rule("events", "owner:{owner}");
    let _follower = world.follow(&rules).await;
    let misfit = "CREATE TABLE high PARTITION OF events FOR VALUES FROM (10) TO (20);
        INSERT INTO events VALUES (11, 1)";
    world.write(misfit, &["owner:1"], &["item:1"]).await;
    let detach = world.sql("ALTER TABLE events DETACH PARTITION low");
    world.check(detach, &["owner:2"], &["item:1"]).await;

    let replace = "DROP TABLE items; CREATE TABLE items AS SELECT 1 AS id, 0 AS value";
    world.check(world.sql(replace), &["item:1"], &[]).await;
    world.sql("UPDATE items SET value = 1").await;
    let update = "UPDATE events SET owner = 2";
    world.write(update, &["owner:1", "owner:2"], &[]).await;
}
