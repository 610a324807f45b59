//! What `validity` synchronises with. `tests/tests/models` compiles it with loom's types instead.

pub(crate) use std::sync::atomic::AtomicU64;

pub(crate) use parking_lot::RwLock;
