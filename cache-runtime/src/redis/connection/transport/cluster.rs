//! The `redis` crate's cluster client, made to reach each node through our [`Dialer`].
//!
//! The client hands a new connection nothing of ours but the login. So the user name that it is given
//! is the name of a dialer, which has the real login.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ::redis::cluster::ClusterClient;
use ::redis::cluster_async::{ClusterConnection, Connect};
use ::redis::{
    AsyncConnectionConfig, ConnectionAddr, IntoConnectionInfo, RedisFuture, RedisResult,
};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::address::Address;
use super::dialer::{Dialer, misconfigured};
use super::session::Session;
use crate::fork::PerProcess;

/// How long a node that hangs can hold up the others.
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

fn dialers() -> &'static Mutex<Vec<Weak<Dialer>>> {
    static DIALERS: PerProcess<Mutex<Vec<Weak<Dialer>>>> = PerProcess::new();
    DIALERS.get_or_init(Mutex::default)
}

fn name(dialer: &Weak<Dialer>) -> String {
    format!("{:p}", dialer.as_ptr())
}

pub(super) async fn connect(
    dialer: &Arc<Dialer>,
    seed: &Address,
) -> RedisResult<ClusterConnection<Session>> {
    let Address::Tcp(host, port) = seed else {
        return Err(misconfigured(
            "a Redis Cluster cannot be reached through a Unix socket".into(),
        ));
    };
    let own = Arc::downgrade(dialer);
    // Waits double from 2 ms to 40 ms: about 0.4 s in all, for a slot to finish moving.
    let client = ClusterClient::builder([(host.as_str(), *port)])
        .username(name(&own))
        .retries(24)
        .retry_wait_formula(1, 2)
        .min_retry_wait(1)
        .max_retry_wait(40)
        .build()?;
    {
        let mut dialers = dialers().lock();
        dialers.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&own));
        dialers.push(own);
    }
    client.get_async_generic_connection().await
}

impl Connect for Session {
    fn connect_with_config<'a, T>(node: T, _: AsyncConnectionConfig) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        Box::pin(async move {
            let node = node.into_connection_info()?;
            let is_named = |dialer: &&_| node.redis_settings().username() == Some(&name(dialer));
            let dialer = dialers()
                .lock()
                .iter()
                .find(is_named)
                .and_then(Weak::upgrade);
            let (Some(dialer), ConnectionAddr::Tcp(host, port)) = (dialer, node.addr()) else {
                return Err(io::Error::other("the cache is gone").into());
            };
            let address = Address::Tcp(host.clone(), *port);
            let opened = timeout(CONNECT_LIMIT, Self::open(&dialer, &address)).await;
            opened.map_err(io::Error::from)?
        })
    }
}
