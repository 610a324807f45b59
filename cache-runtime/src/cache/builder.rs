//! Describing a cache, and checking the description.

use std::fmt;
use std::time::Duration;

use super::{Cache, Core, unused};
use crate::Error;
use crate::settings::Settings;
#[cfg(feature = "redis")]
use crate::{
    credentials::{Credentials, CredentialsCallback},
    redis::connection::{Callbacks, Endpoint},
};

/// The settings of a cache. Start with [`Cache::builder`].
///
/// ```
/// let cache = cache_runtime::Cache::builder().local_capacity(256 << 20).build()?;
/// # Ok::<(), cache_runtime::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) settings: Settings,
    has_namespace: bool,
    #[cfg(feature = "redis")]
    url: Option<String>,
    #[cfg(feature = "redis")]
    callbacks: Callbacks,
}

impl Builder {
    /// The first part of every Redis key: 1 to 64 ASCII letters, digits, `-`, `_` or `.`. Processes
    /// with the same namespace share entries and evictions. Required with Redis.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.settings.namespace = namespace.into();
        self.has_namespace = true;
        self
    }

    /// Shares the cache through the server, Sentinel set or Redis Cluster at this URL. Quotes and
    /// white space around it are ignored, and errors and logs show it without its login.
    ///
    /// With Sentinel, the sentinel that knows of the latest failover is believed. A writer that moves
    /// to a new primary while the old one still answers evicts the whole namespace there, in case its
    /// last evictions went to the old one.
    #[cfg(feature = "redis")]
    pub fn redis(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// Takes the login for Redis from a callback, for tokens and passwords that rotate.
    ///
    /// The callback is asked before the first connection, whenever Redis refuses the login, and
    /// [from time to time](Credentials::valid_for). When its answer changes, open connections log in
    /// again or are replaced. It runs on a thread of its own, inside a tokio runtime. While it fails, its
    /// last answer is used, and its error is logged. A server that keeps refusing is tried after pauses that
    /// double up to 5 s.
    ///
    /// ```no_run
    /// use cache_runtime::{Cache, Credentials};
    ///
    /// let builder = Cache::builder()
    ///     .redis("redis://shop:@redis.internal")
    ///     .credentials(|| async { std::fs::read_to_string("/run/secrets/redis").map(Credentials::new) });
    /// ```
    #[cfg(feature = "redis")]
    pub fn credentials<F, E>(mut self, callback: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: fmt::Display,
    {
        self.callbacks.servers = Some(CredentialsCallback::new(callback));
        self
    }

    /// As [`credentials`](Self::credentials), for sentinels that have a login of their own.
    #[cfg(feature = "redis")]
    pub fn sentinel_credentials<F, E>(
        mut self,
        callback: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: fmt::Display,
    {
        self.callbacks.sentinels = Some(CredentialsCallback::new(callback));
        self
    }

    /// The bytes that entries may take in this process. The default is 64 MiB; 0 keeps none.
    pub fn local_capacity(mut self, bytes: usize) -> Self {
        self.settings.local_capacity = bytes;
        self
    }

    /// Larger values are returned but not cached. The default is 16 MiB.
    pub fn max_value_size(mut self, bytes: usize) -> Self {
        self.settings.max_value_size = bytes;
        self
    }

    /// How many evicted clusters are remembered. An entry in Redis that is older than all of them
    /// is a miss. An id with an upper-case letter counts twice, since its lower case is evicted too.
    /// The default is 250,000.
    pub fn max_marks(mut self, count: usize) -> Self {
        self.settings.max_marks = count;
        self
    }

    /// How many bodies may load at once, to spare the database when everything misses. Nested calls
    /// do not count. The newest caller goes first, and none waits longer than its function's `wait`. There is no
    /// cap by default.
    pub fn max_loads(mut self, count: usize) -> Self {
        self.settings.max_loads = Some(count);
        self
    }

    /// The longest that one call waits for Redis, over all its commands. A Redis whose round trip is
    /// longer counts as unreachable. The default is 500 ms.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Shares entries with every executable that has the same id, so that they survive a deploy. A
    /// function must then raise its `version` when something that it calls changes its result.
    ///
    /// By default a process shares entries only with copies of its own executable. Evictions reach
    /// every build either way. The executable is known by the id that the linker gives it. One that
    /// has none is hashed at start-up; on Linux, `-C link-arg=-Wl,--build-id` adds the id.
    ///
    /// Builds with the same id share a function's entries if they agree on its path, code and options,
    /// and on the shape of its value: the names, order and types of all fields and variants, and the
    /// size of each struct. A function never carries over if it is generic over a closure, or if its
    /// module has another function of the same name and text.
    ///
    /// The shape is traced by feeding made-up input to `Deserialize`, so a program with
    /// `panic = "abort"` traces nothing. Tracing cannot see into `flatten`, `untagged`, `tag`,
    /// `serde_json::Value` or most decimals. Such a value carries a digest of all that it serialized,
    /// and a build in which it decodes to anything else has a miss. Two builds that differ only there
    /// get right values, but replace each other's entries while both run.
    ///
    /// A new field goes unnoticed if it is `#[serde(skip)]` and fits in its struct's padding, or if
    /// it is in an untraced part and is not serialized, as with `skip_serializing_if`.
    pub fn build_id(mut self, id: impl Into<String>) -> Self {
        self.settings.build_id = Some(id.into());
        self
    }

    /// With `false`, an eviction returns as soon as Redis has it, and other processes may serve the
    /// old value for up to 500 ms more. **That gives up the promise** for quicker writes in a large
    /// fleet. Strict clusters always wait.
    pub fn wait_for_readers(mut self, wait: bool) -> Self {
        self.settings.wait_for_readers = wait;
        self
    }

    /// Serves from memory for this long while Redis is away, in every function that has no `offline` of
    /// its own. **That gives up the promise** during an outage, except for strict clusters.
    pub fn offline(mut self, window: Duration) -> Self {
        self.settings.offline = window;
        self
    }

    /// For this share of hits, from 0 to 1, also runs the body and compares. A difference that no
    /// eviction explains is counted, logged and evicted: some write lacks its `#[evicts]`. A sampled
    /// call takes as long as a miss, and returns the cached value. The default is 0.
    ///
    /// Values are compared with `PartialEq`. Without it, or with `trust_serde` or `local`, they are compared
    /// by what they serialize, which overlooks a change of order alone. Cached calls inside a sampled body
    /// are sampled too, so the report names the innermost function.
    ///
    /// These are never sampled: entries with no cluster and no handle, expired values, cached errors, values
    /// without `Serialize`, `local` values with a `weight`, `batch` functions, a semantic cache's answers,
    /// and any hit while `max_loads` is reached.
    ///
    /// ```
    /// let cache = cache_runtime::Cache::builder().sample(0.001).build()?;
    /// # Ok::<(), cache_runtime::Error>(())
    /// ```
    pub fn sample(mut self, share: f64) -> Self {
        self.settings.sample = (share != 0.0).then_some(share);
        self
    }

    /// How long a sample that differs waits for an eviction to explain it. Keep it above the longest
    /// time from a commit to its eviction. The default is 10 s.
    pub fn sample_grace(mut self, grace: Duration) -> Self {
        self.settings.sample_grace = grace;
        self
    }

    /// Builds the cache, and checks that Redis answers and allows all that the cache needs.
    ///
    /// # Errors
    /// If a setting is invalid, or Redis is unreachable or refuses something.
    pub async fn connect(self) -> Result<Cache, Error> {
        let cache = self.start()?;
        #[cfg(feature = "redis")]
        if let Some(redis) = &cache.0.redis {
            redis.coordinator.verify().await?;
            unused::watch(&cache);
        }
        Ok(cache)
    }

    /// Builds the cache without waiting for Redis. Until Redis answers, calls run their bodies.
    ///
    /// # Errors
    /// If a setting is invalid.
    pub fn connect_lazy(self) -> Result<Cache, Error> {
        let cache = self.start()?;
        #[cfg(feature = "redis")]
        if let Some(redis) = &cache.0.redis {
            redis.coordinator.verify_later();
            unused::watch(&cache);
        }
        Ok(cache)
    }

    /// Builds a cache that lives in this process.
    ///
    /// # Errors
    /// If a setting is invalid, or a Redis URL is given.
    pub fn build(self) -> Result<Cache, Error> {
        #[cfg(feature = "redis")]
        if self.url.is_some() {
            return Err(Error::InvalidSetting {
                name: "redis",
                reason: "`build` makes a cache in this process; call `connect` or `connect_lazy`",
            });
        }
        self.start()
    }

    fn start(self) -> Result<Cache, Error> {
        self.check_ranges()?;
        #[cfg(feature = "redis")]
        if let Some(endpoint) = self.endpoint()? {
            return Ok(Cache::start(Core::on_redis(self.settings, endpoint)));
        }
        Ok(Cache::start(Core::new(self.settings)))
    }

    #[cfg(feature = "redis")]
    pub(crate) fn endpoint(&self) -> Result<Option<Endpoint>, Error> {
        let Some(url) = &self.url else {
            return Ok(None);
        };
        let endpoint = Endpoint::parse(url, self.callbacks.clone()).map_err(Error::InvalidUrl)?;
        if !self.has_namespace {
            let reason = "a cache on Redis needs one, such as the service's name";
            return Err(Error::InvalidSetting {
                name: "namespace",
                reason,
            });
        }
        Ok(Some(endpoint))
    }

    pub(crate) fn check_ranges(&self) -> Result<(), Error> {
        let Settings {
            namespace,
            max_value_size,
            max_marks,
            max_loads,
            timeout,
            ..
        } = &self.settings;
        let is_plain = namespace
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
        if self.has_namespace && !(is_plain && (1..=64).contains(&namespace.len())) {
            // A URL given here by mistake must not show its password.
            let shown = namespace.rsplit('@').next().unwrap_or_default();
            let hidden = if shown.len() < namespace.len() {
                "…@"
            } else {
                ""
            };
            let shown = shown.split_inclusive('?').next().unwrap_or_default();
            return Err(Error::InvalidNamespace(
                hidden.chars().chain(shown.chars().take(80)).collect(),
            ));
        }
        let loads = max_loads.unwrap_or(1);
        let checks = [
            (
                "max_value_size",
                (1..=500 << 20).contains(max_value_size),
                "expected 1 byte to 500 MiB",
            ),
            (
                "max_marks",
                (2..=100_000_000).contains(max_marks),
                "expected 2 to 100,000,000",
            ),
            (
                "max_loads",
                (1..=1_000_000).contains(&loads),
                "expected 1 to 1,000,000",
            ),
            (
                "timeout",
                (1..=60_000).contains(&timeout.as_millis()),
                "expected 1 ms to 60 s",
            ),
            (
                "sample",
                (0.0..=1.0).contains(&self.settings.sample.unwrap_or(0.0)),
                "expected a share from 0 to 1, such as 0.001",
            ),
            (
                "sample_grace",
                self.settings.sample_grace.as_secs() <= 3600,
                "expected at most an hour",
            ),
        ];
        match checks.into_iter().find(|(_, is_valid, _)| !is_valid) {
            Some((name, _, reason)) => Err(Error::InvalidSetting { name, reason }),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
