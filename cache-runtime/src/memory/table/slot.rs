//! A pointer that readers follow without writing to shared memory, and the freeing of its old values.
//!
//! A ready-made concurrent map keeps each entry behind a node of
//! its own, which costs a hit one more dependent load and an entry a sixth of its memory.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};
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

/// A shared owner that is one pointer wide.
///
/// # Safety
///
/// `from_raw` must give back the owner that `into_raw` took. A copy of it that is made in that way and
/// never dropped must be usable, on any thread, for as long as the owner lives.
pub(crate) unsafe trait ThinPointer: Clone + Send + Sync + 'static {
    fn into_raw(self) -> NonNull<()>;

    /// # Safety
    ///
    /// The pointer must come from `into_raw`, and only one of the owners made from it may be dropped.
    unsafe fn from_raw(pointer: NonNull<()>) -> Self;
}

// SAFETY: these are the terms of `Arc::into_raw` and `Arc::from_raw`.
unsafe impl<T: Send + Sync + 'static> ThinPointer for Arc<T> {
    fn into_raw(self) -> NonNull<()> {
        let pointer = NonNull::new(Arc::into_raw(self).cast_mut());
        pointer.expect("an `Arc` is never null").cast()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn from_raw(pointer: NonNull<()>) -> Self {
        // SAFETY: the caller has promised the same.
        unsafe { Arc::from_raw(pointer.cast().as_ptr()) }
    }
}

/// Holds one owner, or is empty.
pub(super) struct Slot<P: ThinPointer>(AtomicPtr<()>, PhantomData<P>);

/// What was in a slot. It borrows the slot's count.
pub(crate) struct Seen<'a, P>(ManuallyDrop<P>, PhantomData<&'a P>);

type Values = Vec<Box<dyn Send>>;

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

impl<P: ThinPointer> Slot<P> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn load<'a>(&'a self, reading: &'a Reading<'_>) -> Option<Seen<'a, P>> {
        let pointer = NonNull::new(reading.0.protect(&self.0, SeqCst))?;
        // SAFETY: the pointer is from `into_raw`. Its count is given up only when the slot is
        // dropped, which the borrow rules out, or through `Retired`, which waits for this reading.
        let value = unsafe { P::from_raw(pointer) };
        Some(Seen(ManuallyDrop::new(value), PhantomData))
    }

    pub fn replace(&self, value: Option<P>, retired: &mut Retired) {
        let new = value.map_or(ptr::null_mut(), |value| value.into_raw().as_ptr());
        if let Some(old) = NonNull::new(self.0.swap(new, SeqCst)) {
            // SAFETY: the swap has made the slot's count ours.
            retired.values.push(Box::new(unsafe { P::from_raw(old) }));
        }
    }
}

impl<P: ThinPointer> Default for Slot<P> {
    fn default() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }
}

impl<P: ThinPointer> Drop for Slot<P> {
    fn drop(&mut self) {
        if let Some(pointer) = NonNull::new(*self.0.get_mut()) {
            // SAFETY: the slot owns this count, and every `Seen` borrows the slot.
            drop(unsafe { P::from_raw(pointer) });
        }
    }
}

impl<'a, T> Seen<'a, Arc<T>> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&self) -> &'a T {
        // SAFETY: as in `load`, the value is alive for all of `'a`.
        unsafe { &*Arc::as_ptr(&self.0) }
    }
}

impl<P> Deref for Seen<'_, P> {
    type Target = P;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deref(&self) -> &P {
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
