//! What the attributes declare: the static description of each function, which calls, metrics and
//! the audit all read.

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty)?) => $field:ident = $value:expr;)*) => {$(
        $(#[$doc])*
        pub const fn $name(mut self $(, $argument: $type)?) -> Self {
            self.$field = $value;
            self
        }
    )*};
}

mod function;
mod kinds;
mod mutation;
mod naming;
pub(crate) mod registry;
mod warning;

pub use function::{Function, Site};
pub(crate) use kinds::add_kinds_of;
pub use mutation::Mutation;
pub(crate) use mutation::Writer;
pub(crate) use naming::called_functions;
pub use registry::{Declared, TargetType};
pub(crate) use warning::Warning;

/// One target in an attribute: the path of the type or function that makes it, or `""` if its
/// syntax shows none, and its source text.
#[derive(Debug)]
pub struct Mention(pub &'static str, pub &'static str);
