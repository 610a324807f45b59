//! Loom's types, in the shape in which the runtime uses the real ones.

use std::sync::atomic::Ordering;

use loom::sync::{RwLockReadGuard, RwLockWriteGuard, atomic};

#[derive(Debug)]
pub struct AtomicU64(atomic::AtomicU64);

impl AtomicU64 {
    pub fn new(value: u64) -> Self {
        Self(value.into())
    }

    /// Loom reorders a write only with the atomic's latest access. Its own `fetch_update` begins
    /// with a load, which would hide the loads of other threads, so this one begins with a write.
    pub fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        update: impl FnMut(u64) -> Option<u64>,
    ) -> Result<u64, u64> {
        self.0.fetch_add(0, Ordering::Relaxed);
        self.0.fetch_update(set, fetch, update)
    }
}

impl From<u64> for AtomicU64 {
    fn from(value: u64) -> Self {
        Self::new(value)
    }
}

impl std::ops::Deref for AtomicU64 {
    type Target = atomic::AtomicU64;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub struct RwLock<T>(loom::sync::RwLock<T>);

impl<T> RwLock<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::RwLock::new(value))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap()
    }
}
