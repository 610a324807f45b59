//! Which reads each mutation evicts, from what the attributes declare.

mod audit;
mod registry;
mod render;

pub use audit::{Audit, audit};
pub use registry::{Declared, TargetType};
pub(crate) use registry::{ends_with, kinds_label, reads};
