//! The same two functions in each library's own style.

use cache_runtime::{cacheable, evicts};

use crate::{Boxed, Item, Library, Repository, Sql, Style, Write};

const SELECT: &str = "SELECT value FROM items WHERE id = $1";
const UPDATE: &str = "UPDATE items SET value = $2 WHERE id = $1";

/// The body of a [`Write`]. `$db` is the transaction as `get` and `set` take it.
macro_rules! in_transaction {
    ($style:ident, $write:ident, $db:expr, $sql:expr) => {{
        let Write { id, old, value, .. } = $write;
        let seen = match $style {
            Style::Argument => {
                let before = get($db, id).await;
                set($db, id, value).await;
                (before, get($db, id).await)
            }
            Style::Hidden => {
                let mut repository = Repository($sql);
                let before = repository.get(id).await;
                repository.set(id, value).await;
                (before, repository.get(id).await)
            }
        };
        assert_eq!(seen, (old, value), "a transaction sees its own write");
        $write.before_end.await;
    }};
}

/// Implements `Sql` through the module's `select` and `update`.
macro_rules! sql {
    ($($type:ty => |$this:ident| $db:expr;)*) => {$(
        impl Sql for $type {
            fn select(&mut self, id: i32) -> Boxed<'_, i32> {
                let $this = self;
                Box::pin(async move { select($db, id).await })
            }

            fn update(&mut self, id: i32, value: i32) -> Boxed<'_, ()> {
                let $this = self;
                Box::pin(async move { update($db, id, value).await })
            }
        }
    )*};
}

/// The annotated functions, on a handle of this type.
macro_rules! annotated {
    ($db:ty) => {
        #[cacheable(cluster = Item(id), ttl = "1h", skip(db))]
        pub async fn get(db: $db, id: i32) -> i32 {
            select(db, id).await
        }

        #[evicts(Item(id))]
        pub async fn set(db: $db, id: i32, value: i32) {
            update(db, id, value).await;
        }
    };
}

macro_rules! end {
    ($tx:ident, $commits:expr) => {
        match $commits {
            true => $tx.commit().await.unwrap(),
            false => $tx.rollback().await.unwrap(),
        }
    };
}

