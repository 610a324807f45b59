//! Clusters' ids, and the targets that a strict cluster may not be.

use std::fmt::{self, Display, Formatter};

use super::output::Refusable;
use super::{Last, Probe, Second, Third};
use crate::declared::add_kinds_of;
use crate::key::expansion::with_display;
use crate::{CacheKey, KeyWriter, Target, Targets};

advice!(Id: [Display],
    message = "`{Self}` cannot be a cluster's id: expected a type that implements `Display`",
    label = "an id is written as text, such as the `42` of `project:42`",
    note = "for a struct around one id, `#[derive(CacheKey)]` is enough"
);

// Unlike `Target` itself, this does not bury the advice under a list of tuples.
advice!(NamesClusters: [Target],
    message = "`{Self}` is not a cluster: expected a cluster, as in `Project(id)`",
    label = "not a `Target`",
    note = "declare one with `#[derive(Cluster)] struct Project(u64);`",
    note = "`Project::all()`, `each(iterator)`, and tuples, `Option`s and collections of clusters also work"
);

/// An id whose key is quicker to write than its text, and differs exactly when the text does.
pub trait PlainId: CacheKey {}

macro_rules! plain_ids {
    ($($id:ty),*) => { $(impl PlainId for $id {})* };
}

plain_ids!(
    u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, str, String
);

impl<T: PlainId + ?Sized> PlainId for &T {}

impl<T: PlainId> Probe<T> {
    #[inline]
    pub fn write_id(&self, id: &T, key: &mut KeyWriter) {
        id.write_key(key);
    }
}

impl<T: Display> Second<T> {
    pub fn display_id<'a>(&self, id: &'a T) -> &'a dyn Display {
        id
    }

    pub fn write_id(&self, id: &T, key: &mut KeyWriter) {
        with_display(id, key);
    }
}

/// A struct around one id. `derive(CacheKey)` implements it.
pub trait Newtype {
    fn write_id(&self, formatter: &mut Formatter<'_>) -> fmt::Result;
}

impl<T: Newtype + ?Sized> Newtype for &T {
    fn write_id(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        T::write_id(self, formatter)
    }
}

impl<T: Newtype> Third<T> {
    pub fn display_id<'a>(&self, newtype: &'a T) -> impl Display + use<'a, T> {
        fmt::from_fn(move |formatter| newtype.write_id(formatter))
    }

    #[inline]
    pub fn write_id(&self, newtype: &T, key: &mut KeyWriter) {
        with_display(&self.display_id(newtype), key);
    }
}

impl<R: Refusable> Probe<R> {
    pub fn add_target<T: NamesClusters + ?Sized>(&self, target: &T, targets: &mut Targets) {
        targets.add(target);
    }
}

impl<T> Last<T> {
    pub fn display_id<'a>(&self, id: &'a T) -> &'a dyn Display
    where
        T: Id,
    {
        id
    }

    /// Spares the user a second error after that of `display_id`.
    pub fn write_id(&self, _: &T, _: &mut KeyWriter) {
        unreachable!("a cluster whose id lacks `Display` does not compile")
    }

    /// For a function that cannot say that it did not run:
    ///
    /// ```compile_fail,E0080
    /// # use cache_runtime::{Cluster, evicts};
    /// #[derive(Cluster)]
    /// #[cluster(strict)]
    /// struct Grants(u64);
    ///
    /// #[evicts(Grants(user))]
    /// async fn revoke(user: u64) {}
    /// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(revoke(1));
    /// ```
    pub fn add_target<C: NamesClusters + ?Sized>(&self, target: &C, targets: &mut Targets) {
        const {
            assert!(
                !C::STRICT,
                "a `strict` cluster may refuse the write: expected a function that returns a `Result` whose error implements `From<Unavailable>`"
            );
        }
        targets.add(target);
    }
}

/// A cached function's cluster, once it is in the key. It is a target whatever `T` is, so that a
/// `T` which is not one is reported once.
pub struct Written<'a, T: ?Sized>(&'a T, fn(&T, &mut Targets));

impl<T: ?Sized> Target for Written<'_, T> {
    fn add_to(&self, targets: &mut Targets) {
        (self.1)(self.0, targets);
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn write_cluster<'a, T: NamesClusters + ?Sized>(
    cluster: &'a T,
    key: &mut KeyWriter,
) -> Written<'a, T> {
    match key.is_for_tag {
        true => cluster.write_key(key),
        false => cluster.write_ids(key),
    }
    Written(cluster, T::add_to)
}

/// Adds the targets of `|ok|`, or without an `ok`, every kind that they could be of.
///
/// The lifetime is named so that the targets may borrow from the output.
///
/// ```compile_fail,E0080
/// # use cache_runtime::{Cluster, evicts};
/// #[derive(Cluster)]
/// #[cluster(strict)]
/// struct Grants(u64);
///
/// #[evicts(|user| Grants(*user))]
/// async fn revoke(user: u64) -> u64 { user }
/// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(revoke(1));
/// ```
pub fn add_from_output<'a, V, T: NamesClusters>(
    ok: Option<&'a V>,
    targets: &mut Targets,
    of: impl FnOnce(&'a V) -> T,
) {
    const {
        assert!(
            !T::STRICT,
            "a `strict` cluster is held before the body runs: expected it to be named from the arguments, not by `|ok|`"
        );
    }
    match ok {
        Some(ok) => of(ok).add_to(targets),
        None => add_kinds_of(std::any::type_name::<T>(), targets),
    }
}
