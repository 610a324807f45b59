//! Getting commands to Redis: connections that come back by themselves, and batching.

mod batcher;
mod link;
mod request;
mod transport;

pub(crate) use batcher::Batcher;
pub(crate) use link::{Effort, Link};
pub(crate) use request::Request;
#[cfg(feature = "admin")]
pub(crate) use transport::Primary;
pub(crate) use transport::{
    BareSocket, Callbacks, Connection, Endpoint, SLOTS, Script, Subscription, back_off, slot,
};

/// Declares scripts, each a first line and then Lua files, named from the file that declares them.
/// Every script must be safe to run twice, since a cluster client may send it again.
macro_rules! scripts {
    ($($name:ident = $shebang:literal $(+ $file:literal)+;)*) => {$(
        pub(crate) static $name: std::sync::LazyLock<$crate::redis::connection::Script> =
            std::sync::LazyLock::new(|| {
                let source = concat!($shebang $(, include_str!(concat!($file, ".lua")))+);
                $crate::redis::connection::Script::new(source.into())
            });
    )*};
}
pub(crate) use scripts;
