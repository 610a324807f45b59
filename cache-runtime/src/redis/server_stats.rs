//! Asks Redis for the figures that go into the metrics.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::coordinator::{Control, scripts};
use crate::clock;
use crate::observe::{Observer, RedisStats};
use crate::redis::connection::{Effort, Link};

const FIRST_POLL: Duration = Duration::from_secs(2);
const PERIOD: Duration = Duration::from_secs(15);

/// Reads the servers' figures, and the head and the floor of the marks, until the cache has ended.
pub(super) fn poll(
    control: &Arc<Control>,
    data: &Arc<Link>,
    observer: &Arc<Observer>,
) -> impl Future<Output = Option<()>> + use<> {
    let (control, data) = (Arc::downgrade(control), Arc::downgrade(data));
    let observer = Arc::downgrade(observer);
    async move {
        let mut pause = FIRST_POLL;
        loop {
            sleep(std::mem::replace(&mut pause, PERIOD)).await;
            let control = control.upgrade().filter(|c| !c.view.lease.has_ended())?;
            let state = control.try_run::<()>(&scripts::CHECK, None::<u8>).await;
            let stats = info(data.upgrade()?).await;
            let observer = observer.upgrade()?;
            let mut server = observer.server.lock();
            server.stats = stats;
            if let Some((state, ())) = state {
                server.note(clock::precise(), state.head.stamp, state.floor);
            }
        }
    }
}

/// Outside `Link::run`, so that a node which is slow to answer costs no call its connection.
async fn info(link: Arc<Link>) -> Option<RedisStats> {
    let connected = link.run(Effort::Light, link.timeout, |connection| async {
        Ok(connection)
    });
    let mut connection = connected.await.ok()?;
    let mut stats = RedisStats::default();
    let primaries = timeout(link.timeout, connection.primaries()).await;
    for primary in primaries.ok()?.ok()? {
        let command = ::redis::cmd("INFO");
        let info = connection.on_primary::<String>(&primary, &command);
        let info = timeout(link.timeout, info).await.ok()?.ok()?;
        add_info(&mut stats, &info)?;
    }
    Some(stats)
}

/// Adds one server's reply to `INFO`.
pub(crate) fn add_info(stats: &mut RedisStats, info: &str) -> Option<()> {
    for (name, value) in info.lines().filter_map(|line| line.split_once(':')) {
        let (sum, value) = match (name, value.strip_prefix("keys=")) {
            ("used_memory", _) => (&mut stats.memory, value),
            ("maxmemory", _) => (&mut stats.max_memory, value),
            ("evicted_keys", _) => (&mut stats.dropped_keys, value),
            (_, Some(counts)) => (&mut stats.keys, counts.split(',').next()?),
            _ => continue,
        };
        *sum = sum.saturating_add(value.parse().ok()?);
    }
    Some(())
}
