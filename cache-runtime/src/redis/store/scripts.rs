//! The scripts of locks and cluster sets. Each one's first line is in its file.

crate::redis::connection::scripts! {
    ENLIST = "" + "lua/enlist";
    GET_SMALL = "" + "lua/get_small";
    LOCK = "" + "lua/lock";
    POP = "" + "lua/pop";
    SAMPLE = "" + "lua/sample";
    UNLINK = "" + "lua/unlink";
    UNLOCK = "" + "lua/unlock";
}
