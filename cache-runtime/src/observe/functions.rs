//! What a process tells an operator about each of its cached functions.

use std::sync::atomic::Ordering::Relaxed;

use super::{Counts, Event, Observer};
use crate::declared::Function;
use crate::declared::registry::{Named, reads, unconditional_kinds};

const MAX_REPORTED: usize = 4096;

pub(crate) struct FunctionReport {
    pub path: String,
    /// The kinds that its attribute names.
    pub kinds: Vec<String>,
    /// Those of them that take in all its entries.
    pub unconditional: Vec<String>,
    pub stays_in_process: bool,
    /// The text of each warning that it has had.
    pub warnings: Vec<String>,
    /// Memory hits, Redis hits, shared loads, misses and stale samples, since the cache was built.
    pub counts: [u64; 5],
}

impl FunctionReport {
    /// The functions that have used the cache, and then the program's others.
    pub fn all(observer: &Observer) -> Vec<Self> {
        let used = observer.functions();
        let numbers = Vec::from_iter(used.iter().map(|(function, _)| function.number()));
        let unused = reads().filter(|read| numbers.binary_search(&read.number_if_set()).is_err());
        let all = (used.iter().copied()).chain(unused.map(|read| (read, Counts::default())));
        all.take(MAX_REPORTED).map(Self::new).collect()
    }

    fn new((function, counts): (&'static Function, Counts)) -> Self {
        use Event::{MemoryHit, Miss, RedisHit, SharedLoad, Stale};
        let named = Named::of(function.clusters, function.module);
        Self {
            path: function.labels().path.clone(),
            kinds: named.kinds.into_iter().map(Into::into).collect(),
            unconditional: unconditional_kinds(function).map(Into::into).collect(),
            stays_in_process: function.is_in_process.load(Relaxed) || function.has_lost_a_value(),
            warnings: function.warnings.texts().map(Into::into).collect(),
            counts: [MemoryHit, RedisHit, SharedLoad, Miss, Stale].map(|event| counts.of(event)),
        }
    }
}
