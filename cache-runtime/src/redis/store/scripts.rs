//! The scripts of locks and cluster sets. Each one's first line is in its file.

crate::redis::connection::scripts! {
    ENLIST = "" + "lua/enlist";
    LOCK = "" + "lua/lock";
    POP = "" + "lua/pop";
    UNLINK = "" + "lua/unlink";
    UNLOCK = "" + "lua/unlock";
}
