//! Writes that Redis lost and that no living process could give back.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use metrics::Label;

use crate::Error;

const LOST: &str = "cache_write_behind_lost_total";

pub(super) struct Losses {
    /// The cache's label, and the queue's name.
    pub labels: [Label; 2],
    total: AtomicU64,
    /// The total at the end of the last drain.
    reported: AtomicU64,
}

impl Losses {
    pub fn new(cache: Label, queue: &str) -> Self {
        Self {
            labels: [cache, Label::new("name", queue.to_owned())],
            total: AtomicU64::new(0),
            reported: AtomicU64::new(0),
        }
    }

    #[cfg(feature = "redis")]
    pub fn record(&self, count: u64) {
        if count > 0 {
            self.total.fetch_add(count, SeqCst);
            tracing::error!(
                queue = ?self.labels[1].value(),
                count,
                "write-behind writes may be lost: Redis lost data, and their process has not given them back in time"
            );
        }
    }

    /// Publishes the counter even while it is 0, so that its first increase shows.
    pub fn publish(&self) {
        metrics::describe_counter!(
            LOST,
            "Writes that Redis lost and no process gave back in time."
        );
        metrics::counter!(LOST, self.labels.iter()).absolute(self.total.load(SeqCst));
    }

    /// Fails a drain if writes were lost that no drain had reported when this one began.
    pub async fn report(
        &self,
        drain: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let reported = self.reported.load(SeqCst);
        let drained = drain.await;
        let total = self.total.load(SeqCst);
        self.reported.fetch_max(total, SeqCst);
        match total - reported {
            0 => drained,
            lost => Err(Error::WritesLost(lost)),
        }
    }
}
