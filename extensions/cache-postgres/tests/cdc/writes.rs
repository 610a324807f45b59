//! Nothing that a follower does or advises makes the application's writes fail.

use crate::*;

const STORED: &str = "twice int GENERATED ALWAYS AS (value * 2) STORED";
const VIRTUAL: &str = "thrice int GENERATED ALWAYS AS (value * 3) VIRTUAL";
const KEYLESS: &str = "CREATE TABLE events (id int, value int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
    ALTER TABLE low REPLICA IDENTITY FULL";
const HIGH: &str = "CREATE TABLE high PARTITION OF events FOR VALUES FROM (10) TO (20);
    INSERT INTO events VALUES (11, 0)";

impl World {
    /// A table that Postgres will not update fails even these statements, which match no row.
    async fn writes_work(&self, table: &str) -> bool {
        let writes = format!(
            "UPDATE {table} SET value = 0 WHERE value < 0; DELETE FROM {table} WHERE value < 0"
        );
        let result = sqlx::raw_sql(AssertSqlSafe(writes))
            .execute(&self.pool)
            .await;
        result.is_ok()
    }

    /// Runs the statements that a refusal advises, and returns the refusal.
    async fn take_advice(&self, rules: &str) -> String {
        let refusal = self.refusal(rules).await;
        let advice = refusal.split_once(": run ").expect(&refusal).1;
        for statement in advice.split('`').skip(1).step_by(2) {
            self.sql(statement).await;
        }
        refusal
    }

    /// The publication and the slot as version 0.1 left them.
    async fn publish_as_released(&self, table: &str) -> String {
        let slot = self.slot_name();
        self.sql(&format!(
            "CREATE PUBLICATION \"{slot}\" FOR TABLE ONLY public.{table};
             COMMENT ON PUBLICATION \"{slot}\" IS '1712c6458e427c4f a90dcdf499b0ecba'"
        ))
        .await;
        self.sql(&format!(
            "SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"
        ))
        .await;
        slot
    }

    async fn follow_slot(&self, slot: &str, rules: &str) -> Running {
        let builder = self.builder(&self.database.url(), rules).await;
        builder.slot(slot).connect().await.unwrap().into()
    }

    fn slot_name(&self) -> String {
        format!("slot_{}", self.database.sql("SELECT current_database()"))
    }
}

#[tokio::test]
#[ignore = "needs Postgres 18 and Redis: run scripts/test"]
async fn a_full_identity_with_a_stored_generated_column_is_followed_and_written() {
    let schema = format!("{ITEMS}; ALTER TABLE items ADD {STORED}, REPLICA IDENTITY FULL");
    let world = World::on(Postgres::shared_18(), &schema).await;
    let follower = world.follow(&rule("items", "value:{value}")).await;
    let update = "UPDATE items SET value = 1 WHERE id = 1";
    world
        .write(update, &["value:0", "value:1"], &["value:2"])
        .await;
    world.stop(follower).await;
    assert!(world.writes_work("items").await);
}

