//! Finding out whether Redis can be used: at start-up, and in the background during an outage.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::control::Control;
use super::link::{Effort, Link};
use super::scripts;
use crate::Error;

const PAUSE: Duration = Duration::from_millis(50);
/// Longer than a call's deadline, since connecting can take several round trips.
pub(super) const PROBE_LIMIT: Duration = Duration::from_millis(1200);
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const SENTINEL_PAUSE: Duration = Duration::from_millis(200);
/// An outage that resumes sooner is the same one, and is not logged again.
const SETTLED: Duration = Duration::from_secs(1);

/// Checks all that the cache will need.
pub(super) async fn verify(control: Arc<Control>, data: Arc<Link>) -> Result<(), Error> {
    let link = &control.link;
    let limit = link.timeout.max(CONNECT_LIMIT);
    probe(&control, &data, limit).await?;
    match timeout(limit, link.endpoint.subscribe(&link.channel)).await {
        Ok(subscribed) => subscribed.map(drop).map_err(|error| link.describe(&error)),
        Err(_) => Err(Error::Unreachable(format!(
            "{}: no answer to SUBSCRIBE",
            link.endpoint
        ))),
    }
}

/// Closes the breakers once Redis is back, and logs each outage once.
pub(super) async fn watch(control: Arc<Control>, data: Arc<Link>) {
    let namespace = &control.keys.namespace;
    let mut recovered: Option<Instant> = None;
    loop {
        sleep(PAUSE).await;
        let Some(down) = [&control.link, &data]
            .into_iter()
            .find(|link| !link.is_up())
        else {
            if recovered.take_if(|at| at.elapsed() > SETTLED).is_some() {
                tracing::info!(namespace, "Redis is back");
            }
            continue;
        };
        if recovered.is_none() {
            let error = down.last_error();
            tracing::warn!(namespace, %error, "calls run uncached, and evictions are queued, until Redis is back");
        }
        while probe(&control, &data, data.timeout.max(PROBE_LIMIT))
            .await
            .is_err()
        {
            sleep(PAUSE).await;
        }
        recovered = Some(Instant::now());
    }
}

/// A primary that Sentinel has replaced goes on accepting commands for some seconds.
pub(super) async fn follow_sentinel(control: Arc<Control>, data: Arc<Link>) {
    loop {
        sleep(SENTINEL_PAUSE).await;
        tokio::join!(control.link.follow_sentinel(), data.follow_sentinel());
    }
}

async fn probe(control: &Control, data: &Link, limit: Duration) -> Result<(), Error> {
    // In a cluster the two fail apart: the control keys' node may be up while another is not.
    let (control, data) = tokio::join!(probe_control(control, limit), probe_data(data, limit));
    control.and(data)
}

async fn probe_control(control: &Control, limit: Duration) -> Result<(), Error> {
    let (link, keys) = (&control.link, &control.keys);
    let args = &(&keys.channel, keys.lock(0));
    let forbidden: Vec<String> = link
        .run(Effort::Probe, limit, |mut connection| async move {
            connection
                .eval(&scripts::PERMISSIONS, &keys.control[..1], args)
                .await
        })
        .await?;
    if !forbidden.is_empty() {
        return Err(Error::Refused(format!(
            "{}: this user may not run {} on the keys `{}:*` and the channel `{}`",
            link.endpoint,
            forbidden.join(", "),
            keys.namespace,
            keys.channel,
        )));
    }
    control
        .run::<()>(Effort::Probe, limit, &scripts::CHECK, None::<u8>)
        .await?;
    link.close_breaker();
    control.wake.notify_one();
    Ok(())
}

async fn probe_data(link: &Link, limit: Duration) -> Result<(), Error> {
    let ping =
        |mut connection| async move { ::redis::cmd("PING").exec_async(&mut connection).await };
    link.run(Effort::Probe, limit, ping).await?;
    link.close_breaker();
    Ok(())
}
