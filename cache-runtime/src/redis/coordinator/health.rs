//! Finding out whether Redis can be used: at start-up, after a failure, and during an outage.
//!
//! One failure proves little, so it only raises a link's alarm. A probe follows in the background,
//! and the breaker opens if that fails too. In a cluster the two links fail apart: leases and
//! evictions go on while the control keys' node is up, whatever the other nodes do.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::control::Control;
use super::scripts;
use crate::Error;
use crate::redis::connection::{Connection, Effort, Link};

const PAUSE: Duration = Duration::from_millis(50);
/// Longer than a call's deadline: connecting takes several round trips, and a second more if a node
/// of a cluster hangs.
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const SENTINEL_PAUSE: Duration = Duration::from_millis(200);
/// An outage that resumes sooner is the same one, and is not logged again.
const SETTLED: Duration = Duration::from_secs(1);

/// Why each link is down, if it is.
type Causes = [Option<Error>; 2];

/// Checks all that the cache will need.
pub(super) async fn verify(control: Arc<Control>, data: Arc<Link>) -> Result<(), Error> {
    let link = &control.link;
    let limit = link.timeout.max(CONNECT_LIMIT);
    tokio::try_join!(probe_control(&control, limit), probe_data(&data, limit))?;
    match timeout(limit, link.endpoint.subscribe(&link.channel)).await {
        // Redis 8 takes no subscriber while it is full. Polling does the work until there is room.
        Ok(Err(error)) if error.code() == Some("OOM") => Ok(()),
        Ok(subscribed) => subscribed.map(drop).map_err(|error| link.describe(&error)),
        Err(_) => Err(link.silence(limit)),
    }
}

/// Opens and closes the breakers, and logs each outage once.
pub(super) async fn watch(control: Arc<Control>, data: Arc<Link>) {
    let (causes, changes) = watch::channel(Causes::default());
    let tell = |index: usize, cause| causes.send_modify(|causes| causes[index] = cause);
    // A probe has a call's deadline, or a Redis too slow for any call would pass it.
    let limit = data.timeout;
    let tell_control = |cause| {
        tell(0, cause);
        control.wake.notify_one();
    };
    tokio::join!(
        tend(
            &control.link,
            || probe_control(&control, limit),
            tell_control
        ),
        tend(&data, || probe_data(&data, limit), |cause| tell(1, cause)),
        report(&control.keys.namespace, changes),
        follow_sentinel(&control.link, &data),
    );
}

async fn tend<F>(link: &Link, probe: impl Fn() -> F, tell: impl Fn(Option<Error>))
where
    F: Future<Output = Result<(), Error>>,
{
    loop {
        link.alarm.notified().await;
        let mut health = match link.is_up() {
            true => probe().await,
            false => Err(link.last_error()),
        };
        if health.is_ok() {
            continue;
        }
        while let Err(error) = health {
            link.open_breaker(&error);
            tell(Some(error));
            sleep(PAUSE).await;
            health = match link.reconnect(CONNECT_LIMIT).await {
                Ok(()) => probe().await,
                failure => failure,
            };
        }
        link.close_breaker();
        tell(None);
    }
}

async fn report(namespace: &str, mut causes: watch::Receiver<Causes>) {
    // `Some` during an outage: whether a refusal has been logged. Unlike silence, a refusal does
    // not end until somebody acts, so it is logged even if the outage began in another way.
    let mut outage: Option<bool> = None;
    let is_refusal = |error: &Error| matches!(error, Error::Refused(_));
    loop {
        let cause = causes.borrow_and_update().clone().into_iter().flatten();
        match cause.max_by_key(is_refusal) {
            Some(error) if outage < Some(is_refusal(&error)) => {
                outage = Some(is_refusal(&error));
                tracing::warn!(namespace, %error, "calls run uncached, and evictions are queued, until Redis is back");
            }
            None if outage.is_some() => {
                if timeout(SETTLED, causes.changed()).await.is_ok() {
                    continue;
                }
                outage = None;
                tracing::info!(namespace, "Redis is back");
            }
            _ => {}
        }
        let _ = causes.changed().await;
    }
}

/// A primary that Sentinel has replaced goes on accepting commands for some seconds.
async fn follow_sentinel(control: &Link, data: &Link) {
    while control.endpoint.has_sentinels() {
        sleep(SENTINEL_PAUSE).await;
        tokio::join!(control.follow_sentinel(), data.follow_sentinel());
    }
}

async fn probe_control(control: &Control, limit: Duration) -> Result<(), Error> {
    let (link, keys) = (&control.link, &control.keys);
    let pattern = &format!("{}:*", keys.namespace);
    let asked = link.run(Effort::Probe, limit, |mut connection| async move {
        let in_cluster = matches!(connection, Connection::Cluster(_));
        let args = (&keys.channel, pattern, in_cluster);
        let forbidden: Vec<String> = connection
            .eval(&scripts::PERMISSIONS, &keys.control[..1], args)
            .await?;
        if forbidden.is_empty() {
            link.endpoint
                .detect_shards(&mut connection, &keys.namespace)
                .await?;
        }
        Ok(forbidden)
    });
    let needs = format!("on the keys `{pattern}` and the channel `{}`", keys.channel);
    match asked.await {
        Ok(forbidden) if forbidden.is_empty() => {}
        Ok(forbidden) => {
            let (endpoint, forbidden) = (&link.endpoint, forbidden.join(", "));
            let reason = format!("{endpoint}: this user may not run {forbidden} {needs}");
            return Err(Error::Refused(reason.into()));
        }
        Err(Error::Refused(reason)) if reason.contains("permission") => {
            let reason = format!("{reason} (the cache runs EVAL and EVALSHA {needs})");
            return Err(Error::Refused(reason.into()));
        }
        Err(error) => return Err(error),
    }
    control
        .run::<()>(Effort::Probe, limit, None, &scripts::CHECK, None::<u8>)
        .await
        .map(drop)
}

/// Asks about the key that failed: in a cluster, only its node can say that the fault is over.
async fn probe_data(link: &Link, limit: Duration) -> Result<(), Error> {
    let command = &match link.suspect() {
        Some(key) => ::redis::cmd("EXISTS").arg(key).clone(),
        None => ::redis::cmd("PING"),
    };
    let ask = |mut connection| async move { command.exec_async(&mut connection).await };
    link.run(Effort::Probe, limit, ask).await?;
    link.clear_suspect();
    Ok(())
}
