//! Ways to read and write beyond the plain cached call. Each is built on the one fill path.

mod handle;
mod read_through;
mod warm_up;

pub use handle::EntryHandle;
pub use read_through::ReadThrough;
pub use warm_up::{Progress, WarmUp};
