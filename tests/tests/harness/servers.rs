use cache_tests::{Cluster, Postgres, Redis, Sentinel};

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_server_restarts_empty_or_from_a_snapshot() {
    let mut redis = Redis::with(&["requirepass secret"]);
    redis.command(&["SET", "a", "old"]);
    let snapshot = redis.snapshot();
    redis.pause();
    redis.restart();
    assert_eq!(redis.query::<u64>(&["DBSIZE"]), 0);
    redis.restart_from(&snapshot);
    assert_eq!(redis.query::<String>(&["GET", "a"]), "old");
}

#[test]
#[should_panic = "no-such-setting"]
#[ignore = "needs Redis: run scripts/test"]
fn a_server_that_cannot_start_shows_its_log() {
    Redis::with(&["no-such-setting 1"]);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_promoted_replica_has_the_data_and_takes_writes() {
    let primary = Redis::start();
    primary.command(&["SET", "a", "1"]);
    let replica = primary.replica();
    replica.promote();
    assert_eq!(replica.query::<u64>(&["INCR", "a"]), 2);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_forced_failover_promotes_the_replica() {
    let sentinel = Sentinel::start();
    sentinel.failover();
    assert_eq!(sentinel.primary().port(), sentinel.servers[1].port());
    assert_eq!(sentinel.primary().info("role").unwrap(), "master");
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_slot_moves_round_the_cluster_with_its_keys() {
    let cluster = Cluster::start();
    let slot = cluster.slot("a");
    let first = cluster.owner(slot);
    cluster.nodes[first].command(&["MSET", "{a}1", "1", "{a}2", "2"]);
    assert_eq!(cluster.used_slots(), [slot]);
    for step in 1..=4 {
        cluster.migrate(slot);
        let owner = cluster.owner(slot);
        assert_eq!(owner, (first + step) % 3);
        assert_eq!(
            cluster.nodes[owner].query::<(u8, u8)>(&["MGET", "{a}1", "{a}2"]),
            (1, 2)
        );
    }
}

#[test]
#[ignore = "needs Postgres: run scripts/test"]
fn databases_are_separate_and_survive_a_restart() {
    let mut postgres = Postgres::start();
    let (first, second) = (postgres.database(), postgres.database());
    first.sql("CREATE TABLE t AS SELECT 7");
    postgres.restart();
    assert_eq!(first.sql("TABLE t"), "7");
    assert_eq!(second.sql("SELECT to_regclass('t') IS NULL"), "t");
    assert_eq!(first.sql("SHOW wal_level"), "logical");
}
