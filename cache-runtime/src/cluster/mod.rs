//! Clusters: the names by which entries are grouped and evicted.

mod tag;
mod target;

use std::fmt;
use std::marker::PhantomData;

pub use tag::Tag;
pub(crate) use tag::{
    TagList, TagSet, covering, fold_case, folded, is_wide, joined, kind_of, marked_by,
};
pub use target::{Target, Targets, add_cluster, each};

/// A group of entries that are evicted together, such as everything about one project.
///
/// Derive it. The type's name in snake case is the cluster's kind, and its fields, written with
/// `Display`, are its id.
///
/// ```
/// use cache_runtime::{Cluster, Targets};
///
/// #[derive(Cluster)]
/// struct LabelSet(u64, u32);
///
/// let targets = Targets::of(&(LabelSet(7, 3), LabelSet::all()));
/// let tags: Vec<_> = targets.iter().map(|tag| tag.as_str()).collect();
/// assert_eq!(tags, ["label_set:*", "label_set:7:3"]);
/// ```
pub trait Cluster: Target {
    /// What all clusters of this type have in common.
    const KIND: Kind;
}

/// The name and options of a cluster type, as `#[cluster(..)]` gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kind {
    /// The name that every build and tool knows the kind by.
    pub name: &'static str,
    /// Writers hold these clusters uncached before they write.
    pub strict: bool,
    /// Something outside this program evicts these clusters.
    pub external: bool,
}

impl Kind {
    #[doc(hidden)]
    pub const fn new(name: &'static str, strict: bool, external: bool) -> Self {
        Self {
            name,
            strict,
            external,
        }
    }
}

/// Every cluster of one kind, as `Project::all()` returns it.
///
/// Evicting it evicts them all. An entry that depends on it is evicted with any one of them.
pub struct All<C>(PhantomData<fn() -> C>);

impl<C> All<C> {
    #[doc(hidden)]
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(PhantomData)
    }
}

impl<C> Clone for All<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for All<C> {}

impl<C: Cluster> fmt::Debug for All<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:*", C::KIND.name)
    }
}

impl<C: Cluster> Target for All<C> {
    const STRICT: bool = C::KIND.strict;

    fn add_to(&self, targets: &mut Targets) {
        targets.insert(Tag::kind(C::KIND.name), C::KIND.strict);
    }

    #[inline]
    fn write_key(&self, key: &mut crate::KeyWriter) {
        // No kind's hash, with which a single cluster begins, is zero.
        crate::CacheKey::write_key(&(0u64, C::KIND.name), key);
    }
}
