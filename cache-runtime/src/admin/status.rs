//! The state of a namespace, and of the servers that hold it.

use std::time::{Duration, Instant};

use super::Admin;
use crate::redis::coordinator::Access;
use crate::validity::LEASE;
use crate::{Error, RedisStats, worker};

const POLL: Duration = Duration::from_millis(50);
const PINGS: usize = 15;
const PING_TIME: Duration = Duration::from_millis(500);

/// A namespace's state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// Changes whenever Redis may have lost an eviction. `None` if it just has, and no cache has
    /// noticed yet: every entry is then a miss.
    pub epoch: Option<u64>,
    /// Whether scripts can read the server's replication id. Without it, only a process that has seen
    /// what a failover lost can notice the loss.
    pub has_replication_id: bool,
    /// Whether a release of format 1 has been using the namespace, so that later ones cache nothing.
    pub has_old_release: bool,
    /// The batches of evictions in this epoch.
    pub head: u64,
    /// The last of them to be forgotten, or 0. Older entries of the same kind in Redis are misses.
    pub floor: u64,
    /// The evicted tags that Redis remembers.
    pub marks: u64,
    /// The holds that writers have on tags.
    pub holds: u64,
    /// The caches that evictions wait for, the one furthest behind first.
    pub readers: Vec<Reader>,
}

/// A cache that has taken a lease.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reader {
    /// Its process id, a hyphen, a random number, `@` and the name of its host.
    pub name: String,
    /// The batches of evictions that it had not applied at its last renewal.
    pub lag: u64,
    /// Whether it let a whole lease pass without renewing it, as one does that is paused or dead.
    pub is_silent: bool,
}

/// One primary. Its figures include other programs' keys. If it refuses `INFO`, they are 0 and its
/// policy is empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Server {
    /// Where it is, without the login.
    pub address: String,
    /// Such as `Redis 7.0.15` or `Valkey 9.1.0`.
    pub version: String,
    /// Its `maxmemory-policy`.
    pub policy: String,
    /// Its memory and keys.
    pub stats: RedisStats,
    /// The median round trip from here.
    pub latency: Duration,
    /// Whether it keeps an append-only file, if it says.
    pub has_append_only_file: Option<bool>,
    /// Whether its last snapshot, or its last write to that file, has failed.
    pub has_failed_to_save: bool,
}

/// The commands that the ACL does not allow on the namespace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Forbidden {
    /// Of those that every cache needs.
    pub to_caches: Vec<String>,
    /// Of those that only [`Admin::entries`] and [`Admin::purge`] need.
    pub to_operators: Vec<String>,
}

impl Admin {
    /// Describes the namespace. It waits for up to a lease, to see each reader renew its own.
    pub async fn status(&self) -> Result<Status, Error> {
        let first = self.redis.overview().await?;
        let (began, mut silent) = (Instant::now(), first.readers.clone());
        while !silent.is_empty() {
            worker::sleep(POLL).await;
            let is_last = began.elapsed() > LEASE;
            let now = self.redis.overview().await?.readers;
            // One that has gone since has left, or was removed, and delays no write.
            silent.retain(|reader| now.contains(reader));
            if is_last {
                break;
            }
        }
        let head = first.state.head.stamp;
        let reader = |reader: &(String, u64, String)| Reader {
            name: reader.0.escape_debug().to_string(),
            lag: head.position.0.saturating_sub(reader.1),
            is_silent: silent.contains(reader),
        };
        Ok(Status {
            epoch: (head.epoch.0 != 0).then_some(head.epoch.0),
            has_replication_id: first.state.server.is_some(),
            has_old_release: first.state.access == Access::BesideOldRelease,
            head: head.position.0,
            floor: first.state.floor.0,
            marks: first.marks,
            holds: first.holds,
            readers: first.readers.iter().map(reader).collect(),
        })
    }

    /// Describes each primary. The namespace need not exist.
    pub async fn servers(&self) -> Result<Vec<Server>, Error> {
        let mut servers = Vec::new();
        for node in self.redis.nodes().await? {
            let (began, mut pings) = (Instant::now(), vec![self.redis.ping(&node).await?]);
            while pings.len() < PINGS && began.elapsed() < PING_TIME {
                pings.push(self.redis.ping(&node).await?);
            }
            pings.sort();
            let field = |name| Some(node.info.get(name)?.escape_debug().to_string());
            let valkey = field("valkey_version").map(|number| format!("Valkey {number}"));
            let redis = format!(
                "Redis {}",
                field("redis_version").unwrap_or("of unknown version".into())
            );
            servers.push(Server {
                version: valkey.unwrap_or(redis),
                policy: field("maxmemory_policy").unwrap_or_default(),
                has_append_only_file: field("aof_enabled").map(|flag| flag == "1"),
                has_failed_to_save: ["rdb_last_bgsave_status", "aof_last_write_status"]
                    .iter()
                    .any(|name| field(name).is_some_and(|status| status != "ok")),
                address: node.address.unwrap_or_else(|| self.redis.location()),
                stats: node.stats,
                latency: pings[pings.len() / 2],
            });
        }
        Ok(servers)
    }

    /// Asks the ACL about this user. The namespace need not exist.
    pub async fn forbidden(&self) -> Result<Forbidden, Error> {
        Ok(Forbidden {
            to_caches: self.redis.forbidden_to_caches().await?,
            to_operators: self.redis.forbidden_to_operators().await?,
        })
    }

    /// Fails before any work is done, and names the command, which Redis does not for a script.
    pub(super) async fn require(&self, commands: &[&str]) -> Result<(), Error> {
        self.redis.overview().await?;
        let mut forbidden = self.redis.forbidden_to_operators().await?;
        forbidden.retain(|command| commands.contains(&command.as_str()));
        if forbidden.is_empty() {
            return Ok(());
        }
        let (redis, forbidden) = (self.redis.location(), forbidden.join(", "));
        let reason = format!("{redis}: this user may not run {forbidden}");
        Err(Error::Refused(reason.into()))
    }
}
