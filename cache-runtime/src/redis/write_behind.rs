//! A write-behind queue in Redis, under `shop:{behind:views}:`. No key of it has a TTL, so only the
//! `allkeys-` policies can drop one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ::redis::{FromRedisValue, ToRedisArgs};

use super::Remote;
use super::gather::Gather;
use super::link::{Effort, Link};
use super::transport::{Connection, Script};
use crate::write_behind::store::{Ask, Claim, Note, Outcome, Place, Survey, new_id};
use crate::{Error, Tag, worker};

/// Longer than a cached call waits: no body can answer instead, and a push that is given up has an
/// unknown outcome.
const PATIENCE: Duration = Duration::from_secs(5);
const BYTES_PER_SCRIPT: usize = 1 << 20;

const SOURCE: &str = include_str!("lua/write_behind.lua");
/// Flushing must work when Redis is full, since it is what makes room. Pushing need not.
static FLUSH: LazyLock<Script> =
    LazyLock::new(|| Script::new(format!("#!lua flags=allow-oom\n{SOURCE}")));
static PUSH: LazyLock<Script> = LazyLock::new(|| Script::new(format!("#!lua\n{SOURCE}")));

pub(crate) struct Stream {
    keys: Arc<Keys>,
    pushes: Gather<Vec<u8>, Result<bool, Error>>,
}

struct Keys {
    link: Arc<Link>,
    names: [String; 6],
    limit: Duration,
}

/// Numbers its scripts, by which Redis knows one that is resent or late. One runs at a time.
struct Pusher {
    keys: Arc<Keys>,
    id: String,
    serial: AtomicU64,
    capacity: usize,
}

impl Remote {
    pub async fn open_queue(&self, name: &str, capacity: usize) -> Result<Stream, Error> {
        let (namespace, name) = (&self.control.keys.namespace, Tag::cluster("behind", [name]));
        let parts = ["writes", "state", "batches", "records", "pushes", "pushers"];
        let keys = Arc::new(Keys {
            link: self.data.clone(),
            names: parts.map(|part| format!("{namespace}:{{{name}}}:{part}")),
            limit: self.data.timeout.max(PATIENCE),
        });
        worker::run(keys.clone().check_policy()).await?;
        let forbidden: Vec<String> = keys.run(&FLUSH, "forbidden").await?;
        if !forbidden.is_empty() {
            let commands = forbidden.join(", ");
            let reason = format!("a write-behind queue needs {commands}, which the ACL forbids");
            return Err(Error::Refused(reason));
        }
        let pusher = Arc::new(Pusher {
            keys: keys.clone(),
            id: new_id(),
            serial: AtomicU64::new(1),
            capacity,
        });
        let pushes = Gather::one_at_a_time(move |writes| pusher.clone().send(writes));
        Ok(Stream { keys, pushes })
    }
}

impl Keys {
    async fn run<T: FromRedisValue + Send + 'static>(
        self: &Arc<Self>,
        script: &'static Script,
        args: impl ToRedisArgs + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let keys = self.clone();
        worker::run(async move {
            let Keys { link, names, limit } = &*keys;
            link.eval(Effort::Persistent, *limit, script, names, args)
                .await
        })
        .await
    }

    /// Through `INFO`, since managed services forbid `CONFIG`. On every primary, since slots move.
    async fn check_policy(self: Arc<Self>) -> Result<(), Error> {
        let ask = |mut connection: Connection| async move {
            let (mut command, mut infos) = (::redis::cmd("INFO"), Vec::<String>::new());
            command.arg("memory");
            for primary in connection.primaries().await? {
                infos.push(connection.on_primary(&primary, &command).await?);
            }
            Ok(infos)
        };
        for info in self.link.run(Effort::Persistent, self.limit, ask).await? {
            let mut lines = info.lines();
            let policy = lines.find_map(|line| line.strip_prefix("maxmemory_policy:"));
            let policy = policy.unwrap_or("unknown");
            if policy != "noeviction" && !policy.starts_with("volatile-") {
                return Err(Error::Refused(format!(
                    "its `maxmemory-policy` is {policy:?}, which could drop a write-behind queue; \
                     set it to `volatile-lru`, another `volatile-` policy or `noeviction`"
                )));
            }
        }
        Ok(())
    }
}