macro_rules! sqlx {
    ($module:ident, $sqlx:ident) => {
        pub mod $module {
            pub use $sqlx::PgPool as Pool;
            use $sqlx::{PgExecutor, Postgres, Transaction};

            use super::*;

            pub async fn select(db: impl PgExecutor<'_>, id: i32) -> i32 {
                let query = $sqlx::query_scalar(SELECT).bind(id);
                query.fetch_one(db).await.unwrap()
            }

            pub async fn update(db: impl PgExecutor<'_>, id: i32, value: i32) {
                let query = $sqlx::query(UPDATE).bind(id).bind(value);
                query.execute(db).await.unwrap();
            }

            annotated!(impl PgExecutor<'_>);

            sql! {
                Pool => |pool| &*pool;
                Transaction<'_, Postgres> => |tx| &mut **tx;
            }

            impl Library for Pool {
                async fn connect(url: &str) -> Self {
                    Self::connect(url).await.unwrap()
                }

                async fn read(&self, style: Style, id: i32) -> i32 {
                    match style {
                        Style::Argument => get(self, id).await,
                        Style::Hidden => Repository(&mut self.clone()).get(id).await,
                    }
                }

                async fn write(&self, style: Style, write: Write) {
                    let mut tx = self.begin().await.unwrap();
                    in_transaction!(style, write, &mut *tx, &mut tx);
                    end!(tx, write.commits);
                }
            }
        }
    };
}

sqlx!(on_sqlx_08, sqlx_08);
sqlx!(on_sqlx_09, sqlx);

macro_rules! sea_orm {
    ($module:ident, $sea_orm:ident, $query:ident, $execute:ident) => {
        pub mod $module {
            pub use $sea_orm::DatabaseConnection as Pool;
            use $sea_orm::{
                ConnectOptions, ConnectionTrait, Database, DatabaseTransaction, DbBackend,
                Statement, TransactionTrait,
            };

            use super::*;

            pub async fn select(db: &impl ConnectionTrait, id: i32) -> i32 {
                let sql = Statement::from_sql_and_values(DbBackend::Postgres, SELECT, [id.into()]);
                let row = db.$query(sql).await.unwrap().unwrap();
                row.try_get_by_index(0).unwrap()
            }

            pub async fn update(db: &impl ConnectionTrait, id: i32, value: i32) {
                let values = [id.into(), value.into()];
                let sql = Statement::from_sql_and_values(DbBackend::Postgres, UPDATE, values);
                db.$execute(sql).await.unwrap();
            }

            annotated!(&impl ConnectionTrait);

            sql! {
                Pool => |pool| &*pool;
                DatabaseTransaction => |tx| &*tx;
            }

            impl Library for Pool {
                async fn connect(url: &str) -> Self {
                    Database::connect(ConnectOptions::new(url)).await.unwrap()
                }

                async fn read(&self, style: Style, id: i32) -> i32 {
                    match style {
                        Style::Argument => get(self, id).await,
                        Style::Hidden => Repository(&mut self.clone()).get(id).await,
                    }
                }

                async fn write(&self, style: Style, write: Write) {
                    let mut tx = self.begin().await.unwrap();
                    in_transaction!(style, write, &tx, &mut tx);
                    end!(tx, write.commits);
                }
            }
        }
    };
}

sea_orm!(on_sea_orm_1, sea_orm_1, query_one, execute);
sea_orm!(on_sea_orm_2, sea_orm, query_one_raw, execute_raw);

pub mod on_diesel {
    use diesel::result::Error;
    use diesel::{ExpressionMethods, QueryDsl};
    use diesel_async::pooled_connection::{AsyncDieselConnectionManager, deadpool};
    use diesel_async::{AsyncConnection, AsyncPgConnection, RunQueryDsl};

    use super::*;

    pub type Pool = deadpool::Pool<AsyncPgConnection>;

    diesel::table! {
        items (id) {
            id -> Integer,
            value -> Integer,
        }
    }

    async fn select(db: &mut AsyncPgConnection, id: i32) -> i32 {
        let row = items::table.find(id).select(items::value);
        row.first(db).await.unwrap()
    }

    async fn update(db: &mut AsyncPgConnection, id: i32, value: i32) {
        let update = diesel::update(items::table.find(id)).set(items::value.eq(value));
        update.execute(db).await.unwrap();
    }

    annotated!(&mut AsyncPgConnection);

    sql! {
        AsyncPgConnection => |db| db;
    }

    impl Library for Pool {
        async fn connect(url: &str) -> Self {
            let pool = Self::builder(AsyncDieselConnectionManager::new(url));
            pool.max_size(10).build().unwrap()
        }

        async fn read(&self, style: Style, id: i32) -> i32 {
            let mut db = self.get().await.unwrap();
            match style {
                Style::Argument => get(&mut db, id).await,
                Style::Hidden => Repository(&mut *db).get(id).await,
            }
        }

        async fn write(&self, style: Style, write: Write) {
            let (commits, mut db) = (write.commits, self.get().await.unwrap());
            let result = AsyncPgConnection::transaction(&mut db, async move |tx| {
                in_transaction!(style, write, &mut *tx, &mut *tx);
                commits.then_some(()).ok_or(Error::RollbackTransaction)
            });
            assert_eq!(result.await.is_ok(), commits);
        }
    }
}

pub mod on_tokio_postgres {
    use std::sync::{Arc, Mutex};

    use tokio_postgres::{Client, GenericClient, NoTls, Transaction};

    use super::*;

    /// The library has no pool of its own.
    #[derive(Clone)]
    pub struct Pool(String, Arc<Mutex<Vec<Client>>>);

    async fn select(db: &(impl GenericClient + Sync), id: i32) -> i32 {
        db.query_one(SELECT, &[&id]).await.unwrap().get(0)
    }

    async fn update(db: &(impl GenericClient + Sync), id: i32, value: i32) {
        db.execute(UPDATE, &[&id, &value]).await.unwrap();
    }

    annotated!(&(impl GenericClient + Sync));

    sql! {
        Client => |client| &*client;
        Transaction<'_> => |tx| &*tx;
    }

    impl Pool {
        async fn take(&self) -> Client {
            if let Some(client) = self.1.lock().unwrap().pop() {
                return client;
            }
            let (client, connection) = tokio_postgres::connect(&self.0, NoTls).await.unwrap();
            tokio::spawn(connection);
            client
        }
    }

    impl Library for Pool {
        async fn connect(url: &str) -> Self {
            Self(url.into(), Arc::default())
        }

        async fn read(&self, style: Style, id: i32) -> i32 {
            let mut client = self.take().await;
            let value = match style {
                Style::Argument => get(&client, id).await,
                Style::Hidden => Repository(&mut client).get(id).await,
            };
            self.1.lock().unwrap().push(client);
            value
        }

        async fn write(&self, style: Style, write: Write) {
            let mut client = self.take().await;
            let mut tx = client.transaction().await.unwrap();
            in_transaction!(style, write, &tx, &mut tx);
            end!(tx, write.commits);
            self.1.lock().unwrap().push(client);
        }
    }
}
