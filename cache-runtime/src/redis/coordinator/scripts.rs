//! The scripts of the control state. Evicting and leasing must work when Redis is full.

crate::redis::connection::scripts! {
    CHECK = "#!lua flags=allow-oom\n" + "lua/control" + "lua/check";
    EVICT = "#!lua flags=allow-oom\n" + "lua/control" + "lua/evict";
    GIVE_UP = "#!lua flags=allow-oom\n" + "lua/control" + "lua/give_up";
    LEAVE = "#!lua flags=allow-oom\n" + "lua/control" + "lua/leave";
    REAP = "#!lua flags=allow-oom\n" + "lua/control" + "lua/reap";
    RECORD_KINDS = "#!lua flags=allow-oom\n" + "lua/control" + "lua/record_kinds";
    RENEW = "#!lua flags=allow-oom\n" + "lua/control" + "lua/renew";
    HOT_CLUSTERS = "" + "lua/hot_clusters";
    PERMISSIONS = "" + "lua/permissions";
}
