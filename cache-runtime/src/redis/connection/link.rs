//! A connection that comes back by itself, behind a circuit breaker.
//!
//! The `redis` crate's `ConnectionManager` would not do: it does not reconnect after a timeout or a
//! `READONLY` reply, and it can hold a caller for seconds while it reconnects.

use std::error::Error as _;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ::redis::{ErrorKind, FromRedisValue, RedisError, RedisResult, ToRedisArgs};
use futures_util::future::select_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::transport::{Connection, Endpoint, Script};
use crate::Error;
use crate::clock::{self, AtomicTime, Instant, Monotonic};
use crate::error::Cause;

/// How long an attempt to connect may hang before another is made beside it.
const CONNECT_SPACING: Duration = Duration::from_secs(1);
const RESEND_PAUSE: Duration = Duration::from_millis(10);

/// How hard an operation tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Reconnects once, and gives up at once while the breaker is open. The body can answer instead.
    Light,
    /// Resends until its time is up, unless Redis has been away for longer than that.
    Persistent,
    /// Tries whatever the breaker says.
    Probe,
}

/// Use it on one runtime only, which drives its connection.
pub(crate) struct Link {
    pub endpoint: Endpoint,
    pub channel: String,
    pub timeout: Duration,
    /// Asks for a probe, which decides about the breaker.
    pub alarm: Notify,
    /// Says that Sentinel has named another primary while the old one still answered.
    pub moved: Notify,
    state: Mutex<State>,
    /// Keeps an operation that failed on one connection from dropping the next. It changes only while
    /// `state` is locked.
    generation: AtomicU64,
    connecting: tokio::sync::Mutex<()>,
    /// When the circuit breaker opened. It is `NEVER` while the breaker is closed.
    opened: AtomicTime<Monotonic>,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    /// The first key since the last good probe to get no answer. Later ones may only have been
    /// held up by it.
    suspect: Option<String>,
    last_error: Option<Error>,
}

impl Link {
    pub fn new(endpoint: Endpoint, channel: &str, timeout: Duration) -> Self {
        Self {
            endpoint,
            channel: channel.into(),
            timeout,
            alarm: Notify::new(),
            moved: Notify::new(),
            state: Mutex::default(),
            generation: AtomicU64::new(0),
            connecting: tokio::sync::Mutex::new(()),
            opened: AtomicTime::new(Instant::NEVER),
        }
    }

    pub fn is_up(&self) -> bool {
        self.opened.get() == Instant::NEVER
    }

    /// Changes whenever the connection does.
    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub fn last_error(&self) -> Error {
        self.state
            .lock()
            .last_error
            .clone()
            .unwrap_or_else(|| Error::Unreachable("not connected".into()))
    }

    pub fn open_breaker(&self, error: &Error) {
        self.state.lock().last_error = Some(error.clone());
        if self.opened.replace_if(Instant::NEVER, clock::precise()) {
            self.alarm.notify_one();
        }
    }

    pub fn close_breaker(&self) {
        self.opened.set(Instant::NEVER);
    }

    pub fn suspect(&self) -> Option<String> {
        self.state.lock().suspect.clone()
    }

    pub fn note_suspect(&self, key: &str) {
        self.state.lock().suspect.get_or_insert_with(|| key.into());
    }

    pub fn clear_suspect(&self) {
        self.state.lock().suspect = None;
    }

    /// Connects, unless it is connected. The attempts overlap, so that a slow one can finish, and
    /// one whose packets were lost does not delay the recovery.
    pub async fn reconnect(&self, limit: Duration) -> Result<(), Error> {
        if self.current().1.is_some() {
            return Ok(());
        }
        let delays = (0..).map(|index| CONNECT_SPACING * index);
        let attempts = delays.take_while(|&delay| delay < limit).map(|delay| {
            Box::pin(async move {
                sleep(delay).await;
                self.endpoint.connect().await
            })
        });
        let first = timeout(limit, select_all(attempts)).await;
        let (connected, ..) = first.map_err(|_| self.silence(limit))?;
        let connection = connected.map_err(|error| self.describe(&error))?;
        let mut state = self.state.lock();
        self.generation.fetch_add(1, Relaxed);
        state.connection = Some(connection);
        Ok(())
    }

    /// Drops the connection if Sentinel has named another primary.
    pub async fn follow_sentinel(&self) {
        let (generation, Some(connection)) = self.current() else {
            return;
        };
        if timeout(self.timeout, self.endpoint.primary_moved(&connection)).await == Ok(true) {
            self.disconnect(generation);
            self.moved.notify_one();
        }
    }

