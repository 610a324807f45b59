//! What the cache says about itself: counts, metrics, spans, the audit, samples and the test kit.

mod advice;
mod audit;
mod capture;
mod counts;
mod early;
mod kit;
mod metrics;
mod prometheus;
mod sampling;
mod secrets;

use std::time::Duration;

use cache_runtime::{Builder, Cache};

/// A cache on Redis that a slow machine does not push into an outage.
fn on_redis(url: &str, namespace: &str) -> Builder {
    let builder = Cache::builder().namespace(namespace).redis(url);
    builder.timeout(Duration::from_secs(10))
}
