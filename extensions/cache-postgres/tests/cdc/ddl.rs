//! Tables that change under a follower.

use crate::*;

const USERS: &str = "CREATE TABLE users (id int PRIMARY KEY)";

fn items_and_users() -> String {
    items() + &rule("users", "user:{id}")
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn ddl_that_changes_rows_without_streaming_them_evicts_that_tables_kinds() {
    let world = World::new(&format!(
        "{ITEMS}; {USERS}; CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE items ADD moods mood[]"
    ))
    .await;
    let _follower = world.follow(&items_and_users()).await;
    for ddl in [
        "ALTER TABLE items ADD note text DEFAULT 'new'",
        "ALTER TABLE items ALTER value TYPE int USING value + 1",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
    ] {
        world
            .check(world.settle(ddl), &["item:1"], &["user:1"])
            .await;
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn ddl_while_no_follower_runs_is_evicted_for_but_maintenance_is_not() {
    let world = World::new(&format!("{ITEMS}; {USERS}")).await;
    let rules = items_and_users();
    world.stop(world.follow(&rules).await).await;
    for sql in [
        "ALTER TABLE items ALTER value TYPE int8",
        "VACUUM (FULL, FREEZE, ANALYZE) users, pg_attribute",
        "CREATE INDEX ON users (id); GRANT SELECT ON users TO PUBLIC",
    ] {
        world.sql(sql).await;
    }
    world
        .check(world.follow(&rules), &["item:1"], &["user:1"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_restart_goes_on_with_tables_that_have_stopped_fitting() {
    let world = World::new(&format!(
        "{ITEMS}; {USERS}; CREATE TABLE events (id int PRIMARY KEY, owner int) PARTITION BY RANGE (id)"
    ))
    .await;
    let rules = items_and_users() + &rule("events", "owner:{owner}");
    world.stop(world.follow(&rules).await).await;
    world
        .sql("CREATE TABLE rest PARTITION OF events DEFAULT; DROP TABLE users")
        .await;

    let follower = world
        .check(world.follow(&rules), &["owner:1", "user:1"], &["item:2"])
        .await;
    let writes = "DELETE FROM items WHERE id = 1; INSERT INTO events VALUES (1, 7)";
    world
        .write(writes, &["item:1", "owner:7"], &["item:2"])
        .await;
    world.stop(follower).await;

    let refusal = world.refusal(&(rules + &rule("items", "a:{nope}"))).await;
    assert!(
        refusal.contains("nope") && !refusal.contains("users"),
        "{refusal}"
    );
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_write_that_began_before_its_table_was_published_is_evicted_when_it_commits() {
    let world = World::new(&format!("{ITEMS}; {USERS}")).await;
    world
        .stop(world.follow(&rule("users", "user:{id}")).await)
        .await;
    let mut early = world.pool.begin().await.unwrap();
    let update = sqlx::query("UPDATE items SET value = 1 WHERE id = 1");
    update.execute(&mut *early).await.unwrap();

    // The open transaction holds up no other, and a restart does not forget it.
    world.stop(world.follow(&items_and_users()).await).await;
    let _follower = world.follow(&items_and_users()).await;
    world
        .check(world.sql("INSERT INTO users VALUES (1)"), &["user:1"], &[])
        .await;
    world
        .check(early.commit(), &["item:1"], &["user:2"])
        .await
        .unwrap();
    world
        .write("DELETE FROM items WHERE id = 2", &["item:2"], &[])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_table_that_a_migration_has_locked_holds_up_no_other() {
    let world = World::new(&format!("{ITEMS}; {USERS}")).await;
    world.stop(world.follow(&items()).await).await;
    let mut migration = world.pool.begin().await.unwrap();
    sqlx::query("LOCK users")
        .execute(&mut *migration)
        .await
        .unwrap();

    let _follower = world.follow(&items_and_users()).await;
    world
        .check(
            world.sql("DELETE FROM items WHERE id = 1"),
            &["item:1"],
            &["item:2"],
        )
        .await;
    migration.commit().await.unwrap();
    let is_published = "EXISTS (SELECT FROM pg_publication_tables WHERE tablename = 'users')";
    eventually("the table is published", || world.holds(is_published)).await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_publication_that_is_dropped_is_made_again() {
    let world = World::new(ITEMS).await;
    let _follower = world.follow(&items()).await;
    let name = world.database.sql("SELECT pubname FROM pg_publication");
    world.sql(&format!("DROP PUBLICATION {name}")).await;
    world
        .write("DELETE FROM items WHERE id = 1", &["item:1"], &[])
        .await;
}
