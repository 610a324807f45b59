//! An evicting call: what is evicted when a write scope ends, and when.
//!
//! `scope` gathers the facts, `decide` turns them into a plan, and `pending` carries it out.

mod change;
mod collector;
mod decide;
mod delayed;
mod hold;
mod pending;
mod request;
mod scope;
pub mod transaction;
mod write;

pub(crate) use change::{Change, Receipt};
pub(crate) use collector::Collector;
pub(crate) use decide::Commit;
pub(crate) use delayed::DelayedEvictions;
pub(crate) use request::RequestState;
pub(crate) use scope::by_hand;
pub use scope::deferred;
pub use write::{Write, refill};