impl Pusher {
    async fn send(self: Arc<Self>, writes: Vec<Vec<u8>>) -> Vec<Option<Result<bool, Error>>> {
        let mut replies = Vec::with_capacity(writes.len());
        let mut writes = writes.into_iter().peekable();
        while writes.peek().is_some() {
            let (mut part, mut bytes) = (Vec::new(), 0);
            while let Some(write) = writes.next_if(|_| bytes < BYTES_PER_SCRIPT) {
                bytes += write.len();
                part.push(write);
            }
            let (count, serial) = (part.len(), self.serial.fetch_add(1, Relaxed));
            let args = ("push", self.id.clone(), serial, self.capacity, part);
            let taken = self.keys.run::<usize>(&PUSH, args).await;
            replies.extend((0..count).map(|index| Some(taken.clone().map(|taken| index < taken))));
        }
        replies
    }
}

impl Stream {
    pub async fn push(&self, write: &[u8]) -> Result<bool, Error> {
        // Its own script, and the one before it.
        let limit = self.keys.limit * 2;
        let reply = worker::timeout(limit, self.pushes.ask(write.to_vec())).await;
        // Without a reply, there was no place in the line for Redis.
        let reply = reply.map_err(|_| self.keys.link.silence(limit))?;
        reply.unwrap_or(Ok(false))
    }

    pub async fn claim(&self, ask: Ask) -> Result<Option<Claim>, Error> {
        let ripe = (millis(ask.age), ask.count, ask.bytes);
        let args = ("claim", ask.flusher, millis(ask.turn), new_id(), ripe);
        let reply: Option<_> = self.keys.run(&FLUSH, args).await?;
        Ok(reply.map(
            |(turn, id, sequence, attempt, is_new, was_abandoned, others, records)| Claim {
                turn,
                id,
                sequence,
                attempt,
                is_new,
                was_abandoned,
                others,
                records,
            },
        ))
    }

    pub async fn settle(&self, flusher: u64, turn: u64, outcome: &Outcome) -> Result<(), Error> {
        let rest = match outcome {
            Outcome::Flushed => "flushed".to_redis_args(),
            Outcome::Failed => "failed".to_redis_args(),
            Outcome::Undecodable => "undecodable".to_redis_args(),
            Outcome::Retry { pause, counts } => ("retry", millis(*pause), counts).to_redis_args(),
            Outcome::Split { head, tail, count } => {
                ("split", head, new_id(), count, tail).to_redis_args()
            }
        };
        self.keys.run(&FLUSH, ("settle", flusher, turn, rest)).await
    }

    pub async fn survey(&self) -> Result<Survey, Error> {
        type Row = (String, String, u64, u64, u64);
        let (sealed, waiting, age, rows): (_, _, _, Vec<Row>) =
            self.keys.run(&FLUSH, "survey").await?;
        let note = |(id, place, first, count, age): Row| Note {
            id,
            place: match &*place {
                "new" => Place::New,
                "back" => Place::Back,
                "undecodable" => Place::Undecodable,
                _ => Place::Failed,
            },
            first,
            count,
            age: Duration::from_millis(age),
        };
        Ok(Survey {
            sealed,
            waiting,
            age: Duration::from_millis(age),
            batches: rows.into_iter().map(note).collect(),
        })
    }

    pub async fn read(&self, id: &str) -> Result<Option<Vec<u8>>, Error> {
        self.keys.run(&FLUSH, ("read", id.to_owned())).await
    }

    pub async fn release(&self, id: &str, is_wanted: bool) -> Result<bool, Error> {
        let args = ("release", id.to_owned(), is_wanted);
        self.keys.run(&FLUSH, args).await
    }
}

fn millis(span: Duration) -> u64 {
    span.as_millis() as u64
}
