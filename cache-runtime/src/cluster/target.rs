//! Targets: anything that names clusters.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fmt::Display;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Kind, Tag, TagSet};
use crate::{CacheKey, KeyWriter};

/// Something that names clusters: a cluster, `Kind::all()`, or a tuple, `Option` or collection of
/// targets.
///
/// Implement it for a domain event, and mutations can name the event instead of its consequences:
///
/// ```
/// use cache_runtime::{Cluster, Target, Targets, evicts};
///
/// #[derive(Cluster)]
/// struct Project(u64);
/// #[derive(Cluster)]
/// struct Group(u64);
///
/// struct ProjectMoved {
///     id: u64,
///     from: u64,
///     to: u64,
/// }
///
/// impl Target for ProjectMoved {
///     fn add_to(&self, targets: &mut Targets) {
///         targets.add(&(Project(self.id), Group(self.from), Group(self.to)));
///     }
/// }
///
/// #[evicts(ProjectMoved { id, from, to })]
/// async fn move_project(id: u64, from: u64, to: u64) {}
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a cluster: expected a type with `#[derive(Cluster)]`",
    label = "expected a cluster, such as `Project(id)`",
    note = "a target is a cluster, `Kind::all()`, a tuple, `Option` or collection of targets, \
            `each(iterator)`, or a type that implements `Target`"
)]
pub trait Target {
    /// Set this if the type can name a strict cluster. It is then a compile error to evict it from a
    /// function that cannot return [`Unavailable`](crate::Unavailable). Otherwise such a function logs a
    /// warning at its first call, and panics instead of writing while Redis is away.
    const STRICT: bool = false;

    /// Adds what this names to `targets`.
    fn add_to(&self, targets: &mut Targets);

    /// Writes what this names into a key. Derived clusters do it without allocating.
    #[doc(hidden)]
    fn write_key(&self, key: &mut KeyWriter) {
        Targets::of(self).write_key(key);
    }

    /// As `write_key`, for a place in the key where every call has this type.
    #[doc(hidden)]
    #[inline]
    fn write_ids(&self, key: &mut KeyWriter) {
        self.write_key(key);
    }
}

/// A set of targets, each counted once.
///
/// ```
/// use cache_runtime::{Cluster, Targets};
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// let mut targets = Targets::new();
/// targets.add(&Project(1)).add(&[Project(1), Project(2)]);
/// assert_eq!(targets.iter().count(), 2);
/// ```
#[derive(Clone, Debug, Default, Eq)]
pub struct Targets {
    pub(crate) tags: TagSet,
    /// Those of `tags` that are strict.
    pub(crate) strict: TagSet,
    has_missing_part: bool,
}

/// Two sets that name the same clusters are equal, whatever parts were missing.
impl PartialEq for Targets {
    fn eq(&self, other: &Self) -> bool {
        self.tags == other.tags && self.strict == other.strict
    }
}

impl Targets {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The set that `target` names.
    pub fn of<T: Target + ?Sized>(target: &T) -> Self {
        let mut targets = Self::new();
        target.add_to(&mut targets);
        targets
    }

    /// Adds what `target` names.
    pub fn add<T: Target + ?Sized>(&mut self, target: &T) -> &mut Self {
        target.add_to(self);
        self
    }

    /// Whether the set names nothing.
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    /// Whether some part of what was added was `None` or an empty collection.
    pub fn has_missing_part(&self) -> bool {
        self.has_missing_part
    }

    /// The tags in the set, in order.
    pub fn iter(&self) -> impl Iterator<Item = &Tag> {
        self.tags.iter()
    }

    pub(crate) fn insert(&mut self, tag: Tag, strict: bool) {
        if strict {
            self.strict.insert(tag.clone());
        }
        self.tags.insert(tag);
    }
}

/// Makes a target of an iterator's items.
///
/// ```
/// use cache_runtime::{Cluster, each, evicts};
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// #[evicts(each(ids.iter().copied().map(Project)))]
/// async fn trash(ids: Vec<u64>) {}
/// ```
pub fn each<T: Target>(targets: impl IntoIterator<Item = T>) -> Vec<T> {
    targets.into_iter().collect()
}

#[doc(hidden)]
pub fn add_cluster(targets: &mut Targets, kind: Kind, ids: &[&dyn Display]) {
    targets.insert(Tag::cluster(kind.name, ids), kind.strict);
}

impl Target for Tag {
    fn add_to(&self, targets: &mut Targets) {
        targets.insert(self.clone(), false);
    }
}

impl Target for Targets {
    fn add_to(&self, targets: &mut Targets) {
        targets.tags.extend(&self.tags);
        targets.strict.extend(&self.strict);
        targets.has_missing_part |= self.has_missing_part;
    }

    fn write_key(&self, key: &mut KeyWriter) {
        let tags: SmallVec<[_; 4]> = self.iter().map(Tag::as_str).collect();
        CacheKey::write_key(&*tags, key);
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Target + ?Sized> Target for $pointer {
            const STRICT: bool = T::STRICT;

            fn add_to(&self, targets: &mut Targets) {
                T::add_to(self, targets);
            }

            #[inline]
            fn write_key(&self, key: &mut KeyWriter) {
                T::write_key(self, key);
            }
        }
    )*};
}

pointers!(&T, &mut T, Box<T>, Arc<T>);

macro_rules! collections {
    ($([$($generics:tt)*] $collection:ty),*) => {$(
        impl<T: Target, $($generics)*> Target for $collection {
            const STRICT: bool = T::STRICT;

            fn add_to(&self, targets: &mut Targets) {
                targets.has_missing_part |= self.is_empty();
                self.iter().for_each(|target| target.add_to(targets));
            }
        }
    )*};
}

collections!([] [T], [const N: usize] [T; N], [] Vec<T>, [] VecDeque<T>, [] BTreeSet<T>, [S] HashSet<T, S>);

impl<T: Target> Target for Option<T> {
    const STRICT: bool = T::STRICT;

    fn add_to(&self, targets: &mut Targets) {
        targets.has_missing_part |= self.is_none();
        self.iter().for_each(|target| target.add_to(targets));
    }

    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        CacheKey::write_key(&self.is_some(), key);
        self.iter().for_each(|target| target.write_key(key));
    }
}

impl Target for () {
    fn add_to(&self, _: &mut Targets) {}

    #[inline]
    fn write_key(&self, _: &mut KeyWriter) {}
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Target, $($rest: Target),*> Target for ($first, $($rest,)*) {
            const STRICT: bool = $first::STRICT $(|| $rest::STRICT)*;

            fn add_to(&self, targets: &mut Targets) {
                let ($first, $($rest,)*) = self;
                $first.add_to(targets);
                $($rest.add_to(targets);)*
            }

            #[inline]
            fn write_key(&self, key: &mut KeyWriter) {
                let ($first, $($rest,)*) = self;
                $first.write_key(key);
                $($rest.write_key(key);)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
