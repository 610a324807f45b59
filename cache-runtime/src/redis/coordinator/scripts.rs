//! The scripts of the control state. Evicting and leasing must work when Redis is full.

use crate::redis::connection::scripts;

macro_rules! control_scripts {
    ($($name:ident = $operation:literal;)*) => {
        scripts! {$(
            $name = "#!lua flags=allow-oom\n" + "../connection/clock" + "lua/state" + "lua/marks"
                + "lua/control" + $operation;
        )*}
    };
}

control_scripts! {
    CHECK = "lua/check";
    CURSORS = "lua/cursors";
    EVICT = "lua/evict";
    LEAVE = "lua/leave";
    REAP = "lua/reap";
    RECORD_KINDS = "lua/record_kinds";
    RENEW = "lua/renew";
}

scripts! {
    CENSUS = "#!lua flags=allow-oom\n" + "../connection/clock" + "lua/census";
    PERMISSIONS = "#!lua flags=no-writes\n" + "../connection/clock" + "lua/permissions";
}
