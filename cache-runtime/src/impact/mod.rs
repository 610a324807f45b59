//! Which reads each mutation evicts, from what the attributes declare.

mod audit;
mod render;

pub use audit::{Audit, audit};
