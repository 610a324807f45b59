//! The outbox behind PgBouncer in transaction mode.

use cache_tests::{PgBouncer, Postgres, Redis};
use futures_util::future::join_all;

use crate::{SCHEMA, Service, cache};

#[tokio::test]
#[ignore = "needs PgBouncer, Postgres and Redis: run scripts/test"]
async fn the_outbox_and_its_relay_work_through_pgbouncer() {
    let (redis, database) = (Redis::start(), Postgres::shared().database());
    database.sql(SCHEMA);
    let settings = [
        "default_pool_size=3",
        "max_prepared_statements=200",
        "ignore_startup_parameters=extra_float_digits",
    ];
    let pooler = PgBouncer::start(Postgres::shared(), &settings);
    let service = &Service::connect(cache("test", &redis.url()), &pooler.url(&database)).await;
    for migrated in join_all((0..5).map(|_| service.outbox.migrate())).await {
        migrated.unwrap();
    }

    service.fill(1).await;
    let write = async |id| {
        let body = async |tx: &mut sqlx::PgTransaction<'_>| service.set(tx, id, 5).await;
        service.outbox.transaction(body).await.unwrap();
    };
    join_all((0..50).map(write)).await;
    assert_eq!(service.get(1).await, 5);
    service.outbox_empties().await;

    service.fill(1).await;
    database.sql(
        "UPDATE items SET value = 6 WHERE id = 1;
         INSERT INTO cache_outbox (namespace, format, tags) VALUES ('test', 1, 'item:1')",
    );
    assert_eq!(service.eager_relay().deliver().await.unwrap(), 1);
    assert_eq!(service.get(1).await, 6);
}
