//! `cachectl cdc` and `cachectl relay`, as an operator runs them.

use std::process::{Child, Command};

use cache_postgres::Outbox;
use cache_runtime::{Cache, Cluster, cacheable};
use cache_tests::{Database, PATIENCE, Postgres, Redis, eventually};

#[derive(Cluster)]
struct Project(u64);

#[cacheable(cluster = Project(1), ttl = "1h", skip(cache, database), cache = cache)]
async fn name(cache: &Cache, database: &Database) -> String {
    database.sql("SELECT name FROM projects").trim().into()
}

fn cachectl(redis: &Redis, database: &Database, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cachectl"));
    command
        .env("REDIS_URL", redis.url())
        .env("CACHE_NAMESPACE", "shop")
        .env("DATABASE_URL", database.url())
        .args(arguments);
    command
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn plain_sql_evicts_while_cdc_runs() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    database.sql("CREATE TABLE projects (id int PRIMARY KEY, name text); INSERT INTO projects VALUES (1, 'old')");
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &rules,
        "[[table]]\r\nname = 'projects'\r\nevicts = ['project:{id}']\r\n",
    )
    .unwrap();
    let arguments = [
        "cdc",
        "--slot",
        "mine",
        "--rules",
        rules.path().to_str().unwrap(),
    ];
    let _cdc = Running(cachectl(&redis, &database, &arguments).spawn().unwrap());
    let streaming = "SELECT count(*) FROM pg_stat_replication JOIN pg_replication_slots ON active_pid = pid WHERE slot_name = 'mine'";
    eventually("it follows", || async {
        database.sql(streaming).trim() == "1"
    })
    .await;

    let cache = Cache::builder()
        .namespace("shop")
        .redis(redis.url())
        .timeout(PATIENCE);
    let cache = cache.connect().await.unwrap();
    assert_eq!(name(&cache, &database).await, "old");
    database.sql("UPDATE projects SET name = 'new'");
    eventually("it is evicted", || async {
        name(&cache, &database).await == "new"
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_check_compares_the_rules_with_the_services_kinds_and_changes_nothing() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    database.sql("CREATE TABLE projects (id int PRIMARY KEY)");
    let rules = tempfile::NamedTempFile::new().unwrap();
    let run = |flag: &str, target: &str| {
        let text = format!("[[table]]\nname = 'projects'\nevicts = [\"{target}\"]\n");
        std::fs::write(&rules, text).unwrap();
        let arguments = ["cdc", flag, "--rules", rules.path().to_str().unwrap()];
        let output = cachectl(&redis, &database, &arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code(), text)
    };
    let (code, text) = run("--check", "invoice:{id}");
    assert!(
        code == Some(0) && text.contains("cannot be checked"),
        "{text}"
    );
    assert_eq!(redis.query::<u64>(&["DBSIZE"]), 0);

    let service = Cache::builder().namespace("shop").redis(redis.url());
    drop(service.timeout(PATIENCE).connect().await.unwrap());
    for (target, expected, words) in [
        ("project: {id}", 0, "projects evicts project:{id}\n"),
        (
            "invoice:{id}",
            1,
            "no service has recorded the kind `invoice`",
        ),
        ("project:{id}:'\\u001b'", 1, "`project:{id}:'\\u{1b}'` is 2"),
    ] {
        let (code, text) = run("--check", target);
        assert!(code == Some(expected) && text.contains(words), "{text}");
    }
    let created = "SELECT FROM pg_publication UNION SELECT FROM pg_event_trigger
        UNION SELECT FROM pg_replication_slots WHERE database = current_database()";
    assert_eq!(database.sql(&format!("SELECT EXISTS ({created})")), "f");

    database.sql(&run("--print-guard", "project:{id}").1);
    assert_eq!(database.sql("SELECT count(*) FROM pg_event_trigger"), "1");
    assert_eq!(
        run("--print-guard", "project:{id}"),
        (Some(0), String::new())
    );
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn the_relay_asks_for_its_table_and_then_empties_it() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    let output = cachectl(&redis, &database, &["relay"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cache_outbox"));

    database.sql(Outbox::MIGRATION);
    database
        .sql("INSERT INTO cache_outbox (namespace, format, tags) VALUES ('shop', 1, 'project:1')");
    let _relay = Running(cachectl(&redis, &database, &["relay"]).spawn().unwrap());
    eventually("it is empty", || async {
        database.sql("SELECT count(*) FROM cache_outbox").trim() == "0"
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn the_relay_keeps_as_many_marks_as_it_is_told() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    database.sql(Outbox::MIGRATION);
    database.sql("INSERT INTO cache_outbox (namespace, format, tags) SELECT 'shop', 1, 'project:' || id FROM generate_series(1, 20) id");
    let mut relay = cachectl(&redis, &database, &["relay", "--max-marks", "5"]);
    let _relay = Running(relay.spawn().unwrap());
    eventually("it is empty", || async {
        database.sql("SELECT count(*) FROM cache_outbox").trim() == "0"
    })
    .await;
    let status = cachectl(&redis, &database, &["status", "--json"]).output();
    let status: serde_json::Value = serde_json::from_slice(&status.unwrap().stdout).unwrap();
    assert_eq!(status["marks"], 5, "{status}");
}

#[test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
fn a_password_that_postgres_has_no_use_for_is_not_logged() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    let pgpass = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&pgpass, "*:*:secret\n").unwrap();
    let url = database.url();
    let separator = if url.contains('?') { '&' } else { '?' };
    let output = cachectl(&redis, &database, &["relay"])
        .env(
            "DATABASE_URL",
            format!("{url}{separator}sslpassword=secret"),
        )
        .env("PGPASSFILE", pgpass.path())
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        text.contains("cache_outbox") && !text.contains("secret"),
        "{text}"
    );
}

#[test]
fn a_password_is_not_quoted_back() {
    let url = "redis://user:secret@127.0.0.1:0";
    for (arguments, code) in [
        (&["--help"][..], 0),
        (&["cdc", "--help"], 0),
        (&[url], 2),
        (&["relay", url], 2),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cachectl"));
        let output = command
            .env("REDIS_URL", url)
            .env("DATABASE_URL", url)
            .args(arguments)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(code));
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains("secret"), "{text}");
    }
}
