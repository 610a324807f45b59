//! The scripts of locks and cluster sets. A first line that is not given here is in the file.

crate::redis::connection::scripts! {
    ENLIST = "#!lua\n" + "../connection/clock" + "lua/enlist";
    GET_SMALL = "" + "lua/get_small";
    LOCK = "" + "lua/lock";
    POP = "#!lua flags=allow-oom\n" + "../connection/clock" + "lua/pop";
    SAMPLE = "" + "lua/sample";
    UNLINK = "" + "lua/unlink";
    UNLOCK = "" + "lua/unlock";
}
