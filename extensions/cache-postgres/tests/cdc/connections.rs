//! Logins, TLS and outages.

use std::sync::Arc;
use std::time::Instant;

use cache_runtime::Credentials;
use cache_tests::{Certificates, PgBouncer};
use parking_lot::Mutex;

use crate::*;

/// The server writes its own files, so that it owns them.
async fn write_file(world: &World, file: &str, text: &str) {
    let copy = format!("COPY (SELECT string_to_table('{text}', E'\\n')) TO PROGRAM 'cat > {file}'");
    world.sql(&copy).await;
}

/// Takes effect at the next restart. `kind` is `host` or `hostssl`.
async fn require_passwords(world: &World, kind: &str) {
    let rules = format!("host all postgres 127.0.0.1/32 trust\n{kind} all all 127.0.0.1/32 md5");
    write_file(world, "pg_hba.conf", &rules).await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_follower_backs_off_from_a_refused_login_and_takes_up_the_new_password() {
    let mut postgres = Postgres::start();
    let world = World::on(&postgres, ITEMS).await;
    world
        .sql("CREATE ROLE cdc LOGIN SUPERUSER PASSWORD 'one'")
        .await;
    require_passwords(&world, "host").await;
    postgres.restart();

    // The second answer comes too early: it is still the old password.
    let asked = Arc::new(Mutex::new(Vec::new()));
    let times = asked.clone();
    let callback = move || {
        let mut times = times.lock();
        times.push(Instant::now());
        let password = if times.len() < 3 { "one" } else { "two" };
        std::future::ready(Ok::<_, Error>(Credentials::new(password).with_user("cdc")))
    };
    let builder = world.builder(&world.database.url(), &items()).await;
    let _follower = Running::from(builder.credentials(callback).connect().await.unwrap());
    world
        .write("DELETE FROM items WHERE id = 1", &["item:1"], &["item:2"])
        .await;

    world.sql("ALTER ROLE cdc PASSWORD 'two'").await;
    world
        .sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'cdc'")
        .await;
    world
        .write("DELETE FROM items WHERE id = 2", &["item:2"], &["item:3"])
        .await;
    let asked = asked.lock();
    assert_eq!(asked.len(), 3);
    assert!(asked[2] - asked[1] >= Duration::from_secs(2));
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_follower_outlasts_a_crash_of_postgres() {
    let mut postgres = Postgres::start();
    let world = World::on(&postgres, ITEMS).await;
    let _follower = world.follow(&items()).await;
    postgres.restart();
    world
        .write("DELETE FROM items WHERE id = 1", &["item:1"], &["item:2"])
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_user_with_few_rights_follows_over_tls_with_either_kind_of_password() {
    let (certificates, mut postgres) = (Certificates::generate(), Postgres::start());
    let world = World::on(&postgres, ITEMS).await;
    let read = |path| std::fs::read_to_string(path).unwrap();
    let pem = read(certificates.cert()) + &read(certificates.key());
    write_file(&world, "tls.pem", &pem).await;
    require_passwords(&world, "hostssl").await;
    for setting in [
        "ssl = on",
        "ssl_cert_file = 'tls.pem'",
        "ssl_key_file = 'tls.pem'",
    ] {
        world.sql(&format!("ALTER SYSTEM SET {setting}")).await;
    }
    world
        .sql("CREATE ROLE cdc LOGIN REPLICATION PASSWORD 'p@ss:%/é'")
        .await;
    postgres.restart();
    let url = world
        .database
        .url()
        .replace("postgres@", "cdc:p%40ss%3A%25%2F%C3%A9@");
    let verified = format!(
        "{url}?sslmode=verify-full&sslrootcert={}",
        certificates.ca()
    );

    let error = world
        .try_follow(&verified, &items())
        .await
        .unwrap_err()
        .to_string();
    world
        .sql(error.split('`').nth(1).expect("the statements to run"))
        .await;
    let follower = world.try_follow(&verified, &items()).await.unwrap();
    world
        .write("DELETE FROM items WHERE id = 1", &["item:1"], &["item:2"])
        .await;
    world.stop(follower).await;

    world
        .sql("SET password_encryption = md5; ALTER ROLE cdc PASSWORD 'p@ss:%/é'")
        .await;
    let _follower = world.try_follow(&url, &items()).await.unwrap();
    world
        .write("DELETE FROM items WHERE id = 2", &["item:2"], &["item:3"])
        .await;
}

#[tokio::test]
#[ignore = "needs PgBouncer, Postgres and Redis: run scripts/test"]
async fn a_pooler_is_refused_before_its_connections_are_changed() {
    let world = World::new(ITEMS).await;
    for ignored in ["extra_float_digits", "extra_float_digits,options"] {
        let setting = format!("ignore_startup_parameters={ignored}");
        let pooler = PgBouncer::start(Postgres::shared(), &[&setting]);
        let started = world
            .try_follow(&pooler.url(&world.database), &items())
            .await;
        let refusal = started.unwrap_err().to_string();
        assert!(refusal.contains("leads to a pooler"), "{refusal}");
    }
}
