//! An evictor's wait for the readers.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::control::{Control, epoch_text};
use super::scripts;
use crate::validity::{LEASE, Stamp};

/// Acknowledgements are published. Asking as well makes up for a lost subscription.
const POLL: Duration = Duration::from_millis(50);

/// Returns when every reader has applied the eviction at `at`, or has lost any lease that it had
/// before it. Call it after Redis has replied to the eviction, since that lease is timed from now.
pub(super) async fn wait_for(control: Arc<Control>, at: Stamp) {
    let mut acknowledged = control.acknowledged.subscribe();
    let all_applied = async {
        let _ = acknowledged
            .wait_for(|least| least.is_some_and(|least| least.has_reached(at)))
            .await;
    };
    let poll = async {
        loop {
            sleep(POLL).await;
            control.try_run::<()>(&scripts::CHECK, None::<u8>).await;
        }
    };
    let wait = async {
        tokio::select! {
            () = all_applied => {}
            () = poll => {}
        }
    };
    if timeout(LEASE, wait).await.is_err() {
        tokio::spawn(async move {
            control
                .try_run::<()>(&scripts::GIVE_UP, (epoch_text(at), at.position.0))
                .await;
        });
    }
}
