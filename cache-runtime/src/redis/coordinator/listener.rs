//! The namespace's channel. Its messages only make things happen sooner, so any may be lost.
//!
//! | Message | Meaning |
//! |---|---|
//! | `w` | there are new marks |
//! | `a<epoch, 16 hex digits><position>` | every reader has applied this position |
//! | `l<hash, 16 hex digits>` | a lock that somebody waits for was released |
//! | `c<id, 16 hex digits><round>` | an operator asks which clusters are hot |

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::control::Control;
use super::hot_clusters;
use crate::observe::Observer;
use crate::redis::store::Locks;
use crate::validity::{Epoch, Position, Stamp};

const SUBSCRIBE_LIMIT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn listen(control: Arc<Control>, locks: Arc<Locks>, observer: Arc<Observer>) {
    let link = &control.link;
    loop {
        let subscribe = timeout(
            link.timeout.max(SUBSCRIBE_LIMIT),
            link.endpoint.subscribe(&link.channel),
        );
        if let Ok(Ok(mut subscription)) = subscribe.await {
            control.wake.notify_one();
            locks.wake_all();
            while let Some(message) = subscription.next().await {
                handle(&control, &locks, &observer, &message);
            }
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

fn handle(
    control: &Arc<Control>,
    locks: &Locks,
    observer: &Observer,
    message: &[u8],
) -> Option<()> {
    let (kind, rest) = str::from_utf8(message).ok()?.split_at_checked(1)?;
    let hex = || u64::from_str_radix(rest.get(..16)?, 16).ok();
    match kind {
        "w" => control.wake.notify_one(),
        "a" => control.acknowledge(Stamp {
            epoch: Epoch(hex()?),
            position: Position(rest.get(16..)?.parse().ok()?),
        }),
        "l" => locks.wake(hex()?),
        "c" => hot_clusters::answer(control, observer, hex()?, rest.get(16..)?.parse().ok()?),
        _ => {}
    }
    Some(())
}
