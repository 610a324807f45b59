//! What the attributes declare: the static description of each function, which calls, metrics and
//! the audit all read.

mod function;
mod mutation;

pub use function::{Function, Site};
pub use mutation::Mutation;

/// One target in an attribute: the path of the type or function that makes it, or `""` if its
/// syntax shows none, and its source text.
#[derive(Debug)]
pub struct Mention(pub &'static str, pub &'static str);
