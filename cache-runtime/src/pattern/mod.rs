//! Ways to read and write beyond the plain cached call. Each is built on the one fill path.

mod read_through;

pub use read_through::ReadThrough;
