//! Caching for services, in memory and on Redis, with one promise: **once an eviction has
//! returned, no later call in any process sees the old value.**
//!
//! Reads say which [clusters](trait@Cluster) their results belong to, and writes say which they change:
//!
//! ```
//! use cache_runtime::{Cluster, cacheable, evicts};
//! # static NAME: std::sync::Mutex<&str> = std::sync::Mutex::new("Apollo");
//!
//! #[derive(Cluster)]
//! struct Project(u64);
//!
//! #[cacheable(cluster = Project(id), ttl = "5m")]
//! async fn name(id: u64) -> String {
//!     NAME.lock().unwrap().to_string()
//! }
//!
//! #[evicts(Project(id))]
//! async fn rename(id: u64, name: &'static str) {
//!     *NAME.lock().unwrap() = name;
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! assert_eq!(name(42).await, "Apollo");
//! rename(42, "Artemis").await;
//! assert_eq!(name(42).await, "Artemis");
//! # }
//! ```
//!
//! That needs no set-up, and caches in this process. [`Cache`] shows how to share it through Redis.
//! The manual is the folder `docs` of the repository.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `redis` (default) | Sharing through Redis |
//! | `bloom`, `write-behind` (default) | The Bloom filter, and write-behind queues |
//! | `chrono`, `jiff`, `rust_decimal`, `serde_json`, `time`, `url`, `uuid` | That crate's types as keys |
//! | `tonic` | Caching the message of a `tonic::Response` |
//! | `sqlx`, `sqlx-08`, `diesel`, `diesel-async`, `sea-orm` | Caching through that library's connections, while [no transaction is open](DatabaseHandle) |
//! | `bincode`, `json` | That [`codec`] for values |
//! | `admin` | What `cachectl` does, as a library |
//! | `journal` | A shared list, for extensions that keep an index of their own |

// The parts that only a default feature calls stay compiled, and so checked, without it.
#![cfg_attr(
    not(all(feature = "bloom", feature = "redis", feature = "write-behind")),
    allow(dead_code, unused_imports)
)]

// Lets this crate's own tests use the macros.
extern crate self as cache_runtime;

// A module imports only from its own group and those above it. `tests/layers.rs` rules out cycles.

// Building blocks, which know nothing of a cache.
mod announcement;
mod blocking;
mod clock;
#[cfg(feature = "redis")]
mod credentials;
mod deadline;
mod error;
mod fork;
mod key;
mod once_map;
mod random;
mod read_mostly;
mod settings;
mod sync;
mod tls;
mod value;
mod worker;

// Clusters, and what is done with them in one process.
mod cluster;
#[allow(missing_docs, reason = "its public types are for generated code")]
mod declared;
#[allow(missing_docs, reason = "some public types are for generated code")]
mod handle;
mod memory;
mod observe;
mod validity;

// What a cache is made of.
mod backend;
#[allow(missing_docs, reason = "its public types are for generated code")]
mod entry;
#[cfg(feature = "redis")]
mod redis;
mod singleflight;

mod cache;

mod context;

// A call that evicts, and a cached one.
#[allow(missing_docs, reason = "its public types are for generated code")]
mod evict;
#[allow(missing_docs, reason = "its public types are for generated code")]
mod load;

// What is built on those. The modules above name none of these.
#[cfg(feature = "admin")]
pub mod admin;
#[cfg(feature = "bloom")]
mod bloom;
pub mod extension;
mod impact;
#[cfg(feature = "journal")]
pub mod journal;
mod pattern;
pub mod testing;
#[cfg(feature = "write-behind")]
pub mod write_behind;

#[doc(hidden)]
#[path = "expansion/mod.rs"]
#[allow(missing_docs)]
pub mod __private;

pub use blocking::block_on;
#[cfg(feature = "bloom")]
pub use bloom::{BloomFilter, Scan};
pub use cache::{Builder, Cache};
pub use cache_macros::{CacheKey, Cluster, cacheable, evicts};
pub use cluster::{All, Cluster, Kind, Tag, Target, Targets, each};
pub use context::{bypass, depends_on, spawn, spawn_blocking, was_hit};
#[cfg(feature = "redis")]
pub use credentials::Credentials;
pub use error::{Cause, Error, Unavailable};
pub use evict::{deferred, transaction};
pub use handle::DatabaseHandle;
pub use impact::{Audit, audit};
pub use key::{CacheKey, KeyWriter};
pub use observe::{RedisStats, Stats, Worker, WorkerState};
pub use pattern::{EntryHandle, Progress, ReadThrough, WarmUp};
pub use value::codec;
