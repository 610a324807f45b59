//! Each way to pass a handle: which calls cache, and which writes keep their clusters uncached.

use cache_runtime::{Cache, cacheable, evicts};
use sea_orm::{DatabaseExecutor, TransactionTrait};
use sqlx::{Acquire, PgConnection, Postgres};

use crate::libraries::{on_diesel, on_sea_orm_2, on_sqlx_08, on_sqlx_09};
use crate::{Item, Library, World};

/// Whether the second of two calls is a hit.
macro_rules! caches {
    ($call:expr) => {{
        $call.await;
        let before = Cache::current().stats().memory_hits;
        $call.await;
        Cache::current().stats().memory_hits > before
    }};
}

/// Whether a write to this row has left it cacheable.
async fn is_cacheable(id: i32) -> bool {
    #[cacheable(cluster = Item(id), ttl = "1h")]
    async fn probe(id: i32) {}
    caches!(probe(id))
}

async fn with<L: Library>(test: impl AsyncFnOnce(L)) {
    let world = World::start(10).await;
    let pool = L::connect(&world.database.url()).await;
    Cache::memory().scope(test(pool)).await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn an_executor_that_is_a_pool_caches_and_evicts_plainly() {
    use on_sqlx_09::{Pool, get, set};
    with(async |pool: Pool| {
        assert!(caches!(get(&pool, 1)));
        set(&pool, 1, 5).await;
        assert_eq!(get(&pool, 1).await, 5);
        assert!(caches!(get(&pool, 1)));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn acquire_caches_for_a_pool_and_not_for_a_transaction() {
    #[cacheable(cluster = Item(id), ttl = "1h", skip(db))]
    async fn get<'a, A: Acquire<'a, Database = Postgres>>(db: A, id: i32) -> i32 {
        on_sqlx_09::select(&mut *db.acquire().await.unwrap(), id).await
    }
    with(async |pool: on_sqlx_09::Pool| {
        let mut tx = pool.begin().await.unwrap();
        assert!(caches!(get(&pool, 1)));
        assert!(!caches!(get(&mut tx, 1)));
    })
    .await;
}

macro_rules! a_connection_is_asked {
    ($test:ident, $library:ident, $connection:ty) => {
        #[tokio::test]
        #[ignore = "needs Postgres and Redis: run scripts/test"]
        async fn $test() {
            type Alias = $connection;
            #[cacheable(cluster = Item(id), ttl = "1h", skip(db))]
            async fn get(db: &mut Alias, id: i32) -> i32 {
                $library::select(db, id).await
            }
            #[evicts(Item(id))]
            async fn set(db: &mut Alias, id: i32) {
                $library::update(db, id, 5).await;
            }
            with(async |pool: $library::Pool| {
                let mut connection = pool.acquire().await.unwrap();
                set(&mut connection, 1).await;
                assert!(caches!(get(&mut connection, 1)));

                let mut tx = pool.begin().await.unwrap();
                assert!(!caches!(get(&mut tx, 1)));
                set(&mut tx, 2).await;
                assert!(!is_cacheable(2).await);
            })
            .await;
        }
    };
}

a_connection_is_asked!(a_connection_of_sqlx_09_is_asked, on_sqlx_09, PgConnection);
a_connection_is_asked!(
    a_connection_of_sqlx_08_is_asked,
    on_sqlx_08,
    sqlx_08::PgConnection
);

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_connection_of_diesel_outside_a_transaction_caches_and_evicts_plainly() {
    with(async |pool: on_diesel::Pool| {
        let mut connection = pool.get().await.unwrap();
        on_diesel::set(&mut connection, 1, 5).await;
        assert!(caches!(on_diesel::get(&mut connection, 1)));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn sea_orms_executor_and_an_optional_transaction_are_judged_by_what_they_hold() {
    use on_sea_orm_2::{Pool, select};
    #[cacheable(cluster = Item(id), ttl = "1h", skip(db))]
    async fn get(db: &DatabaseExecutor<'_>, id: i32) -> i32 {
        select(db, id).await
    }
    #[evicts(Item(id))]
    async fn touch(_tx: Option<&sea_orm::DatabaseTransaction>, id: i32) {}

    with(async |pool: Pool| {
        let tx = pool.begin().await.unwrap();
        assert!(caches!(get(&(&pool).into(), 1)));
        assert!(!caches!(get(&(&tx).into(), 1)));
        touch(None, 2).await;
        touch(Some(&tx), 3).await;
        assert_eq!(
            (is_cacheable(2).await, is_cacheable(3).await),
            (true, false)
        );
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn an_enum_of_a_pool_and_a_connection_leaves_nothing_stale_or_uncommitted() {
    use on_sqlx_09::{Pool, select, update};
    enum DbPool<'a> {
        Pool(&'a Pool),
        Connection(&'a mut PgConnection),
    }
    #[cacheable(cluster = Item(id), ttl = "1h", skip(db))]
    async fn get(db: &mut DbPool<'_>, id: i32) -> i32 {
        match db {
            DbPool::Pool(pool) => select(*pool, id).await,
            DbPool::Connection(connection) => select(&mut **connection, id).await,
        }
    }
    #[evicts(Item(id))]
    async fn set(db: &mut DbPool<'_>, id: i32) {
        if let DbPool::Connection(connection) = db {
            update(&mut **connection, id, 5).await;
        }
    }
    with(async |pool: Pool| {
        let outside = &mut DbPool::Pool(&pool);
        for (id, commits, expected) in [(1, true, 5), (2, false, 0)] {
            assert!(caches!(get(outside, id)));
            let mut tx = pool.begin().await.unwrap();
            set(&mut DbPool::Connection(&mut tx), id).await;
            assert_eq!(get(&mut DbPool::Connection(&mut tx), id).await, 5);
            assert_eq!(get(outside, id).await, 0);
            if commits {
                tx.commit().await.unwrap();
            }
            assert_eq!(get(outside, id).await, expected);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_write_that_returns_its_transaction_is_protected() {
    #[evicts(Item(1))]
    async fn begin_write(pool: &on_sqlx_09::Pool) -> sqlx::PgTransaction<'static> {
        let mut tx = pool.begin().await.unwrap();
        on_sqlx_09::update(&mut *tx, 1, 5).await;
        tx
    }
    with(async |pool| {
        let tx = begin_write(&pool).await;
        assert_eq!(on_sqlx_09::get(&pool, 1).await, 0);
        tx.commit().await.unwrap();
        assert_eq!(on_sqlx_09::get(&pool, 1).await, 5);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_synchronous_diesel_connection_is_asked() {
    use cache_runtime::{block_on, deferred, spawn_blocking};
    use diesel::{Connection, RunQueryDsl, sql_types::Integer};
    use diesel_async::{AsyncPgConnection, async_connection_wrapper::AsyncConnectionWrapper};

    // It implements diesel's own `Connection`, and needs no libpq.
    type Db = AsyncConnectionWrapper<AsyncPgConnection>;

    #[cacheable(cluster = Item(1), ttl = "1h", skip(db))]
    fn get(db: &mut Db) -> i32 {
        let value = diesel::dsl::sql::<Integer>("(SELECT value FROM items WHERE id = 1)");
        diesel::select(value).get_result(db).unwrap()
    }
    #[evicts(Item(1))]
    fn set(db: &mut Db, value: i32) {
        let update = diesel::sql_query("UPDATE items SET value = $1 WHERE id = 1");
        update.bind::<Integer, _>(value).execute(db).unwrap();
    }

    let world = World::start(10).await;
    let url = world.database.url();
    let test = move || {
        let [db, other] = &mut [(); 2].map(|()| Db::establish(&url).unwrap());
        set(db, 5);
        assert_eq!([get(db), get(db)], [5, 5]);
        assert_eq!(Cache::current().stats().memory_hits, 1);
        let rolled_back = db.transaction(|db| {
            diesel::sql_query("UPDATE items SET value = 6").execute(db)?;
            assert_eq!([get(db), get(other)], [6, 5]);
            Err::<(), _>(diesel::result::Error::RollbackTransaction)
        });
        assert!(rolled_back.is_err());
        let cache = Cache::current();
        let committed = async {
            db.transaction(|db| {
                set(db, 7);
                let racing_read = || block_on(cache.scope(async { get(other) }));
                let read = std::thread::scope(|threads| threads.spawn(racing_read).join());
                assert_eq!(read.unwrap(), 5);
                diesel::QueryResult::Ok(())
            })
        };
        block_on(deferred(committed)).unwrap();
        assert_eq!(get(other), 7);
    };
    let test = async { spawn_blocking(test).await };
    Cache::memory().scope(test).await.unwrap();
}