#[tokio::test]
#[ignore = "needs Postgres 18 and Redis: run scripts/test"]
async fn a_full_identity_with_a_virtual_column_is_refused_with_an_index_that_works() {
    let schema = format!("{ITEMS}; ALTER TABLE items ADD {VIRTUAL}, REPLICA IDENTITY FULL");
    let world = World::on(Postgres::shared_18(), &schema).await;
    let rules = rule("items", "value:{value}");
    let refusal = world.take_advice(&rules).await;
    assert!(refusal.contains("virtual generated column"), "{refusal}");
    let _follower = world.follow(&rules).await;
    let update = "UPDATE items SET value = 1 WHERE id = 1";
    world
        .write(update, &["value:0", "value:1"], &["value:2"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres 18 and Redis: run scripts/test"]
async fn no_identity_is_advised_that_could_make_a_write_fail() {
    let world = World::on(Postgres::shared_18(), "").await;
    let theirs = "CREATE PUBLICATION theirs FOR TABLE t";
    for (columns, more, advice) in [
        ("x int NOT NULL".into(), String::new(), "USING INDEX cache_"),
        ("x int".into(), String::new(), "IDENTITY FULL`"),
        // An index would refuse a long text.
        ("x text NOT NULL".into(), String::new(), "IDENTITY FULL`"),
        (format!("x int, {STORED}"), String::new(), "IDENTITY FULL`"),
        (format!("x int, {VIRTUAL}"), String::new(), "give `*`"),
        (
            format!("x int, {VIRTUAL}"),
            "ALTER TABLE t REPLICA IDENTITY FULL".into(),
            "USING INDEX t_pkey`, and give `*`",
        ),
        (format!("x int, {STORED}"), theirs.into(), "give `*`"),
        (
            "x int NOT NULL".into(),
            format!("{theirs} (id)"),
            "give `*`",
        ),
    ] {
        world
            .sql(&format!(
                "DROP TABLE IF EXISTS t; DROP PUBLICATION IF EXISTS theirs;
                 CREATE TABLE t (id int PRIMARY KEY, value int, {columns}); {more}"
            ))
            .await;
        let refusal = world.refusal(&rule("t", "x:{x}")).await;
        assert!(refusal.contains(advice), "{columns}; {more}: {refusal}");
    }
}

#[tokio::test]
#[ignore = "needs Postgres 18 and Redis: run scripts/test"]
async fn a_generated_column_that_is_added_while_no_follower_runs_breaks_no_write() {
    let schema = format!("{ITEMS}; ALTER TABLE items REPLICA IDENTITY FULL");
    let world = World::on(Postgres::shared_18(), &schema).await;
    world.stop(world.follow(&items()).await).await;
    for column in [STORED, VIRTUAL] {
        world.sql(&format!("ALTER TABLE items ADD {column}")).await;
        assert!(world.writes_work("items").await, "{column}");
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn an_identity_that_is_lost_while_no_follower_runs_breaks_no_write() {
    let keyed = "CREATE TABLE events (id int PRIMARY KEY, value int) PARTITION BY RANGE (id)";
    let index =
        "CREATE UNIQUE INDEX ids ON items (id); ALTER TABLE items REPLICA IDENTITY USING INDEX ids";
    let attach = "CREATE TABLE low (LIKE events); ALTER TABLE low REPLICA IDENTITY NOTHING;
        ALTER TABLE events ATTACH PARTITION low DEFAULT";
    let world = World::new("").await;
    for (table, before, ddl) in [
        ("items", "", "ALTER TABLE items DROP CONSTRAINT items_pkey"),
        ("items", index, "DROP INDEX ids"),
        ("events", "", attach),
        (
            "events",
            "",
            &format!("ALTER TABLE events DROP CONSTRAINT events_pkey; {HIGH}"),
        ),
    ] {
        let schema = format!("DROP TABLE IF EXISTS items, events; {ITEMS}; {keyed}; {before}");
        world.sql(&schema).await;
        world
            .stop(world.follow(&rule(table, "row:{id}")).await)
            .await;
        // The write is in the migration's own transaction.
        world
            .sql(&format!("{ddl}; UPDATE {table} SET value = 1"))
            .await;
        assert!(world.writes_work(table).await, "{ddl}");
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_table_that_loses_its_identity_while_it_is_being_published_stays_out() {
    let world = World::new(&format!("{ITEMS}; CREATE TABLE users (id int PRIMARY KEY)")).await;
    world
        .stop(world.follow(&rule("users", "user:{id}")).await)
        .await;
    let mut migration = world.pool.begin().await.unwrap();
    let ddl = sqlx::query("ALTER TABLE items DROP CONSTRAINT items_pkey");
    ddl.execute(&mut *migration).await.unwrap();

    // The follower does not run, so no later review mends anything.
    let start = tokio::spawn(
        world
            .builder(&world.database.url(), &items())
            .await
            .connect(),
    );
    let waits = "EXISTS (SELECT FROM pg_locks WHERE relation = 'items'::regclass AND NOT granted)";
    eventually("it waits", async || {
        start.is_finished() || world.holds(waits).await
    })
    .await;
    migration.commit().await.unwrap();
    start.await.unwrap().unwrap();
    assert!(world.writes_work("items").await);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn without_the_guard_a_running_follower_unpublishes_a_table_that_loses_its_identity() {
    let world = World::new(ITEMS).await;
    let _follower = world.follow(&items()).await;
    world
        .sql("DROP SCHEMA cache_cdc CASCADE; ALTER TABLE items DROP CONSTRAINT items_pkey")
        .await;
    eventually("writes work", || world.writes_work("items")).await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_new_partition_of_a_keyless_table_takes_writes_and_is_followed_once_it_has_an_identity() {
    let world = World::new(KEYLESS).await;
    let rules = rule("events", "event:{id}");
    world.stop(world.follow(&rules).await).await;
    // A follower that is not a superuser has no guard, and this must hold for it too.
    world
        .sql(&format!("DROP SCHEMA cache_cdc CASCADE; {HIGH}"))
        .await;
    assert!(world.writes_work("events").await);

    let _follower = world.follow(&rules).await;
    world
        .check(world.sql("UPDATE high SET value = 1"), &["event:11"], &[])
        .await;
    world.settle("ALTER TABLE high REPLICA IDENTITY FULL").await;
    world
        .write("UPDATE high SET value = 2", &["event:11"], &["event:12"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_released_publication_of_a_keyless_partitioned_table_is_mended() {
    let world = World::new(KEYLESS).await;
    let slot = world.publish_as_released("events").await;
    world.sql(HIGH).await;
    assert!(!world.writes_work("events").await);

    let _follower = world
        .follow_slot(&slot, &rule("events", "event:{id}"))
        .await;
    assert!(world.writes_work("events").await);
    world.settle("ALTER TABLE high REPLICA IDENTITY FULL").await;
    world
        .write(
            "INSERT INTO events VALUES (1, 0)",
            &["event:1"],
            &["event:2"],
        )
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres 18 and Redis: run scripts/test"]
async fn a_released_publication_of_generated_columns_is_mended_and_keeps_its_slot() {
    for column in [STORED, VIRTUAL] {
        let schema = format!("{ITEMS}; ALTER TABLE items ADD {column}, REPLICA IDENTITY FULL");
        let world = World::on(Postgres::shared_18(), &schema).await;
        let slot = world.publish_as_released("items").await;
        assert!(!world.writes_work("items").await);

        let open = world.open_transaction().await;
        let rules = items();
        let start = tokio::time::timeout(PATIENCE, world.follow_slot(&slot, &rules));
        let _follower = start.await.unwrap();
        drop(open);
        assert!(world.writes_work("items").await, "{column}");
        world
            .check(
                world.sql("DELETE FROM items WHERE id = 1"),
                &["item:1"],
                &[],
            )
            .await;
    }
}
