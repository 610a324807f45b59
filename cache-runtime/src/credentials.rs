//! Logins that change while a process runs, and the callback that supplies them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use crate::worker;

/// How long a callback has for its answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// How many threads a callback may block.
const MAX_THREADS: usize = 32;
/// How often credentials with no known lifetime are asked for. Azure wants a new token three minutes
/// before the old one expires, and its libraries fetch one five minutes before.
const POLL: Duration = Duration::from_secs(60);

/// A password or a token, as the callback of [`Builder::credentials`](crate::Builder::credentials) returns it.
///
/// ```
/// use std::time::Duration;
///
/// let credentials = cache_runtime::Credentials::new("a token\n")
///     .with_user("shop")
///     .valid_for(Duration::from_secs(15 * 60));
/// assert_eq!(credentials.password(), "a token");
/// assert!(!format!("{credentials:?}").contains("token"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Credentials {
    user: Option<String>,
    password: String,
    lifetime: Option<Duration>,
}

impl Credentials {
    /// A password for the URL's user. A line break at its end, as a file has, is dropped.
    pub fn new(password: impl Into<String>) -> Self {
        Self {
            user: None,
            password: without_line_break(password.into()),
            lifetime: None,
        }
    }

    /// Logs in as this user, in place of the URL's.
    pub fn with_user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(without_line_break(user.into()));
        self
    }

    /// Says how much longer they will be accepted. The cache asks for new ones after half of that
    /// time, and otherwise every minute.
    pub fn valid_for(mut self, lifetime: Duration) -> Self {
        self.lifetime = Some(lifetime);
        self
    }

    /// The user, if one was given.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The password or token.
    pub fn password(&self) -> &str {
        &self.password
    }

    /// How long until the callback is to be asked again.
    #[doc(hidden)]
    pub fn renew_after(&self) -> Duration {
        self.lifetime.map_or(POLL, |lifetime| lifetime / 2)
    }
}

fn without_line_break(mut text: String) -> String {
    text.truncate(text.trim_end_matches(['\r', '\n']).len());
    text
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

type Answer = Result<Credentials, String>;

/// An application's callback, which may block, hang or panic.
#[derive(Clone)]
pub struct CredentialsCallback {
    callback: Arc<dyn Fn() -> BoxFuture<'static, Answer> + Send + Sync>,
    threads: Arc<Semaphore>,
}

impl CredentialsCallback {
    /// Wraps the callback.
    pub fn new<F, E>(callback: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: fmt::Display,
    {
        let describe = |answer: Result<_, E>| answer.map_err(|error| format!("{error:#}"));
        Self {
            callback: Arc::new(move || callback().map(describe).boxed()),
            threads: Arc::new(Semaphore::new(MAX_THREADS)),
        }
    }

    /// Runs it on a thread of its own, where it cannot hold up the leases.
    pub async fn ask(&self) -> Answer {
        let reason = match self.run().await {
            Some(Ok(answer)) if !answer.password.is_empty() => return Ok(answer),
            Some(Ok(_)) => "its password is empty".into(),
            Some(Err(error)) => error,
            None => format!("no answer in {} s", PATIENCE.as_secs()),
        };
        Err(format!("the credentials callback failed: {reason}"))
    }

    /// The inner limit cancels a callback that is waiting, and the outer one abandons one that blocks.
    async fn run(&self) -> Option<Answer> {
        let (callback, runtime) = (self.callback.clone(), worker::runtime());
        let thread = self.threads.clone().try_acquire_owned().ok()?;
        let ask = move || {
            let _thread = thread;
            runtime.block_on(worker::timeout(PATIENCE, async { callback().await }))
        };
        let ended = worker::timeout(PATIENCE, runtime.spawn_blocking(ask))
            .await
            .ok()?;
        ended.unwrap_or_else(|_| Ok(Err("it panicked".into()))).ok()
    }
}
