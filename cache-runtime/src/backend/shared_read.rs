//! One reply of the store, which many calls wait for and each take their own record from.

use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::NoAnswer;
use crate::clock::{self, Instant};

/// Some records, in the buffer that they were read into.
pub(crate) struct Records {
    pub bytes: Bytes,
    /// `None` for a key that is missing.
    pub places: Vec<Option<Range<usize>>>,
}

/// The store's end. Dropping it first fails the reads.
pub(crate) struct SharedReply(Arc<Shared>);

/// A call's end, which is ready when the reply is.
pub(crate) struct SharedRead {
    shared: Arc<Shared>,
    place: usize,
    /// By the coarse clock.
    began: Instant,
    /// Where its waker is, once it has been polled.
    slot: Option<usize>,
}

struct Shared {
    records: OnceLock<Records>,
    /// `None` once they have been woken. Unlike a `Notify`'s list, it leads through no task's memory,
    /// which may be in another core's cache.
    wakers: Mutex<Option<Vec<Waker>>>,
}

impl SharedReply {
    pub fn with_capacity(reads: usize) -> Self {
        Self(Arc::new(Shared {
            records: OnceLock::new(),
            wakers: Mutex::new(Some(Vec::with_capacity(reads))),
        }))
    }

    /// A read of the record that will be at `place`.
    pub fn read(&self, place: usize) -> SharedRead {
        SharedRead {
            shared: self.0.clone(),
            place,
            began: clock::coarse(),
            slot: None,
        }
    }

    pub fn send(self, records: Records) {
        let _ = self.0.records.set(records);
    }
}

impl Drop for SharedReply {
    fn drop(&mut self) {
        let wakers = self.0.wakers.lock().take();
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

impl SharedRead {
    /// How long the reply has been awaited, if the coarse clock shows `now`. It may be off by a tick, but is never too short after a failure.
    #[inline]
    pub fn waited(&self, now: Instant) -> Duration {
        match self.shared.records.get() {
            Some(_) => now - self.began,
            None => clock::precise() - self.began,
        }
    }

    /// The record's bytes, or `None` if the key is missing. Ask once the read is ready.
    #[inline]
    pub fn bytes(&self) -> Result<Option<&[u8]>, NoAnswer> {
        let Records { bytes, places } = self.shared.records.get().ok_or(NoAnswer)?;
        let place = places.get(self.place).ok_or(NoAnswer)?;
        Ok(place.clone().and_then(|place| bytes.get(place)))
    }
}

impl Future for SharedRead {
    type Output = ();

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<()> {
        let Self { shared, slot, .. } = self.get_mut();
        if shared.records.get().is_some() {
            return Poll::Ready(());
        }
        let waker = task.waker().clone();
        let Some(wakers) = &mut *shared.wakers.lock() else {
            return Poll::Ready(());
        };
        match *slot {
            Some(slot) => wakers[slot] = waker,
            None => {
                *slot = Some(wakers.len());
                wakers.push(waker);
            }
        }
        Poll::Pending
    }
}
