//! The backlog, as the `metrics` recorder sees it.

use std::sync::LazyLock;

use cache_tests::eventually;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::{World, everywhere, push_all};

static RECORDER: LazyLock<PrometheusHandle> =
    LazyLock::new(|| PrometheusBuilder::new().install_recorder().unwrap());

/// The value of `cache_write_behind_{name}` for one queue.
pub fn metric(name: &str, cache: &str, queue: &str) -> Option<f64> {
    let series = format!("cache_write_behind_{name}{{cache=\"{cache}\",name=\"{queue}\"}} ");
    let text = RECORDER.render();
    let value = text.lines().find_map(|line| line.strip_prefix(&series));
    value.map(|value| value.parse().unwrap())
}

everywhere! {
    the_backlog_shows_writes_that_hang_wait_or_are_set_aside,
}

async fn the_backlog_shows_writes_that_hang_wait_or_are_set_aside(world: World) {
    let cache = world.cache.namespace().unwrap_or("memory");
    let gauge = |name| metric(name, cache, "watched");
    let builder = world.cache.write_behind("watched").attempts(1);
    let (queue, flushes) = world.start(builder.batch_size(1)).await;
    push_all(&queue, &[(1, "a"), (1, "b"), (1, "c")]).await;
    let (failed, hanging) = (flushes.refuse().await, flushes.next().await);
    eventually("the backlog shows", || async {
        gauge("backlog") == Some(3.0) && gauge("oldest_age_seconds") > Some(0.5)
    })
    .await;
    hanging.accept();
    flushes.accept().await;
    queue.discard(&failed.id).await.unwrap();
    eventually("the backlog is gone", || async {
        gauge("backlog") == Some(0.0) && gauge("oldest_age_seconds") == Some(0.0)
    })
    .await;
}
