//! Asks Redis for the figures that go into the metrics.

use std::sync::Arc;

use tokio::time::timeout;

use super::link::{Effort, Link};
use super::{Remote, scripts};
use crate::observe::RedisStats;
use crate::validity::Stamp;

impl Remote {
    /// The servers' figures, and the head and the floor of the marks.
    pub fn survey(
        &self,
    ) -> impl Future<Output = (Option<RedisStats>, Option<(Stamp, u64)>)> + use<> {
        let (control, data) = (self.control.clone(), self.data.clone());
        async move {
            let state = control.try_run::<()>(&scripts::CHECK, None::<u8>).await;
            let marks = state.map(|(state, ())| (state.head, state.floor));
            (info(data).await, marks)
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
pub(super) fn add_info(stats: &mut RedisStats, info: &str) -> Option<()> {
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
