//! A pointer that readers follow without writing to shared memory, and the freeing of its old values.
//!
//! This is the crate's only `unsafe`. A ready-made concurrent map keeps each entry behind a node of
//! its own, which costs a hit one more dependent load and an entry a sixth of its memory.

#![allow(unsafe_code)]

use std::any::Any;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use seize::{Collector, Guard, LocalGuard};

/// seize frees a batch only if it has as many items as there are threads in mid-read.
const BATCH: usize = 256;

/// The readers of some slots. Every slot must be used with one `Readers` only. This module is private
/// to the table, whose `Pinned` ensures that.
pub(super) struct Readers(Arc<Collector>);

/// While this lives, nothing that its thread has loaded is freed.
pub(super) struct Reading<'a>(LocalGuard<'a>);

/// Owns one count of an `Arc`, or is empty.
pub(super) struct Slot<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

/// What was in a slot. It borrows the slot's count.
pub(in crate::memory) struct Seen<'a, T>(ManuallyDrop<Arc<T>>, PhantomData<&'a T>);

type Values = Vec<Arc<dyn Any + Send + Sync>>;

/// What has left the slots. When this is dropped, so are the values: at once, or else by the last
/// reader that may have seen them.
pub(in crate::memory) struct Retired {
    collector: Arc<Collector>,
    values: Values,
}

impl Readers {
    pub fn new() -> Self {
        Self(Arc::new(Collector::new().batch_size(BATCH)))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn enter(&self) -> Reading<'_> {
        Reading(self.0.enter())
    }

    pub fn retired(&self) -> Retired {
        Retired {
            collector: self.0.clone(),
            values: Vec::new(),
        }
    }
}

impl<T: Send + Sync + 'static> Slot<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn load<'a>(&'a self, reading: &'a Reading<'_>) -> Option<Seen<'a, T>> {
        let pointer = reading.0.protect(&self.0, SeqCst);
        // SAFETY: the pointer is from `Arc::into_raw`. Its count is given up only when the slot is
        // dropped, which the borrow rules out, or through `Retired`, which waits for this reading.
        let value = (!pointer.is_null()).then(|| unsafe { Arc::from_raw(pointer) })?;
        Some(Seen(ManuallyDrop::new(value), PhantomData))
    }

    pub fn replace(&self, value: Option<Arc<T>>, retired: &mut Retired) {
        let new = value.map_or(ptr::null(), Arc::into_raw);
        let old = self.0.swap(new.cast_mut(), SeqCst);
        if !old.is_null() {
            // SAFETY: the swap has made the slot's count ours.
            retired.values.push(unsafe { Arc::from_raw(old) });
        }
    }
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        let pointer = *self.0.get_mut();
        if !pointer.is_null() {
            // SAFETY: the slot owns this count, and every `Seen` borrows the slot.
            drop(unsafe { Arc::from_raw(pointer) });
        }
    }
}

impl<'a, T> Seen<'a, T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&self) -> &'a T {
        // SAFETY: as in `load`, the value is alive for all of `'a`.
        unsafe { &*Arc::as_ptr(&self.0) }
    }
}

impl<T> Deref for Seen<'_, T> {
    type Target = Arc<T>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deref(&self) -> &Arc<T> {
        &self.0
    }
}

impl Retired {
    pub(super) fn is_for(&self, readers: &Readers) -> bool {
        Arc::ptr_eq(&self.collector, &readers.0)
    }
}

impl Drop for Retired {
    fn drop(&mut self) {
        if self.values.is_empty() {
            return;
        }
        let values = Box::into_raw(Box::new(std::mem::take(&mut self.values)));
        let guard = self.collector.enter();
        // SAFETY: the values have left their slots, so no later reading can load them from there,
        // and they are `Send`. This thread may still hold a reading of its own, which is safe:
        // readings nest, and `defer_retire` waits for the outermost. The items that fill up the batch
        // are never read.
        unsafe {
            guard.defer_retire(values, seize::reclaim::boxed);
            for _ in 2..BATCH {
                guard.defer_retire(ptr::null_mut::<()>(), |_, _| {});
            }
        }
        guard.flush();
    }
}
