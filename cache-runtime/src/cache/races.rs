//! The hook by which the test kit reads between an eviction and what follows it.

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

/// Where a cache's writes pause after each eviction, while a test races them.
#[derive(Default)]
pub(crate) struct Races(pub Mutex<Option<mpsc::Sender<oneshot::Sender<()>>>>);

impl Races {
    /// Waits until the test has made its racing read. With no such test, it returns at once.
    pub async fn pause(&self) {
        let Some(test) = self.0.lock().clone() else {
            return;
        };
        let (resume, resumed) = oneshot::channel();
        if test.send(resume).await.is_ok() {
            let _ = resumed.await;
        }
    }
}
