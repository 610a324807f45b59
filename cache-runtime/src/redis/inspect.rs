//! What operators ask of Redis. Nothing here creates or resets a namespace, or takes a lease.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use ::redis::{Cmd, FromRedisValue, RedisResult, ToRedisArgs, cmd};
use bytes::Bytes;
use futures_util::future::try_join_all;

use super::control::{Check, Control, State};
use super::link::Effort;
use super::scripts::{self, scripts};
use super::transport::{Connection, Endpoint, Primary, Script};
use super::{Record, Remote, survey};
use crate::cache::Settings;
use crate::observe::{Observer, RedisStats, Total};
use crate::validity::{Stamp, View};
use crate::{Error, clock, worker};

scripts! {
    OVERVIEW = "#!lua flags=no-writes\n" + "control" + "peek" + "overview";
    MARKS_AFTER = "#!lua flags=no-writes\n" + "control" + "peek" + "marks_after";
    CHECK = "#!lua flags=no-writes\n" + "control" + "peek" + "check";
    DESCRIBE = "" + "describe";
    PERMISSIONS = "" + "admin_permissions";
}

/// No request waits behind an operator, who can be more patient than a service.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Keys in one command, or commands on their way at once.
const BATCH: usize = 256;

/// It has a connection of its own, so that a scan never delays a call or a lease.
#[derive(Clone)]
pub(crate) struct Inspector {
    control: Arc<Control>,
    observer: Arc<Observer>,
}

pub(crate) struct Overview {
    /// Its epoch is 0 if the next control script will reset the namespace.
    pub state: State,
    pub marks: u64,
    pub holds: u64,
    /// Name, acknowledged position, and a text that changes with each renewal.
    pub readers: Vec<(String, u64, String)>,
}

/// A valid entry, without its value.
pub(crate) struct Described {
    pub key: String,
    pub record: Record,
    pub bytes: u64,
}

pub(crate) struct Node {
    /// Absent if it is the only one.
    pub address: Option<String>,
    pub info: HashMap<String, String>,
    pub stats: RedisStats,
    primary: Primary,
}

/// A scan of every primary in turn.
pub(crate) struct Scanner<'a> {
    inspector: &'a Inspector,
    pattern: String,
    primaries: Vec<Primary>,
    cursor: u64,
}

impl Remote {
    pub fn endpoint(&self) -> Endpoint {
        self.control.link.endpoint.clone()
    }
}

impl Inspector {
    pub fn new(endpoint: Endpoint, settings: &Settings, observer: Arc<Observer>) -> Self {
        let settings = Settings {
            timeout: settings.timeout.max(TIMEOUT),
            ..settings.clone()
        };
        let view = Arc::new(View::follower(settings.max_marks));
        let control = Arc::new(Control::new(endpoint, &settings, view));
        Self { control, observer }
    }

    pub fn keys(&self) -> &super::Keys {
        &self.control.keys
    }

    /// Where Redis is, without the login.
    pub fn location(&self) -> String {
        self.control.link.endpoint.to_string()
    }

    /// The control node's clock, in microseconds.
    pub fn now(&self) -> u64 {
        self.control.time.to_redis(clock::precise())
    }

    /// Fails if the namespace does not exist.
    pub async fn overview(&self) -> Result<Overview, Error> {
        let (state, (keys, marks, holds, readers)): (_, (u8, _, _, _)) =
            self.peek(&OVERVIEW, None::<u8>).await?;
        if keys == 0 {
            return Err(Error::UnknownNamespace {
                namespace: self.keys().namespace.clone(),
                redis: self.location(),
            });
        }
        Ok(Overview {
            state,
            marks,
            holds,
            readers,
        })
    }

    /// Tag, position, and whether it is held.
    pub async fn marks_after(
        &self,
        position: u64,
        limit: usize,
    ) -> Result<(State, Vec<(String, u64, bool)>), Error> {
        self.peek(&MARKS_AFTER, (position, limit)).await
    }

