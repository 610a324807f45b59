//! The spans around loads and evictions. They name functions and kinds, never ids or arguments.

use std::collections::BTreeSet;

use tracing::{Span, info_span};

use crate::cluster::TagSet;
use crate::declared::{Function, Mutation};

pub(crate) fn load(function: &'static Function, is_sample: bool) -> Span {
    let labels = function.labels();
    let (function, kind) = (labels.path.as_str(), labels.kinds.as_str());
    match is_sample {
        true => info_span!(target: "cache_runtime", "cache.sample", function, kind),
        false => info_span!(target: "cache_runtime", "cache.load", function, kind),
    }
}

/// `mutation` is absent for an eviction by hand, and `tags` at the end of `deferred`.
pub(crate) fn eviction(mutation: Option<&Mutation>, tags: Option<&TagSet>) -> Span {
    let kinds = |tags: &TagSet| {
        let kinds: BTreeSet<_> = tags.iter().map(|tag| tag.kind_name()).collect();
        Vec::from_iter(kinds).join(",")
    };
    info_span!(
        target: "cache_runtime",
        "cache.evict",
        function = mutation.map(|mutation| format!("{}::{}", mutation.module, mutation.name)),
        kind = tags.map(kinds),
        targets = tags.map(TagSet::len),
    )
}
