//! `cachectl cdc` and `cachectl relay`, as an operator runs them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

use cache_postgres::Outbox;
use cache_runtime::{Cache, Cluster, cacheable};
use cache_tests::{Database, PATIENCE, Port, Postgres, Redis, eventually};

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

/// Creates the namespace, as a service does.
async fn service(redis: &Redis) -> Cache {
    let builder = Cache::builder().namespace("shop").redis(redis.url());
    builder.timeout(PATIENCE).connect().await.unwrap()
}

fn said(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code(), text)
}

/// Waits until a page of `--listen` has all these words.
async fn await_page(address: &str, path: &str, words: &[&str]) {
    let get = || {
        let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut reply).map(|_| reply)
    };
    let has_words = || async { get().is_ok_and(|page| words.iter().all(|w| page.contains(w))) };
    eventually(&format!("{path} has {words:?}"), has_words).await;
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
async fn plain_sql_evicts_while_cdc_runs_and_a_standby_takes_over() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    database.sql("CREATE TABLE projects (id int PRIMARY KEY, name text); INSERT INTO projects VALUES (1, 'old')");
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &rules,
        "[[table]]\r\nname = 'projects'\r\nevicts = ['project:{id}']\r\n",
    )
    .unwrap();
    let (cache, ports) = (service(&redis).await, [Port::reserve(), Port::reserve()]);
    let [first, second] = (ports.each_ref()).map(|port| format!("127.0.0.1:{}", port.number()));
    let start = |address: &str| {
        let mut cdc = cachectl(&redis, &database, &["cdc", "--slot", "mine", "--rules"]);
        Running(
            cdc.arg(rules.path())
                .args(["--listen", address])
                .spawn()
                .unwrap(),
        )
    };
    let active = start(&first);
    await_page(&first, "/health", &["200 OK", "working"]).await;
    let _standby = start(&second);
    await_page(&second, "/health", &["200 OK", "standing by"]).await;

    assert_eq!(name(&cache, &database).await, "old");
    database.sql("UPDATE projects SET name = 'new'");
    eventually("it is evicted", || async {
        name(&cache, &database).await == "new"
    })
    .await;
    let gauge = r#"cache_worker_active{cache="shop",role="follower",name="mine"} 1"#;
    await_page(
        &first,
        "/metrics",
        &[gauge, r#"cache_cdc_rows_total{slot="mine"} 1"#],
    )
    .await;
    let (_, text) = said(&mut cachectl(&redis, &database, &["why", "project:1"]));
    assert!(
        text.contains("working") && text.contains("standing by") && !text.contains("warning"),
        "{text}"
    );
    drop(active);
    await_page(&second, "/metrics", &[gauge]).await;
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
        said(&mut cachectl(&redis, &database, &arguments))
    };
    let (code, text) = run("--check", "invoice:{id}");
    assert!(
        code == Some(0) && text.contains("cannot be checked"),
        "{text}"
    );
    assert_eq!(redis.query::<u64>(&["DBSIZE"]), 0);

    service(&redis).await;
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
async fn the_relay_asks_for_its_namespace_and_table_and_shows_whether_it_is_alive() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    let _service = service(&redis).await;
    let run = |arguments: &[&str]| said(&mut cachectl(&redis, &database, arguments));
    for (arguments, expected, words) in [
        (
            &["relay", "--namespace", "shpo"][..],
            3,
            "did you mean shop?",
        ),
        (&["relay", "--listen", "9464"], 2, "127.0.0.1:9464"),
        (&["relay"], 1, "cache_outbox"),
    ] {
        let (code, text) = run(arguments);
        assert!(code == Some(expected) && text.contains(words), "{text}");
    }
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "shpo*"]), [""; 0]);

    database.sql(Outbox::MIGRATION);
    database
        .sql("INSERT INTO cache_outbox (namespace, format, tags) VALUES ('shop', 1, 'project:1')");
    let port = Port::reserve();
    let address = format!("127.0.0.1:{}", port.number());
    let mut relay = cachectl(&redis, &database, &["relay", "--listen", &address]);
    let relay = Running(relay.spawn().unwrap());
    eventually("it is empty", || async {
        database.sql("SELECT count(*) FROM cache_outbox").trim() == "0"
    })
    .await;
    await_page(&address, "/health", &["200 OK"]).await;
    await_page(
        &address,
        "/metrics",
        &["cache_outbox_backlog", r#"role="relay""#],
    )
    .await;

    database.sql("DROP TABLE cache_outbox");
    await_page(&address, "/health", &["503", "failing"]).await;
    drop(relay);
    let (_, text) = run(&["why", "project:1"]);
    assert!(
        text.contains("the relay of") && text.contains("is not running"),
        "{text}"
    );
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn the_relay_keeps_as_many_marks_as_it_is_told() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    let _service = service(&redis).await;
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

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_password_that_postgres_has_no_use_for_is_not_logged() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    service(&redis).await;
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