    /// The keys of one page of a cluster's set. It counts from the end where entries are added, so
    /// that changes between pages repeat members and do not skip them.
    pub async fn members(&self, cluster: &str, page: usize) -> Result<Vec<String>, Error> {
        let range = (page * BATCH, (page + 1) * BATCH - 1, "REV");
        let command = command("ZRANGE", (self.keys().set(cluster), range));
        let members: Vec<String> = self.query(command).await?;
        let key = |member: &String| self.keys().entry_of_member(cluster, member);
        Ok(members.iter().map(key).collect())
    }

    pub async fn has_members(&self, cluster: &str) -> Result<bool, Error> {
        let set = self.keys().set(cluster);
        self.query(command("EXISTS", set)).await
    }

    /// Leaves out the keys that are gone, evicted, or not entries.
    pub async fn describe(&self, keys: &[String]) -> Result<Vec<Described>, Error> {
        let mut found = Vec::new();
        for batch in keys.chunks(BATCH) {
            let owned = batch.to_vec();
            let replies = self.run(move |connection| {
                let describe = |key| describe(connection.clone(), key);
                try_join_all(owned.iter().cloned().map(describe).collect::<Vec<_>>())
            });
            found.extend(replies.await?.into_iter().flatten());
        }
        let check =
            |entry: &Described| Check(Some((entry.record.tags.clone(), entry.record.stamp)));
        let checks: Vec<_> = found.iter().map(check).collect();
        let control = self.control.clone();
        let verdicts = on_worker(async move {
            // Nothing else closes it after a refusal.
            control.link.close_breaker();
            let verdicts = control.check_with(&CHECK, &checks).await;
            verdicts.ok_or_else(|| control.link.last_error())
        });
        let mut verdicts = verdicts.await?.into_iter();
        found.retain(|_| verdicts.next().is_some_and(|head| head != Stamp::NONE));
        Ok(found)
    }

