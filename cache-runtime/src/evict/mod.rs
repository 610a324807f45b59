//! An evicting call: what is evicted when a write scope ends, and when.
//!
//! `scope` gathers the facts, `decide` turns them into a plan, and `scope` then carries that out.

mod cache;
mod decide;
mod request;
mod scope;
pub mod transaction;
mod write;

pub use scope::deferred;
pub use write::{Write, refill};
