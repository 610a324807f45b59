//! The scripts of locks and cluster sets.

crate::redis::connection::scripts! {
    CLAIM = "" + "lua/claim";
    ENLIST = "" + "lua/enlist";
    GET_SMALL = "" + "lua/get_small";
    POP = "" + "lua/pop";
    SAMPLE = "" + "lua/sample";
    UNLINK = "" + "lua/unlink";
    UNLOCK = "" + "lua/unlock";
}
