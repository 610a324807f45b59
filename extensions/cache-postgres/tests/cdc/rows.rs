//! What each change evicts.

use crate::*;

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_change_evicts_the_old_row_and_the_new_and_no_other() {
    let world = World::new(
        "CREATE TABLE projects (id int8 PRIMARY KEY, group_id int); ALTER TABLE projects REPLICA IDENTITY FULL",
    )
    .await;
    let _follower = world
        .follow(&rule("projects", "project:{id}, group:{group_id}, catalog"))
        .await;
    let spared = &["project:9", "group:9", "user:1"];
    for (sql, evicted) in [
        (
            "INSERT INTO projects VALUES (1, 1)",
            &["project:1", "group:1", "catalog"][..],
        ),
        (
            "UPDATE projects SET id = -2, group_id = 2",
            &["project:1", "project:-2", "group:1", "group:2"],
        ),
        (
            "UPDATE projects SET group_id = NULL",
            &["project:-2", "group:2"],
        ),
        ("DELETE FROM projects", &["project:-2"]),
        ("BEGIN; INSERT INTO projects VALUES (9, 9); ROLLBACK", &[]),
    ] {
        world.write(sql, evicted, spared).await;
    }
    world
        .write(
            "TRUNCATE projects",
            &["project:9", "group:9", "catalog"],
            &["user:1"],
        )
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn ids_are_written_as_rust_writes_them() {
    let world = World::new(
        r#"CREATE SCHEMA "My App"; CREATE DOMAIN flag AS bool; CREATE TYPE mood AS ENUM ('ok');
        CREATE TABLE "My App"."It's" ("userId" uuid, t text, f flag, c char(4), d date, m mood, n numeric(20));
        ALTER TABLE "My App"."It's" REPLICA IDENTITY FULL;
        DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET DateStyle = German', current_database()); END $$"#,
    )
    .await;
    let targets = r#"u:{userId}, t:{T}, f:{f}:'a:b', c:{c}:{"m"}, d:{d}, n:{n}"#;
    let _follower = world.follow(&rule(r#""My App"."It's""#, targets)).await;
    let insert = r#"INSERT INTO "My App"."It's" VALUES
        ('A0EEBC999C0B4EF8BB6D6BB9BD380A11', 'é:*', true, 'ab', '2024-02-01', 'ok', 18446744073709551615),
        (NULL, '*', false, NULL, NULL, NULL, NULL)"#;
    let evicted = [
        "u:a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "t:é%3A%2A",
        "t:%2A",
        "f:true:a%3Ab",
        "f:false:a%3Ab",
        "c:ab:ok",
        "c:ab  :ok",
        "d:2024-02-01",
        "n:18446744073709551615",
    ];
    world
        .write(
            insert,
            &evicted,
            &["t:é", "t:", "u:0", "f:t:a%3Ab", "c:a:ok", "d:0", "n:0"],
        )
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn an_id_that_is_toasted_and_unchanged_is_still_known() {
    let world = World::new(
        "CREATE TABLE pages (url text PRIMARY KEY, hits int); ALTER TABLE pages ALTER url SET STORAGE EXTERNAL;
        INSERT INTO pages VALUES (repeat('x', 2500), 0)",
    )
    .await;
    let _follower = world.follow(&rule("pages", "page:{url}")).await;
    let page = format!("page:{}", "x".repeat(2500));
    world
        .write("UPDATE pages SET hits = 1", &[&page], &["page:x"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn partitions_and_child_tables_count_as_their_parent() {
    let world = World::new(
        "CREATE TABLE events (note text, id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low (id int PRIMARY KEY, note text);
        ALTER TABLE events ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF events FOR VALUES FROM (10) TO (20);
        CREATE TABLE cities (id int PRIMARY KEY); CREATE TABLE capitals (PRIMARY KEY (id)) INHERITS (cities)",
    )
    .await;
    let _follower = world
        .follow(&(rule("events", "event:{id}") + &rule("cities", "city:{id}")))
        .await;
    let add = "CREATE TABLE top PARTITION OF events FOR VALUES FROM (20) TO (30); INSERT INTO events VALUES ('', 21)";
    for (sql, evicted, spared) in [
        (
            "INSERT INTO events VALUES ('', 1)",
            &["event:1"][..],
            "event:2",
        ),
        (
            "UPDATE events SET id = 11",
            &["event:1", "event:11"],
            "event:2",
        ),
        ("INSERT INTO capitals VALUES (1)", &["city:1"], "city:2"),
        ("TRUNCATE high", &["event:11"], "city:2"),
        (add, &["event:21"], "city:2"),
        ("DROP TABLE top", &["event:21"], "city:2"),
    ] {
        world.write(sql, evicted, &[spared]).await;
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_bulk_change_evicts_its_kind() {
    let world = World::new(ITEMS).await;
    let _follower = world.follow(&items()).await;
    world
        .write(
            "INSERT INTO items SELECT generate_series(10, 10100)",
            &["item:10100", "item:1"],
            &["user:1"],
        )
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_column_that_leaves_the_identity_evicts_its_kind() {
    let world = World::new(&format!("{ITEMS}; ALTER TABLE items REPLICA IDENTITY FULL")).await;
    let _follower = world
        .follow(&rule("items", "item:{id}, value:{value}"))
        .await;
    let sql = "ALTER TABLE items REPLICA IDENTITY DEFAULT; UPDATE items SET value = 1 WHERE id = 1";
    world
        .write(sql, &["item:1", "value:0", "value:1"], &["item:2"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_commit_that_others_cannot_see_yet_is_evicted_again_once_they_can() {
    let postgres = Postgres::with(&[
        "synchronous_standby_names=absent",
        "synchronous_commit=local",
    ]);
    let world = World::on(&postgres, ITEMS).await;
    let _follower = world.follow(&items()).await;
    let write =
        world.sql("SET LOCAL synchronous_commit = on; UPDATE items SET value = 1 WHERE id = 1");
    let (start, started) = tokio::sync::oneshot::channel();
    let read = async {
        world
            .check(async { start.send(()).unwrap() }, &["item:1"], &[])
            .await;
        assert_eq!(world.value(1).await, 0, "the commit waits for its standby");
        let unconfirmed = format!("confirmed_flush_lsn < '{}'", world.position().await);
        let_it_report().await;
        assert!(world.slot(&unconfirmed).await);
        world
            .sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
            .await;
    };
    let write = async {
        started.await.unwrap();
        write.await;
    };
    tokio::join!(write, read);
    world.await_confirmation().await;
    assert_eq!(world.value(1).await, 1);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn again_after_evicts_what_was_loaded_from_a_lagging_replica() {
    let world = World::new(ITEMS).await;
    let builder = world.builder(&world.database.url(), &items()).await;
    let _follower = Running::from(
        builder
            .again_after(Duration::from_secs(5))
            .connect()
            .await
            .unwrap(),
    );
    // The whole kind, which the first start has evicted once.
    world.check(async {}, &["item:2"], &["user:1"]).await;
    world
        .check(
            world.sql("DELETE FROM items WHERE id = 1"),
            &["item:1"],
            &[],
        )
        .await;
    world
        .check(world.await_confirmation(), &["item:1"], &["item:2"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn text_that_is_not_utf8_does_not_stop_the_stream() {
    // Neither encoding has a character for the byte 0x81.
    for (encoding, spared) in [("SQL_ASCII", &["page:b"][..]), ("WIN1252", &[])] {
        let database = Postgres::shared().database_in(encoding);
        let world = World::inside(
            database,
            "CREATE TABLE pages (url text PRIMARY KEY, body text)",
        )
        .await;
        let _follower = world.follow(&rule("pages", "page:{url}")).await;
        let bad = format!("convert_from('\\x81', '{encoding}')");
        for (values, evicted, spared) in [
            (format!("'a', {bad}"), "page:a", &["page:b"][..]),
            // In WIN1252, these two characters are the bytes that UTF-8 has for `é`.
            ("'Ã©', ''".into(), "page:Ã©", spared),
            (format!("{bad}, ''"), "page:b", &[]),
        ] {
            let insert = format!("INSERT INTO pages VALUES ({values})");
            world.write(&insert, &[evicted], spared).await;
        }
    }
}
