//! What is known of a cached function before it is called.

use std::any::TypeId;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::Mention;
use super::naming::{Labels, Number};
use super::warning::Warnings;

/// One `#[cacheable]` function and those of its options that are constants.
#[derive(Debug)]
pub struct Function {
    pub(crate) module: &'static str,
    pub(crate) name: &'static str,
    /// A hash of the function's tokens.
    pub(crate) fingerprint: u64,
    /// The function is not async.
    pub(crate) is_blocking: bool,
    pub(crate) version: u64,
    pub(crate) wait: Duration,
    pub(crate) max_waiters: usize,
    pub(crate) early: bool,
    /// The most entries that it keeps in memory.
    pub(crate) capacity: Option<usize>,
    /// The option `shared`: a value that cannot be shared is a fault.
    pub(crate) must_share: bool,
    /// How many copies of an entry Redis keeps.
    pub(crate) replicas: usize,
    /// The share of the TTL after which a read starts a reload.
    pub(crate) refresh: Option<f64>,
    pub(crate) stale: Duration,
    pub(crate) stale_if_error: Duration,
    pub(crate) soft_timeout: Option<Duration>,
    pub(crate) outlive_caller: bool,
    pub(crate) offline: Option<Duration>,
    pub(crate) none_ttl: Option<Duration>,
    /// Whether each entry has a tag of its own, by which a handle evicts it.
    pub(crate) has_handle: bool,
    /// The name of the function that makes its handles.
    pub(crate) handle: Option<&'static str>,
    pub(crate) sample: bool,
    pub(crate) clusters: &'static [Mention],
    /// Those of them that every call has, whatever its arguments.
    pub(crate) unconditional: &'static [Mention],
    /// With a destructor, a `const fn` could not take a function apart.
    pub(crate) labels: ManuallyDrop<OnceLock<Labels>>,
    pub(crate) warnings: Warnings,
    /// Set by the first call that does not use Redis, because of `local` or of its key or value.
    pub(crate) is_in_process: AtomicBool,
    pub(crate) number: Number,
}

impl Function {
    pub const fn new(module: &'static str, name: &'static str, fingerprint: u64) -> Self {
        Self {
            module,
            name,
            fingerprint,
            is_blocking: false,
            version: 0,
            wait: Duration::from_secs(5),
            max_waiters: 10_000,
            early: true,
            capacity: None,
            must_share: false,
            replicas: 1,
            refresh: None,
            stale: Duration::ZERO,
            stale_if_error: Duration::ZERO,
            soft_timeout: None,
            outlive_caller: false,
            offline: None,
            none_ttl: None,
            has_handle: false,
            handle: None,
            sample: true,
            clusters: &[Mention("", "")],
            unconditional: &[],
            labels: ManuallyDrop::new(OnceLock::new()),
            warnings: Warnings::new(),
            is_in_process: AtomicBool::new(false),
            number: Number::new(),
        }
    }

    setters! {
        version(version: u64) => version = version;
        wait(wait: Duration) => wait = wait;
        max_waiters(count: usize) => max_waiters = count;
        early(early: bool) => early = early;
        refresh(share: f64) => refresh = Some(share);
        stale(window: Duration) => stale = window;
        stale_if_error(window: Duration) => stale_if_error = window;
        offline(window: Duration) => offline = Some(window);
        soft_timeout(limit: Duration) => soft_timeout = Some(limit);
        outlive_caller() => outlive_caller = true;
        none_ttl(ttl: Duration) => none_ttl = Some(ttl);
        sample(sample: bool) => sample = sample;
        clusters(clusters: &'static [Mention]) => clusters = clusters;
        unconditional(clusters: &'static [Mention]) => unconditional = clusters;
        handle(name: &'static str) => handle = Some(name);
        blocking() => is_blocking = true;
        shared() => must_share = true;
        with_handle() => has_handle = true;
    }

    pub const fn replicas(mut self, count: usize) -> Self {
        assert!(
            matches!(count, 1..=64),
            "`replicas` is out of range: expected 1 to 64"
        );
        self.replicas = count;
        self
    }

    pub const fn capacity(mut self, count: usize) -> Self {
        assert!(count > 0, "`capacity` is zero: expected 1 or more");
        self.capacity = Some(count);
        self
    }

    pub(crate) fn reloads_in_background(&self) -> bool {
        self.refresh.is_some() || !self.stale.is_zero()
    }
}

/// One instance of a function: with its `Self` type and generic arguments filled in.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub(crate) function: &'static Function,
    /// Identifies the instance in this process.
    pub(crate) instance: TypeId,
    /// Identifies it to other processes.
    pub(crate) path: fn() -> &'static str,
}

impl Site {
    /// False if a generic argument is a closure or an `async` block: all those of one function have
    /// the same name.
    pub(crate) fn has_own_path(&self) -> bool {
        let mut after_closures = (self.path)().split("{{closure}}").skip(1);
        after_closures.all(|rest| rest.is_empty() || rest.starts_with("::"))
    }

    /// `marker` is a closure written inside the function, so its type is unique to the instance.
    #[inline(always)]
    pub fn of<M>(function: &'static Function, _marker: &M) -> Self {
        Self {
            function,
            instance: typeid::of::<M>(),
            path: std::any::type_name::<M>,
        }
    }
}
