//! Clusters' ids, and the targets that a strict cluster may not be.

use std::fmt::Display;

use super::output::Refusable;
use super::{Last, Probe};
use crate::key::expansion::with_display;
use crate::{CacheKey, KeyWriter, Target, Targets};

advice!(Id: [Display],
    message = "`{Self}` cannot be a cluster's id: expected a type that implements `Display`",
    label = "an id is written as text, such as the `42` of `project:42`"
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
    #[inline(always)]
    pub fn write_id(&self, id: &T, key: &mut KeyWriter) {
        id.write_key(key);
    }
}

impl<R: Refusable> Probe<R> {
    pub fn add_target<T: Target + ?Sized>(&self, target: &T, targets: &mut Targets) {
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

    pub fn write_id(&self, id: &T, key: &mut KeyWriter)
    where
        T: Id,
    {
        with_display(id, key);
    }

    pub fn add_target<C: Target + ?Sized>(&self, target: &C, targets: &mut Targets) {
        const {
            assert!(
                !C::STRICT,
                "a `strict` cluster may refuse the write: expected a function that returns a `Result` whose error implements `From<Unavailable>`"
            );
        }
        targets.add(target);
    }
}

/// Hides the target's type, so that if it is not one the compiler says so only here.
#[inline(always)]
pub fn target<T: Target>(target: &T) -> &impl Target {
    target
}

/// The lifetime is named so that the targets may borrow from the output.
pub fn add_from_output<'a, V, T: Target>(
    ok: &'a V,
    targets: &mut Targets,
    of: impl FnOnce(&'a V) -> T,
) {
    const {
        assert!(
            !T::STRICT,
            "a `strict` cluster is held before the body runs: expected it to be named from the arguments, not by `|ok|`"
        );
    }
    targets.add(&of(ok));
}
