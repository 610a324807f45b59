//! Warnings that are logged once per function. They name the function and never its arguments.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use crate::declared::{Function, Mutation};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Warning {
    KeyTooLarge,
    ValueTooLarge,
    LossyValue,
    UnnamedType,
    TtlZero,
    TtlTooLong,
    OtherCache,
    TtlTooShort,
    RarelyHit,
    StrayId,
    ReadInTransaction,
    WriteInTransaction,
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
                 `Clone`, and otherwise not cached; look for `#[serde(skip)]`, NaN or look-alike \
                 untagged variants"
            }
            Self::UnnamedType => {
                "cached in this process only: a generic argument is a closure or an `async` block, \
                 which other processes cannot tell from its neighbours; take a `&dyn` or a `Box<dyn>`"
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
                "a `batch` body returned an id that the caller did not ask for, which was dropped; \
                 key the map by the ids exactly as they were given"
            }
            Self::ReadInTransaction => {
                "not cached: it may see its caller's uncommitted writes; if it never runs in a \
                 transaction, add `in_transaction = false`"
            }
            Self::WriteInTransaction => {
                "called in a transaction whose commit it cannot see, so its clusters stay uncached \
                 for 30 s; wrap the transaction in `cache_runtime::deferred`, or if there is none, \
                 add `in_transaction = false`"
            }
        }
    }
}

/// The warnings that one function has had.
#[derive(Debug)]
pub(crate) struct Warnings(AtomicU16);

impl Warnings {
    pub const fn new() -> Self {
        Self(AtomicU16::new(0))
    }

    fn once(&self, module: &str, name: &str, warning: Warning) {
        let bit = 1 << warning as u16;
        if self.0.fetch_or(bit, Relaxed) & bit == 0 {
            tracing::warn!(function = %format_args!("{module}::{name}"), "{}", warning.text());
        }
    }
}

impl Function {
    pub(crate) fn warn(&self, warning: Warning) {
        self.warnings.once(self.module, self.name, warning);
    }
}

impl Mutation {
    pub(crate) fn warn(&self, warning: Warning) {
        self.warnings.once(self.module, self.name, warning);
    }
}
