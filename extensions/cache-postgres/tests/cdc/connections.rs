//! Logins, TLS and outages.

use cache_tests::{Certificates, PgBouncer};

use crate::*;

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
    // The server writes its own files, so that it owns them.
    let hba = "host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 md5";
    for (file, text) in [("tls.pem", pem.as_str()), ("pg_hba.conf", hba)] {
        world
            .sql(&format!(
                "COPY (SELECT string_to_table('{text}', E'\\n')) TO PROGRAM 'cat > {file}'"
            ))
            .await;
    }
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
