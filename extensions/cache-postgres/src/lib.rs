//! Evictions that follow Postgres commits, for [`cache_runtime`].

mod error;

pub use error::Error;
