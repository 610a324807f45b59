//! Evicting: what an `#[evicts]` call or `deferred` owes, and when it is paid.

mod change;
mod collector;
mod debt;
mod hold;
mod later;
mod scope;
pub mod transaction;
mod write;

pub(crate) use change::{Change, Receipt};
pub(crate) use collector::Collector;
pub(crate) use later::Later;
pub(crate) use scope::by_hand;
pub use scope::deferred;
pub use write::{Write, may_refill};