    pub async fn scan(&self, pattern: String) -> Result<Scanner<'_>, Error> {
        let primaries = self.primaries().await?;
        self.observer.add(Total::Scans, 1);
        Ok(Scanner {
            inspector: self,
            pattern,
            primaries,
            cursor: 0,
        })
    }

    /// Returns how many were there.
    pub async fn unlink(&self, keys: &[String]) -> Result<u64, Error> {
        let mut deleted = 0;
        for batch in keys.chunks(BATCH) {
            // The cluster client splits the command by slot.
            let count: usize = self.query(command("UNLINK", batch)).await?;
            self.observer.keys_deleted(count);
            deleted += count as u64;
        }
        Ok(deleted)
    }

    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        let mut nodes = Vec::new();
        for primary in self.primaries().await? {
            let text: String = self.query_on(&primary, cmd("INFO")).await?;
            let mut stats = RedisStats::default();
            survey::add_info(&mut stats, &text);
            let fields = text.lines().filter_map(|line| line.split_once(':'));
            nodes.push(Node {
                address: primary.address(),
                info: fields.map(|(k, v)| (k.into(), v.into())).collect(),
                stats,
                primary,
            });
        }
        Ok(nodes)
    }

    pub async fn ping(&self, node: &Node) -> Result<Duration, Error> {
        let sent = Instant::now();
        self.query_on::<()>(&node.primary, cmd("PING")).await?;
        Ok(sent.elapsed())
    }

    /// The commands that the ACL forbids, of those that a cache needs.
    pub async fn forbidden_to_caches(&self) -> Result<Vec<String>, Error> {
        self.forbidden(&scripts::PERMISSIONS).await
    }

    /// The same, of those that only operators need.
    pub async fn forbidden_to_operators(&self) -> Result<Vec<String>, Error> {
        self.forbidden(&PERMISSIONS).await
    }

    /// Has every process hand in its counts, and count on.
    pub async fn ask_census(&self, id: u64, round: u64) -> Result<(), Error> {
        let message = (&self.keys().channel, format!("c{id:016x}{round}"));
        self.query(command("PUBLISH", message)).await
    }

    /// Each process's latest report, after a line with its round.
    pub async fn read_census(&self, id: u64) -> Result<Vec<String>, Error> {
        let command = command("HGETALL", self.keys().census(id));
        let reports: HashMap<String, String> = self.query(command).await?;
        Ok(reports.into_values().collect())
    }

    async fn forbidden(&self, script: &'static Script) -> Result<Vec<String>, Error> {
        let control = self.control.clone();
        self.run(move |mut connection| {
            let control = control.clone();
            async move {
                let keys = &control.keys;
                let in_cluster = matches!(connection, Connection::Cluster(_));
                let args = (&keys.channel, format!("{}:*", keys.namespace), in_cluster);
                connection.eval(script, &keys.control[..1], args).await
            }
        })
        .await
    }

    async fn primaries(&self) -> Result<Vec<Primary>, Error> {
        self.run(|mut connection| async move { connection.primaries().await })
            .await
    }

    async fn peek<T: FromRedisValue + Send + 'static>(
        &self,
        script: &'static Script,
        args: impl ToRedisArgs + Send + Sync + 'static,
    ) -> Result<(State, T), Error> {
        let control = self.control.clone();
        let limit = control.link.timeout;
        on_worker(async move { control.run(Effort::Probe, limit, script, args).await }).await
    }

    async fn query<T: FromRedisValue + Send + 'static>(&self, command: Cmd) -> Result<T, Error> {
        self.run(move |mut connection| {
            let command = command.clone();
            async move { command.query_async(&mut connection).await }
        })
        .await
    }

    async fn query_on<T: FromRedisValue + Send + 'static>(
        &self,
        primary: &Primary,
        command: Cmd,
    ) -> Result<T, Error> {
        let primary = primary.clone();
        self.run(move |mut connection| {
            let (primary, command) = (primary.clone(), command.clone());
            async move { connection.on_primary(&primary, &command).await }
        })
        .await
    }

    async fn run<T: Send + 'static, F: Future<Output = RedisResult<T>> + Send + 'static>(
        &self,
        operation: impl Fn(Connection) -> F + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let control = self.control.clone();
        let limit = control.link.timeout;
        on_worker(async move { control.link.run(Effort::Probe, limit, operation).await }).await
    }
}

impl Scanner<'_> {
    /// About how many keys Redis looks at in one step.
    pub const STEP: u64 = 1000;

    /// The matches of one step, which may be none, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<String>>, Error> {
        let Some(primary) = self.primaries.last() else {
            return Ok(None);
        };
        let args = (self.cursor, "MATCH", &self.pattern, "COUNT", Self::STEP);
        let step = self.inspector.query_on(primary, command("SCAN", args));
        let (cursor, keys): (u64, Vec<Vec<u8>>) = step.await?;
        self.inspector.observer.add(Total::ScanSteps, 1);
        self.cursor = cursor;
        if cursor == 0 {
            self.primaries.pop();
        }
        // The cache's own keys are text.
        let keys = keys.into_iter().flat_map(String::from_utf8);
        Ok(Some(keys.collect()))
    }
}

async fn describe(mut connection: Connection, key: String) -> RedisResult<Option<Described>> {
    let keys = [key];
    let reply: Option<(Vec<u8>, u64)> = connection.eval(&DESCRIBE, &keys, None::<u8>).await?;
    let [key] = keys;
    Ok(reply.and_then(|(start, bytes)| {
        let start = Bytes::from(start);
        let record = Record::read(&start, &start)?;
        Some(Described { key, record, bytes })
    }))
}

fn command(name: &str, args: impl ToRedisArgs) -> Cmd {
    let mut command = cmd(name);
    command.arg(args);
    command
}

async fn on_worker<T: Send + 'static>(
    task: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    let outcome = worker::spawn(task).await;
    outcome.unwrap_or_else(|panic| Err(Error::Unreachable(panic.to_string())))
}
