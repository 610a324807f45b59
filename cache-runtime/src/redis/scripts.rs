//! The Lua scripts of entries, locks and the control state. Each is safe to run twice, since a
//! cluster client may send it again.

use std::sync::LazyLock;

use super::transport::Script;

macro_rules! scripts {
    ($($name:ident = $shebang:literal $(+ $file:literal)+;)*) => {$(
        pub(super) static $name: LazyLock<Script> = LazyLock::new(|| {
            Script::new(concat!($shebang $(, include_str!(concat!("lua/", $file, ".lua")))+).into())
        });
    )*};
}
#[cfg(feature = "admin")]
pub(super) use scripts;

// Evicting, leasing and cleaning up must work when Redis is full. Storing need not.
scripts! {
    CHECK = "#!lua flags=allow-oom\n" + "control" + "check";
    EVICT = "#!lua flags=allow-oom\n" + "control" + "evict";
    GIVE_UP = "#!lua flags=allow-oom\n" + "control" + "give_up";
    LEAVE = "#!lua flags=allow-oom\n" + "control" + "leave";
    REAP = "#!lua flags=allow-oom\n" + "control" + "reap";
    RECORD_KINDS = "#!lua flags=allow-oom\n" + "control" + "record_kinds";
    RENEW = "#!lua flags=allow-oom\n" + "control" + "renew";
    CENSUS = "" + "census";
    ENLIST = "" + "enlist";
    LOCK = "" + "lock";
    PERMISSIONS = "" + "permissions";
    POP = "" + "pop";
    UNLINK = "" + "unlink";
    UNLOCK = "" + "unlock";
}
