//! Where Redis is, and how to connect to it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ::redis::{ErrorKind, RedisError, RedisResult, ServerErrorKind, Value};
use futures_util::FutureExt;
use futures_util::future::select_ok;

use super::address::Address;
use super::dialer::{Dialer, misconfigured};
use super::login::Logins;
use super::nodes::Nodes;
use super::sentinel::Sentinels;
use super::session::Session;
use super::{BareSocket, Connection, Subscriber, cluster, url};
use crate::credentials::CredentialsCallback;

/// How long the hosts in the URL have before other nodes of their cluster are tried.
const HEAD_START: Duration = Duration::from_millis(100);

/// A parsed Redis URL. It is displayed without its login.
#[derive(Clone)]
pub(crate) struct Endpoint {
    deployment: Deployment,
    dialer: Arc<Dialer>,
    nodes: Nodes,
}

/// Where the logins come from, if not from the URL.
#[derive(Clone, Default)]
pub(crate) struct Callbacks {
    pub servers: Option<CredentialsCallback>,
    pub sentinels: Option<CredentialsCallback>,
}

#[derive(Clone)]
enum Deployment {
    /// One server, or the seeds of a Redis Cluster: the server says which. Never empty.
    Direct(Vec<Address>),
    Sentinel(Sentinels),
}

/// A server that has answered: a primary, or any node of a cluster.
struct Server {
    address: Address,
    connection: Session,
    in_cluster: bool,
}

impl Endpoint {
    /// The error says what is wrong, and never quotes a password.
    pub(crate) fn parse(url: &str, callbacks: Callbacks) -> Result<Self, String> {
        let url = url::parse(url)?;
        if let Some(encryption) = &url.encryption {
            encryption.check()?;
        }
        let dialer = |login, callback, db| {
            Dialer::new(Logins::new(login, callback), db, url.encryption.clone())
        };
        let deployment = match url.service {
            Some((service, login)) => {
                let dialer = dialer(login, callbacks.sentinels, 0);
                Deployment::Sentinel(Sentinels::new(url.addresses, service, dialer))
            }
            None => Deployment::Direct(url.addresses),
        };
        Ok(Self {
            deployment,
            dialer: dialer(url.login, callbacks.servers, url.db).into(),
            nodes: Nodes::default(),
        })
    }

    /// Connects to the current primary, or to the whole cluster.
    ///
    /// Neither this nor a command on the connection has a deadline of its own.
    /// Allow it over a second: that is how long a cluster waits for a node that hangs.
    pub(crate) async fn connect(&self) -> RedisResult<Connection> {
        let mut server = self.find_server().await?;
        if !server.in_cluster {
            return Ok(Connection::Single(server.connection, server.address.into()));
        }
        self.nodes.learn(&mut server.connection).await?;
        let cluster = cluster::connect(&self.dialer, &server.address).await?;
        Ok(Connection::Cluster(cluster))
    }

    /// Listens to `channel` on a connection of its own. The server has
    /// confirmed the subscription when this returns.
    pub(crate) async fn subscribe(&self, channel: &str) -> RedisResult<Subscriber> {
        let address = self.find_server().await?.address;
        let mut subscriber = Subscriber::open(self.dialer.clone(), address).await?;
        subscriber.add(channel).await?;
        Ok(subscriber)
    }

