//! Rules that would evict nothing, and files that earlier releases have read.

use cache_postgres::cdc::{Rules, check};
use cache_runtime::Cluster;

use crate::*;

/// Every cache in these tests records these kinds.
#[derive(Cluster)]
#[allow(dead_code)]
struct Project(i64);
#[derive(Cluster)]
#[allow(dead_code)]
struct LabelSet(i64, i32);

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_rule_that_cannot_evict_anything_is_refused_with_the_cause() {
    let world = World::new(
        "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE DOMAIN email AS text COLLATE caseless;
        CREATE TABLE projects (id int, slug text COLLATE caseless, owner email, PRIMARY KEY (id, slug, owner))",
    )
    .await;
    for (target, cause) in [
        ("project:ID", "write `{id}` for its value"),
        ("project:$id", "write `{id}` for its value"),
        ("project:project_id", "looks like a placeholder"),
        ("projects:{id}", "did you mean `project`?"),
        ("project", "is 0, and in the services' kind it is 1"),
        ("label_set:{id}", "is 1, and in the services' kind it is 2"),
        ("project:{slug}", "nondeterministic collation \"caseless\""),
        ("project:{owner}", "nondeterministic collation \"caseless\""),
    ] {
        let refusal = world.refusal(&rule("projects", target)).await;
        assert!(refusal.contains(cause), "{target}: {refusal}");
    }

    let rules = format!(
        "unchecked_kinds = ['projects']\n{}",
        rule("projects", "projects:{id}")
    );
    let _follower = world.follow(&rules).await;
    world
        .write(
            "INSERT INTO projects VALUES (1, '', '')",
            &["projects:1"],
            &["projects:2"],
        )
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn services_record_their_kinds_again_when_redis_has_lost_them() {
    let world = World::new(ITEMS).await;
    let admin = world.cache.admin().unwrap();
    let kinds = admin.kinds().await.unwrap();
    assert_eq!(
        format!("{:?}", kinds.ids),
        r#"{"label_set": {2}, "project": {1}}"#
    );
    assert!(
        !kinds.is_complete,
        "`World::value` names its cluster at run time"
    );

    world.value(1).await;
    world.redis.command(&["FLUSHALL"]);
    eventually("they are back", || async {
        admin.kinds().await.unwrap() == kinds
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_check_foresees_missing_rights_and_its_sql_gives_a_plain_user_the_guard() {
    let world = World::new(&format!("{ITEMS}; CREATE ROLE plain LOGIN REPLICATION")).await;
    let url = world.database.url().replace("postgres@", "plain@");
    let (admin, rules) = (world.cache.admin().unwrap(), items().parse().unwrap());
    let report = async || {
        check(&admin, url.parse().unwrap(), &rules, None)
            .await
            .unwrap()
    };
    let before = report().await;
    assert!(
        before
            .warnings
            .iter()
            .any(|warning| warning.contains("no guard"))
    );
    world
        .sql(before.problems[0].split('`').nth(1).unwrap())
        .await;
    world.sql(&before.guard.unwrap()).await;
    let after = report().await;
    assert_eq!((after.problems, after.guard), (vec![], None));

    let _follower = world.try_follow(&url, &items()).await.unwrap();
    world
        .write("DELETE FROM items WHERE id = 1", &["item:1"], &["item:2"])
        .await;
    // The user may not publish the table again, so its kind is evicted every few seconds.
    world
        .settle(
            "ALTER TABLE items DROP CONSTRAINT items_pkey; ALTER TABLE items ADD PRIMARY KEY (id)",
        )
        .await;
    world
        .check(
            world.sql("DELETE FROM items WHERE id = 2"),
            &["item:2"],
            &[],
        )
        .await;
    assert!(report().await.problems[0].contains("ADD TABLE ONLY public.items"));
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_rules_file_of_the_first_release_evicts_all_that_it_did() {
    let world = World::new(include_str!("../released/rules.sql")).await;
    let rules = Rules::read(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/released/rules.toml"
    ));
    let database = world.database.url().parse().unwrap();
    let cache = connect(&world.redis.url()).await;
    let follower = Follower::builder(&cache, database, rules.unwrap())
        .connect()
        .await;
    let _follower = Running::from(follower.unwrap());
    let evicted = Vec::from_iter(include_str!("../released/rules.evicted").lines());
    let spared = [
        "project:2",
        "group:1",
        "label_set:1:4",
        "page:a",
        "Legacy:2",
    ];
    world
        .write(
            include_str!("../released/rules.writes.sql"),
            &evicted,
            &spared,
        )
        .await;
}
