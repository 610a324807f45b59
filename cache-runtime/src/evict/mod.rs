//! Evicting: what an `#[evicts]` call or `deferred` owes, and when it is paid.

mod change;
mod hold;
mod later;
mod mutation;
mod scope;

pub(crate) use change::{Change, Receipt};
pub(crate) use later::Later;
pub use mutation::{Mutation, Write, may_refill};
pub use scope::deferred;
pub(crate) use scope::{Collector, by_hand};
