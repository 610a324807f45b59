//! One connection type for a single server and for a Redis Cluster.

use std::sync::Arc;

use ::redis::aio::ConnectionLike;
use ::redis::cluster_async::ClusterConnection;
use ::redis::cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo, SingleNodeRoutingInfo};
use ::redis::{
    Cmd, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisFuture, RedisResult,
    ServerErrorKind, ToRedisArgs, Value, from_redis_value,
};

use super::address::Address;
use super::session::Session;

pub(crate) const SLOTS: u16 = 16384;

/// Clones share their sockets. A cluster may be sent a command more than once.
#[derive(Clone)]
pub(crate) enum Connection {
    Single(Session, Arc<Address>),
    Cluster(ClusterConnection<Session>),
}

/// A Lua script and its digest.
pub(crate) struct Script {
    source: String,
    digest: String,
}

impl Script {
    pub(crate) fn new(source: String) -> Self {
        let digest = ::redis::Script::new(&source).get_hash().to_owned();
        Self { source, digest }
    }
}

/// One of [`Connection::primaries`].
#[derive(Clone)]
pub(crate) struct Primary(SingleNodeRoutingInfo);

#[cfg(feature = "admin")]
impl Primary {
    /// `None` outside a cluster.
    pub(crate) fn address(&self) -> Option<String> {
        match &self.0 {
            SingleNodeRoutingInfo::ByAddress { host, port } => {
                Some(Address::Tcp(host.clone(), *port).to_string())
            }
            _ => None,
        }
    }
}

impl Connection {
    /// Runs `script` on the server that holds the first key, sending its source if
    /// that server does not have it.
    pub(crate) async fn eval<T: FromRedisValue>(
        &mut self,
        script: &Script,
        keys: &[impl ToRedisArgs],
        args: impl ToRedisArgs,
    ) -> RedisResult<T> {
        let command = |name: &str, script: &str| {
            // Room for a typical script's arguments, since growing the buffers is a good part of the cost.
            let mut command = Cmd::with_capacity(2 * keys.len() + 8, 128 * keys.len() + 128);
            command
                .arg(name)
                .arg(script)
                .arg(keys.len())
                .arg(keys)
                .arg(&args);
            command
        };
        match command("EVALSHA", &script.digest).query_async(self).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {}
            result => return result,
        }
        command("EVAL", &script.source).query_async(self).await
    }

    /// The servers that hold keys, for commands such as `SCAN` that see only one of them.
    pub(crate) async fn primaries(&mut self) -> RedisResult<Vec<Primary>> {
        let Self::Cluster(cluster) = self else {
            return Ok(vec![Primary(SingleNodeRoutingInfo::RandomPrimary)]);
        };
        // With no policy to merge them, the replies come back by address.
        let all = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
        let replies = cluster.route_command(::redis::cmd("PING"), all).await?;
        let replies: std::collections::BTreeMap<String, Value> = from_redis_value(replies)?;
        let primary = |address: &String| {
            let (host, port) = address.rsplit_once(':')?;
            let (host, port) = (host.trim_matches(['[', ']']).into(), port.parse().ok()?);
            Some(Primary(SingleNodeRoutingInfo::ByAddress { host, port }))
        };
        let primaries: Option<_> = replies.keys().map(primary).collect();
        primaries.ok_or_else(|| RedisError::from((ErrorKind::Parse, "a node has no port")))
    }

    /// Runs `command` on one of the [`primaries`](Self::primaries).
    pub(crate) async fn on_primary<T: FromRedisValue>(
        &mut self,
        primary: &Primary,
        command: &Cmd,
    ) -> RedisResult<T> {
        let Self::Cluster(cluster) = self else {
            return command.query_async(self).await;
        };
        let route = RoutingInfo::SingleNode(primary.0.clone());
        let reply = cluster.route_command(command.clone(), route).await?;
        Ok(from_redis_value(reply.extract_error()?)?)
    }
}

/// `redis` computes this too, but keeps the number private.
pub(crate) fn slot(key: &[u8]) -> u16 {
    let tag = || {
        let rest = &key[key.iter().position(|&byte| byte == b'{')? + 1..];
        let tag = &rest[..rest.iter().position(|&byte| byte == b'}')?];
        (!tag.is_empty()).then_some(tag)
    };
    crc16::State::<crc16::XMODEM>::calculate(tag().unwrap_or(key)) % SLOTS
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Single(server, _) => server.req_packed_command(command),
            Self::Cluster(cluster) => cluster.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Single(server, _) => server.req_packed_commands(pipeline, offset, count),
            Self::Cluster(cluster) => cluster.req_packed_commands(pipeline, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Single(server, _) => server.get_db(),
            Self::Cluster(cluster) => cluster.get_db(),
        }
    }
}

#[cfg(test)]
mod tests {
    use ::redis::cluster_routing::Slot;

    #[test]
    fn slots_agree_with_the_client_that_routes_by_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let key: Vec<u8> = (0..random.usize(..8))
                .map(|_| random.choice(*b"{}ab\xff").unwrap())
                .collect();
            assert_eq!(
                Slot::new(super::slot(&key)),
                Some(Slot::for_key(&key)),
                "{key:?}"
            );
        }
    }
}
