//! Inputs that go into the task in which `refresh` and `stale` reload.

use std::borrow::Borrow;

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