    /// The server of `connection`, if it takes any keys in one command.
    pub(crate) fn only_shard<'a>(&self, connection: &'a Connection) -> Option<&'a Address> {
        match connection {
            Connection::Single(_, address) if !self.nodes.are_hidden.load(Relaxed) => Some(address),
            _ => None,
        }
    }

    pub(crate) async fn open_bare(&self, address: &Address) -> RedisResult<BareSocket> {
        BareSocket::open(self.dialer.clone(), address).await
    }

    /// Finds out whether one address hides several shards. `prefix` begins keys that the user may name.
    pub(crate) async fn detect_shards(
        &self,
        connection: &mut Connection,
        prefix: &str,
    ) -> RedisResult<()> {
        if let Connection::Single(..) = connection {
            let keys = ["{a}", "{b}"].map(|tag| format!("{prefix}:{tag}"));
            let mut script = ::redis::cmd("EVAL");
            script.arg(("return 0", keys.len(), &keys));
            match script.exec_async(connection).await {
                Err(error) if error.code() == Some("CROSSSLOT") => {
                    self.nodes.are_hidden.store(true, Relaxed)
                }
                reply => reply?,
            }
        }
        Ok(())
    }

    /// Keys may share a command only if they have the same slot. Always 0 on a single server.
    pub(crate) fn slot(&self, connection: &Connection, key: &[u8]) -> u16 {
        match self.only_shard(connection) {
            Some(_) => 0,
            None => super::connection::slot(key),
        }
    }

    pub(crate) fn has_sentinels(&self) -> bool {
        matches!(self.deployment, Deployment::Sentinel(_))
    }

    /// Whether Sentinel now names another primary than the one behind `connection`.
    ///
    /// False without Sentinel, and when no sentinel answers within a second.
    pub(crate) async fn primary_moved(&self, connection: &Connection) -> bool {
        match (&self.deployment, connection) {
            (Deployment::Sentinel(sentinels), Connection::Single(_, address)) => {
                let primary = sentinels.primary().await;
                primary.is_ok_and(|primary| primary != **address)
            }
            _ => false,
        }
    }

    async fn find_server(&self) -> RedisResult<Server> {
        let seeds = match &self.deployment {
            Deployment::Direct(seeds) => seeds,
            Deployment::Sentinel(sentinels) => {
                return self.greet(&sentinels.primary().await?).await;
            }
        };
        // All at once, so that a seed that hangs costs nothing.
        let mut nodes = self.nodes.known();
        nodes.retain(|node| !seeds.contains(node));
        let greetings = seeds.iter().map(|seed| self.greet(seed).boxed());
        let others = nodes.iter().map(|node| self.greet_node(node).boxed());
        let (server, _) = select_ok(greetings.chain(others)).await?;
        if seeds.len() > 1 && !server.in_cluster {
            // Processes would pick different servers, and miss each other's evictions.
            return Err(misconfigured(format!(
                "the URL has several hosts, but {} is not part of a Redis Cluster",
                server.address
            )));
        }
        Ok(server)
    }

    /// The address may since have gone to an unrelated server.
    async fn greet_node(&self, address: &Address) -> RedisResult<Server> {
        tokio::time::sleep(HEAD_START).await;
        let server = Some(self.greet(address).await?).filter(|server| server.in_cluster);
        server.ok_or_else(|| (ErrorKind::Io, "no known node of the cluster answers").into())
    }

    async fn greet(&self, address: &Address) -> RedisResult<Server> {
        let mut connection = Session::open(&self.dialer, address).await?;
        // No ACL can forbid HELLO, unlike INFO, ROLE and CLUSTER INFO.
        let hello = ::redis::cmd("HELLO").arg(2).clone();
        let hello: HashMap<String, Value> = match hello.query_async(&mut connection).await {
            Err(error) if error.to_string().contains("unknown command") => {
                return Err(too_old(address, "does not know HELLO"));
            }
            reply => reply?,
        };
        let field = |name| match hello.get(name) {
            Some(Value::BulkString(value)) => String::from_utf8_lossy(value),
            _ => "".into(),
        };
        let says = |name, text: &str| field(name) == text;
        if says("mode", "sentinel") {
            return Err(misconfigured(format!(
                "{address} is a sentinel: use redis+sentinel://{address}/<service>"
            )));
        }
        let version = field("version");
        let major = version.split('.').next().unwrap_or_default();
        if major.parse().is_ok_and(|major: u32| major < 7) {
            return Err(too_old(address, &format!("is version {version:?}")));
        }
        let in_cluster = says("mode", "cluster");
        if !in_cluster && says("role", "replica") {
            return Err(RedisError::from((
                ErrorKind::Server(ServerErrorKind::ReadOnly),
                "the cache needs the primary",
                format!("{address} is a replica"),
            )));
        }
        Ok(Server {
            address: address.clone(),
            connection,
            in_cluster,
        })
    }
}

/// Before 7.0, a script can neither run on a full server nor ask what its user may do.
fn too_old(address: &Address, sign: &str) -> RedisError {
    misconfigured(format!(
        "{address} {sign}, and the cache needs Redis 7.0 or later, or Valkey"
    ))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.dialer.encryption.is_some() {
            "rediss"
        } else {
            "redis"
        };
        let list = |hosts: &[Address]| {
            hosts
                .iter()
                .map(Address::to_string)
                .collect::<Vec<_>>()
                .join(",")
        };
        let (location, before_db) = match &self.deployment {
            Deployment::Direct(hosts) => match hosts.as_slice() {
                [socket @ Address::Unix(_)] => (format!("unix://{socket}"), "?db="),
                _ => (format!("{scheme}://{}", list(hosts)), "/"),
            },
            Deployment::Sentinel(Sentinels {
                addresses, service, ..
            }) => (
                format!("{scheme}+sentinel://{}/{service}", list(addresses)),
                "/",
            ),
        };
        match self.dialer.db {
            0 => f.write_str(&location),
            db => write!(f, "{location}{before_db}{db}"),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
