//! Inputs that go into the task in which `refresh` and `stale` reload, or into the tag of a handle.

use std::borrow::Borrow;
use std::fmt::{Display, Write};

use super::{Last, Probe};
use crate::cluster::fold_case;
use crate::{CacheKey, KeyWriter};

advice!(Portable: [Clone + Send + 'static],
    message = "`{Self}` cannot be copied into the task in which `refresh` and `stale` reload: expected an input that is `Clone` and `Send`",
    label = "the body may run after this call has returned",
    note = "add `#[derive(Clone)]` to the type, or pass it in an `Arc`"
);

advice!(Copyable: [ToOwned<Owned: Send + Sync> + 'static],
    message = "`{Self}` cannot be copied into the task in which `refresh` and `stale` reload: expected an input that is `Clone` or `ToOwned`, `Send` and `Sync`",
    label = "the body may run after this call has returned",
    note = "add `#[derive(Clone)]` to the type, or pass it in an `Arc` (`self: &Arc<Self>` for a method)"
);

#[inline]
pub fn is_portable<T: Portable>(_: &T) {}

/// The owned copy of a `&T`. It is boxed so that its type has no bounds, whose failure the compiler
/// would report at each use.
pub struct Copied<T: ?Sized>(Box<dyn Borrow<T> + Send + Sync>);

impl<T: ?Sized> Copied<T> {
    pub fn of(input: &T) -> Self
    where
        T: Copyable,
    {
        Self(Box::new(input.to_owned()))
    }

    pub fn lend(&self) -> &T {
        (*self.0).borrow()
    }
}

impl<T: Display> Probe<T> {
    /// Writes the input as text, which stays the same when an id changes its type or its letter case.
    pub fn write_text(&self, input: &T, key: &mut KeyWriter) -> bool {
        let mut text = String::new();
        let is_written = write!(text, "{input}").is_ok();
        fold_case(&text).write_key(key);
        is_written
    }
}

impl<T> Last<T> {
    pub fn write_text(&self, _: &T, _: &mut KeyWriter) -> bool {
        false
    }
}
