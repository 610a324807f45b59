//! Evictions that follow Postgres commits, for [`cache_runtime`].
//!
//! - [`transaction()`] commits or rolls back, and then evicts.
//! - An [`Outbox`] does the same, and its evictions survive a crash or an outage of Redis.
//! - With the feature `cdc`, a `cdc::Follower` evicts for every change to a table, whoever made it.

#[cfg(feature = "cdc")]
pub mod cdc;
mod error;
mod outbox;
mod transaction;

pub use error::Error;
pub use outbox::{Backlog, Outbox, Relay};
pub use transaction::transaction;

// The README's example is on sqlx, so it is compiled here.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/transactions.md")]
mod transactions_manual {}
