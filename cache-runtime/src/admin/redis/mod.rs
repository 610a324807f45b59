//! What operators ask of Redis. Nothing here creates or resets a namespace, or takes a lease.

mod entries;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ::redis::{Cmd, FromRedisValue, RedisResult, ToRedisArgs, cmd};

pub(crate) use self::entries::{Described, Scanner};
use crate::clock::StoreTime;
use crate::codec::{Binary, Codec};
use crate::observe::{Observer, RedisStats};
use crate::redis::connection::{Connection, Effort, Endpoint, Link, Primary, Script};
use crate::redis::coordinator::{self, Control, Question, Report, State};
use crate::redis::{Keys, server_stats};
use crate::settings::Settings;
use crate::validity::View;
use crate::{Error, clock, worker};

macro_rules! peeking_scripts {
    ($($name:ident = $operation:literal;)*) => {
        // They write only to read the clock, on a server that refuses `TIME`.
        crate::redis::connection::scripts! {$(
            $name = "#!lua flags=allow-oom\n" + "../../redis/connection/clock"
                + "../../redis/coordinator/lua/state" + "lua/peek" + $operation;
        )*}
    };
}

peeking_scripts! {
    OVERVIEW = "lua/overview";
    HISTORY = "lua/history";
    MARKS_AFTER = "lua/marks_after";
    CHECK = "../../redis/coordinator/lua/check";
}

crate::redis::connection::scripts! {
    DESCRIBE = "" + "lua/describe";
    PERMISSIONS = "" + "lua/permissions";
}

/// No request waits behind an operator, who can be more patient than a service.
const TIMEOUT: Duration = Duration::from_secs(5);

/// It has connections of its own, so that a scan never delays a call or a lease.
#[derive(Clone)]
pub(crate) struct Inspector {
    control: Arc<Control>,
    /// For all but the control scripts.
    pub link: Arc<Link>,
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

pub(crate) struct Node {
    /// Absent if it is the only one.
    pub address: Option<String>,
    pub info: HashMap<String, String>,
    pub stats: RedisStats,
    primary: Primary,
}

impl Inspector {
    pub fn new(endpoint: Endpoint, settings: &Settings, observer: Arc<Observer>) -> Self {
        let settings = Settings {
            timeout: settings.timeout.max(TIMEOUT),
            ..settings.clone()
        };
        let view = Arc::new(View::follower(settings.max_marks));
        let control = Arc::new(Control::new(endpoint.clone(), &settings, view));
        let link = Arc::new(Link::new(endpoint, &control.keys.channel, settings.timeout));
        Self {
            control,
            link,
            observer,
        }
    }

    pub fn keys(&self) -> &Keys {
        &self.control.keys
    }

    /// Where Redis is, without the login.
    pub fn location(&self) -> String {
        self.control.link.endpoint.to_string()
    }

    /// The control node's clock.
    pub fn now(&self) -> StoreTime {
        self.control.clock.to_store(clock::precise())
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

    /// The position of each of the marks that cover a target, the last such position that was trimmed,
    /// and the target's holds and intents.
    pub async fn history(
        &self,
        covering: Vec<String>,
    ) -> Result<(State, (Vec<u64>, u64, u64, u64)), Error> {
        self.peek(&HISTORY, covering).await
    }

    /// The words that programs have recorded, separated by spaces.
    pub async fn kinds(&self) -> Result<Vec<u8>, Error> {
        let field = (&self.keys().control[0], "kinds");
        self.query(command("HGET", field)).await
    }

    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        let mut nodes = Vec::new();
        for primary in self.primaries().await? {
            let text: String = match self.query_on(&primary, cmd("INFO")).await {
                Err(Error::Refused(_)) => String::new(),
                text => text?,
            };
            let mut stats = RedisStats::default();
            server_stats::add_info(&mut stats, &text);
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
        self.forbidden(&coordinator::scripts::PERMISSIONS).await
    }

    /// The same, of those that only operators need.
    pub async fn forbidden_to_operators(&self) -> Result<Vec<String>, Error> {
        self.forbidden(&PERMISSIONS).await
    }

    /// Returns how many caches listen to the node that took the question.
    pub async fn ask(&self, id: u64, round: u64, question: Question) -> Result<usize, Error> {
        let message = (
            &self.keys().channel,
            format!("c{id:016x}{round} {question}"),
        );
        self.query(command("PUBLISH", message)).await
    }

    /// Each cache's latest report, by its name.
    pub async fn reports(&self, id: u64) -> Result<HashMap<String, Report>, Error> {
        let command = command("HGETALL", self.keys().census(id));
        let reports: HashMap<String, Vec<u8>> = self.query(command).await?;
        let read = |(cache, bytes): (_, Vec<u8>)| Some((cache, Binary::decode(&bytes).ok()?));
        Ok(reports.into_iter().filter_map(read).collect())
    }

    /// The record of workers that `census.lua` keeps.
    pub async fn workers(&self) -> Result<HashMap<String, String>, Error> {
        self.query(command("HGETALL", self.keys().workers())).await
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
        worker::run(async move { control.run(Effort::Probe, limit, None, script, args).await })
            .await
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
        let link = self.link.clone();
        worker::run(async move { link.run(Effort::Probe, link.timeout, operation).await }).await
    }
}

fn command(name: &str, args: impl ToRedisArgs) -> Cmd {
    let mut command = cmd(name);
    command.arg(args);
    command
}
