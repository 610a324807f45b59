//! Warnings that are logged once per function. They name the function and never its arguments.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Function, Mutation};
use crate::value::Loss;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Warning {
    KeyTooLarge,
    ValueTooLarge,
    LossyValue,
    UnshareableType,
    UnshareableKey,
    UnweighedValues,
    OtherKeyInBackground,
    TtlZero,
    TtlTooLong,
    OtherCache,
    TtlTooShort,
    RarelyHit,
    StrayId,
    ReadOnConnection,
    WriteInTransaction,
    CannotRefuse,
    UncheckedResponse,
}

impl Warning {
    fn text(self) -> &'static str {
        match self {
            Self::KeyTooLarge => {
                "a call was not cached: its key is over 1 MiB, nests too deeply or could not be written"
            }
            Self::ValueTooLarge => "a value was not cached: it is larger than `max_value_size`",
            Self::LossyValue => {
                "a value does not decode to an equal one, so it is kept in this process if it is \
                 `Clone`, and otherwise not cached"
            }
            Self::UnshareableType => {
                "cached in this process only: to be shared, its value needs `Serialize`, \
                 `Deserialize` and `PartialEq`; derive them, or add `local`"
            }
            Self::UnshareableKey => {
                "cached in this process only: to be shared, each input needs `CacheKey`; derive \
                 it, turn on cache-runtime's feature for the type's crate, or add `local`"
            }
            Self::CannotRefuse => {
                "it names a strict cluster, so it panics if Redis is away; return a `Result` whose \
                 error implements `From<Unavailable>`, and set `STRICT` in its `impl Target`"
            }
            Self::UncheckedResponse => {
                "not cached: its response may set a cookie that the cache cannot see; return \
                 `impl IntoResponse`, or only the data"
            }
            Self::UnweighedValues => {
                "its values cannot be weighed, so only the last 1,000 are kept; add \
                 `weight = |value| bytes` to bound them by size, or `capacity = count`"
            }
            Self::OtherKeyInBackground => {
                "a background reload was discarded: `key(..)` or `cluster` gives another value \
                 outside the caller's task, as a task-local does; pass that value as an argument"
            }
            Self::TtlZero => "a value was not cached: its `ttl` is zero",
            Self::OtherCache => {
                "not cached: its body calls a function that uses another cache, whose evictions \
                 would not reach this one; give both functions the same cache"
            }
            Self::TtlTooLong => "a `ttl` was over 365 days, and was shortened to that",
            Self::TtlTooShort => {
                "its entries live less than twice as long as they take to load; raise the `ttl`, \
                 or add `stale` to serve the old value meanwhile"
            }
            Self::RarelyHit => {
                "its entries are almost never hit; look for an input that changes with each call \
                 and belongs in `skip(..)`, a `ttl` too short, or clusters that every write evicts"
            }
            Self::StrayId => {
                "a `batch` body returned an id that it was not given, so the ids that it left out \
                 were not cached; key the map by the ids exactly as they were given"
            }
            Self::ReadOnConnection => {
                "not cached: its connection cannot be asked whether a transaction is open; give it \
                 a pool, turn on cache-runtime's feature for its library, or add `in_transaction`"
            }
            Self::WriteInTransaction => {
                "called in a transaction whose commit it cannot see, so its clusters stay uncached \
                 for 30 s; add `cache_tower::CacheLayer`, or wrap the transaction in \
                 `cache_runtime::deferred`; if there is none, add `in_transaction = false`"
            }
        }
    }
}

/// The warnings that one function has had.
#[derive(Debug)]
pub(crate) struct Warnings {
    bits: AtomicU32,
    /// The same in their order, for operators.
    list: Mutex<[Option<Warning>; 8]>,
}

impl Warnings {
    pub const fn new() -> Self {
        Self {
            bits: AtomicU32::new(0),
            list: Mutex::new([None; 8]),
        }
    }

    fn is_first(&self, warning: Warning) -> bool {
        let bit = 1 << warning as u32;
        let is_first = self.bits.fetch_or(bit, Relaxed) & bit == 0;
        if is_first && let Some(free) = self.list.lock().iter_mut().find(|slot| slot.is_none()) {
            *free = Some(warning);
        }
        is_first
    }

    pub fn texts(&self) -> impl Iterator<Item = &'static str> {
        let list = *self.list.lock();
        list.into_iter().flatten().map(Warning::text)
    }

    fn once(&self, module: &str, name: &str, warning: Warning) {
        if self.is_first(warning) {
            tracing::warn!(function = %format_args!("{module}::{name}"), "{}", warning.text());
        }
    }
}

impl Function {
    pub(crate) fn warn(&self, warning: Warning) {
        self.warnings.once(self.module, self.name, warning);
    }

    /// Whether a value has failed to come back from its bytes.
    pub(crate) fn has_lost_a_value(&self) -> bool {
        self.warnings.bits.load(Relaxed) & 1 << Warning::LossyValue as u32 != 0
    }

    /// Reports a value that does not come back from its bytes. Under the option `shared` that is an
    /// error, and in a debug build a panic, so that a test fails.
    pub(crate) fn report_loss(&self, cause: &Loss) {
        let function = format_args!("{}::{}", self.module, self.name);
        let text = Warning::LossyValue.text();
        match (self.warnings.is_first(Warning::LossyValue), self.must_share) {
            (true, true) => tracing::error!(%function, %cause, "{text}"),
            (true, false) => tracing::warn!(%function, %cause, "{text}"),
            (false, _) => {}
        }
        debug_assert!(
            !self.must_share,
            "`{function}` is `shared`, but its value cannot be: {cause}"
        );
    }
}

impl Mutation {
    pub(crate) fn warn(&self, warning: Warning) {
        self.warnings.once(self.module, self.name, warning);
    }
}
