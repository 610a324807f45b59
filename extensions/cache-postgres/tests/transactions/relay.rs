//! Delivering the rows that writers left.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cache_postgres::Error;
use cache_runtime::Cache;
use cache_tests::eventually;
use futures_util::future::try_join_all;
use metrics::atomics::AtomicU64;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, SharedString, Unit};
use parking_lot::Mutex;

use crate::World;

impl World {
    /// Changes every item, and leaves outbox rows as a writer that died a minute ago would.
    fn leave(&self, rows: &str) {
        self.database.sql(&format!(
            "UPDATE items SET value = value + 1 WHERE id < 1000;
             INSERT INTO cache_outbox (namespace, format, tags, due_at)
             SELECT *, now() - interval '1 minute' FROM ({rows}) AS rows"
        ));
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn several_relays_deliver_their_own_namespace_and_leave_the_others() {
    let world = World::start().await;
    let World { writer, reader, .. } = &world;
    reader.fill(999).await;
    world.leave("VALUES ('other', 1, 'item:1')");
    world.leave("SELECT 'test', 1, 'item:' || generate_series(0, 999)");
    let backlog = reader.outbox.backlog().await.unwrap();
    let depths: Vec<_> = backlog.iter().map(|b| (&*b.namespace, b.depth)).collect();
    assert_eq!(depths, [("other", 1), ("test", 1_000)]);
    assert!(backlog[1].oldest_age >= Duration::from_secs(60));

    let relays = [writer, writer, reader].map(|service| service.eager_relay());
    let removed = try_join_all(relays.iter().map(|relay| relay.deliver())).await;
    assert_eq!(removed.unwrap().iter().sum::<u64>(), 1_000);
    assert_eq!(reader.get(999).await, 2);
    assert_eq!(reader.outbox_rows().await, ["other item:1"]);

    let unshared = reader.outbox.relay(&Cache::memory());
    assert!(matches!(unshared, Err(Error::NotShared)));
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_row_that_cannot_be_read_evicts_the_whole_namespace() {
    let world = World::start().await;
    let reader = &world.reader;
    for (value, row) in [(1, "2, 'item:7'"), (2, "1, 'item:7 item:100%'")] {
        reader.fill(1).await;
        world.leave(&format!("VALUES ('test', {row})"));
        assert_eq!(world.writer.eager_relay().deliver().await.unwrap(), 1);
        assert_eq!(reader.get(1).await, value);
    }
}

#[derive(Default)]
struct Gauges(Mutex<HashMap<String, Arc<AtomicU64>>>);

impl Gauges {
    fn get(&self, name: &str) -> Option<f64> {
        let gauge = self.0.lock().get(name)?.clone();
        Some(f64::from_bits(
            gauge.load(std::sync::atomic::Ordering::SeqCst),
        ))
    }
}

impl metrics::Recorder for Gauges {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.0.lock().entry(key.name().into()).or_default().clone())
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_running_relay_outlasts_errors_and_reports_its_backlog() {
    let gauges = Gauges::default();
    let _recording = metrics::set_default_local_recorder(&gauges);
    let world = World::start().await;
    let World { writer, reader, .. } = &world;
    reader.fill(1).await;
    world.database.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
         CREATE TRIGGER refuse BEFORE DELETE ON cache_outbox EXECUTE FUNCTION refuse()",
    );
    world.leave("VALUES ('test', 1, 'item:1'), ('test', 1, 'item:2'), ('other', 1, '*')");
    tokio::spawn(writer.outbox.relay(&writer.cache).unwrap().run());

    let backlog_is = async |depth| gauges.get("cache_outbox_backlog") == Some(depth);
    eventually("the backlog shows", || backlog_is(2.0)).await;
    assert!(gauges.get("cache_outbox_oldest_age_seconds") >= Some(60.0));
    eventually("it has tried twice", async || writer.evictions() >= 4).await;
    world.database.sql("DROP TRIGGER refuse ON cache_outbox");
    eventually("the backlog is gone", || backlog_is(0.0)).await;
    assert_eq!(gauges.get("cache_outbox_oldest_age_seconds"), Some(0.0));
    assert_eq!(reader.get(1).await, 1);
}
