//! Real servers and processes for tests, and the means to make them fail.
//!
//! Each server listens on a loopback port of its own and keeps its files in a
//! temporary directory. Both go when it is dropped, or when the test process dies.
//! Everything here blocks, and panics when it cannot do what it was asked.
//!
//! A test that needs a server is ignored with a reason, which plain `cargo test`
//! prints. `scripts/test` runs it, and then a missing server is a failure.
//!
//! ```no_run
//! #[test]
//! #[ignore = "needs Redis: run scripts/test"]
//! fn a_new_server_is_empty() {
//!     let redis = cache_tests::Redis::start();
//!     assert_eq!(redis.query::<u64>(&["DBSIZE"]), 0);
//! }
//! ```
//!
//! `CACHE_TEST_REDIS_SERVER` names a program to use in place of `redis-server`.
//! `CACHE_TEST_POSTGRES18` names the directory of Postgres 18's programs, and
//! `CACHE_TEST_PGBOUNCER` a PgBouncer of version 1.21 or later.
#![allow(clippy::test_attr_in_doctest)]

mod certificates;
mod child;
mod cluster;
mod distance;
mod gateway;
mod host;
#[cfg(doctest)]
mod manual;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod prometheus;
mod proxy;
mod requests;
mod sentinel;
mod server;
mod wait;

pub use certificates::Certificates;
pub use cluster::Cluster;
pub use distance::Distance;
pub use gateway::Gateway;
pub use host::Host;
pub use pgbouncer::PgBouncer;
pub use port::Port;
pub use postgres::{Database, Postgres};
pub use process::{Process, Role};
pub use prometheus::Prometheus;
pub use proxy::Proxy;
pub use sentinel::Sentinel;
pub use server::{Redis, Snapshot};
pub use wait::{PATIENCE, eventually, eventually_blocking};