    /// Runs `operation`, perhaps more than once, within `limit`.
    pub async fn run<T, F>(
        &self,
        effort: Effort,
        limit: Duration,
        operation: impl Fn(Connection) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let is_hopeless = match effort {
            Effort::Light => !self.is_up(),
            Effort::Persistent => clock::until(self.opened.get() + self.timeout).is_zero(),
            Effort::Probe => false,
        };
        if is_hopeless {
            return Err(self.last_error());
        }
        let generation = AtomicU64::new(self.generation());
        let last_error = Mutex::new(None);
        let attempts = async {
            for attempt in 0.. {
                generation.store(self.generation(), Relaxed);
                let error = match async { operation(self.connection().await?).await }.await {
                    Ok(reply) => return Ok(reply),
                    Err(error) => error,
                };
                if !is_transient(&error) || (attempt > 0 && effort != Effort::Persistent) {
                    return Err(error);
                }
                self.disconnect(generation.load(Relaxed));
                *last_error.lock() = Some(self.describe(&error));
                if attempt > 0 {
                    sleep(RESEND_PAUSE).await;
                }
            }
            unreachable!("the time limit ends the attempts")
        };
        let error = match timeout(limit, attempts).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) if !is_transient(&error) => return Err(self.describe(&error)),
            Ok(Err(error)) => self.describe(&error),
            Err(_) => last_error
                .lock()
                .take()
                .unwrap_or_else(|| self.silence(limit)),
        };
        self.disconnect(generation.load(Relaxed));
        if effort != Effort::Probe {
            self.alarm.notify_one();
        }
        Err(error)
    }

    /// As `run`, for one script.
    pub async fn eval<T: FromRedisValue>(
        &self,
        effort: Effort,
        limit: Duration,
        script: &Script,
        keys: &[String],
        args: impl ToRedisArgs + Sync,
    ) -> Result<T, Error> {
        let args = &args;
        let send =
            |mut connection: Connection| async move { connection.eval(script, keys, args).await };
        self.run(effort, limit, send).await
    }

    /// The generation, and the connection if there is one.
    pub fn current(&self) -> (u64, Option<Connection>) {
        let state = self.state.lock();
        (self.generation(), state.connection.clone())
    }

    async fn connection(&self) -> RedisResult<Connection> {
        if let (_, Some(connection)) = self.current() {
            return Ok(connection);
        }
        let _one_at_a_time = self.connecting.lock().await;
        if let (_, Some(connection)) = self.current() {
            return Ok(connection);
        }
        let connection = self.endpoint.connect().await?;
        Ok(self.state.lock().connection.insert(connection).clone())
    }

    fn disconnect(&self, generation: u64) {
        let mut state = self.state.lock();
        if self.generation() == generation {
            self.generation.fetch_add(1, Relaxed);
            state.connection = None;
        }
    }

    pub fn silence(&self, limit: Duration) -> Error {
        let (endpoint, millis) = (&self.endpoint, limit.as_millis());
        let text = format!("{endpoint}: no answer in {millis} ms");
        Error::Unreachable(Cause::new(text, io::ErrorKind::TimedOut))
    }

    pub fn describe(&self, error: &RedisError) -> Error {
        let text = error.to_string();
        // Redis quotes the arguments of a command that it does not know, and one may be a password.
        let text = format!(
            "{}: {}",
            self.endpoint,
            text.split(", with args").next().unwrap_or_default()
        );
        let is_login = error.kind() == ErrorKind::AuthenticationFailed
            || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"));
        if is_login || !is_transient(error) {
            Error::Refused(Cause::new(text, io::ErrorKind::PermissionDenied))
        } else {
            let mut sources = std::iter::successors(error.source(), |&error| error.source());
            let io = sources.find_map(|error| error.downcast_ref::<io::Error>());
            Error::Unreachable(Cause::new(
                text,
                io.map_or(io::ErrorKind::Other, io::Error::kind),
            ))
        }
    }
}

/// Whether a new connection, or a moment's wait, may help. Otherwise Redis is there and says no.
fn is_transient(error: &RedisError) -> bool {
    const CODES: [&str; 11] = [
        "ASK",
        "BUSY",
        "CLUSTERDOWN",
        "LOADING",
        "MASTERDOWN",
        "MOVED",
        "NOAUTH",
        "READONLY",
        "TRYAGAIN",
        "UNBLOCKED",
        "WRONGPASS",
    ];
    error.kind() != ErrorKind::InvalidClientConfig
        && error.code().is_none_or(|code| CODES.contains(&code))
}
