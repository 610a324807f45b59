//! Which reads each mutation evicts, from what the attributes declare.

mod audit;
mod kinds;
mod registry;
mod render;

pub use audit::{Audit, audit};
pub(crate) use kinds::add_kinds_of;
pub use registry::{Declared, TargetType};
pub(crate) use registry::{ends_with, kinds_label, reads};
