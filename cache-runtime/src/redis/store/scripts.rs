//! The scripts of locks and cluster sets. A first line that is not given here is in the file.

crate::redis::connection::scripts! {
    CLAIM = "" + "lua/claim";
    ENLIST = "#!lua\n" + "../connection/clock" + "lua/enlist";
    GET_SMALL = "" + "lua/get_small";
    POP = "#!lua flags=allow-oom\n" + "../connection/clock" + "lua/pop";
    SAMPLE = "" + "lua/sample";
    UNLINK = "" + "lua/unlink";
    UNLOCK = "" + "lua/unlock";
}
