//! The freeing of what has left the table.
//!
//! papaya keeps what a thread removes in that thread's own batch, which no other thread can flush:
//! a thread that goes idle would hold its entries for ever. So every write goes through one owned
//! guard, whose batch belongs to no thread.

use std::cell::Cell;
use std::sync::Arc;

use papaya::HashMap;
use seize::{Collector, Guard, OwnedGuard};

/// A flush interrupts every running thread, so small entries wait for company.
const MAX_WAITING_BYTES: usize = 64 << 10;

/// seize flushes a batch only if it has as many items as there are threads in mid-read.
const PADDING: usize = 128;

self_cell::self_cell!(
    struct Pinned {
        owner: Arc<Collector>,
        #[covariant]
        dependent: OwnedGuard,
    }
);

/// What has left the table since the last flush. None of it is dropped before this is, and then it
/// is dropped at once, or else by the last reader that may have seen it.
pub(super) struct Retired {
    pinned: Pinned,
    bytes: Cell<usize>,
}

impl Retired {
    pub(super) fn guard(&self) -> &OwnedGuard<'_> {
        self.pinned.borrow_dependent()
    }

    /// Notes that this many more bytes wait to be freed.
    pub(super) fn add(&self, bytes: usize) {
        self.bytes.update(|sum| sum.saturating_add(bytes));
    }
}

pub(super) struct Reclaimer {
    collector: Arc<Collector>,
    /// Each write to it adds an item to the batch.
    padding: HashMap<(), ()>,
    due_at_bytes: usize,
}

impl Reclaimer {
    pub(super) fn new(capacity_bytes: usize) -> Self {
        // Large enough that seize seldom flushes of its own accord.
        let collector = Arc::new(Collector::new().batch_size(MAX_WAITING_BYTES / super::OVERHEAD));
        let padding = HashMap::builder().shared_collector(Arc::clone(&collector));
        Self {
            collector,
            padding: padding.build(),
            due_at_bytes: MAX_WAITING_BYTES.min(capacity_bytes / 8),
        }
    }

    pub(super) fn collector(&self) -> Arc<Collector> {
        Arc::clone(&self.collector)
    }

    pub(super) fn begin(&self) -> Retired {
        Retired {
            pinned: Pinned::new(self.collector(), |collector| collector.enter_owned()),
            bytes: Cell::new(0),
        }
    }

    pub(super) fn is_due(&self, retired: &Retired) -> bool {
        retired.bytes.get() > self.due_at_bytes
    }

    /// Must come before the next [`Self::begin`], whose guard would hold this batch back too.
    pub(super) fn flush(&self, retired: &Retired) {
        for _ in 0..PADDING {
            self.padding.insert((), (), retired.guard());
        }
        retired.guard().flush();
    }
}
