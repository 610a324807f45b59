//! Whether a function's output is a `Result`, an `Option` or both.

use super::{Last, Probe, Second};
use crate::Unavailable;
use crate::load::{Fallible, FallibleOptional, Optional, Plain};

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Result`: expected a function that returns one",
    label = "this option is about the function's `Err`"
)]
pub trait IsResult {
    type Shape;

    const SHAPE: Self::Shape;

    fn is_err(&self) -> bool;
}

#[diagnostic::do_not_recommend]
impl<T, E> IsResult for Result<T, E> {
    type Shape = Fallible<T, E>;

    const SHAPE: Self::Shape = Fallible::new();

    fn is_err(&self) -> bool {
        Result::is_err(self)
    }
}

#[diagnostic::on_unimplemented(
    message = "`overload = fail` cannot return `{Self}`: expected a `Result` whose error implements `From<Unavailable>`",
    label = "an overloaded call returns `Err(Unavailable.into())`"
)]
pub trait Refusable {
    fn refused(cause: Unavailable) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E: From<Unavailable>> Refusable for Result<T, E> {
    fn refused(cause: Unavailable) -> Self {
        Err(cause.into())
    }
}

impl<T, E> Probe<Result<Option<T>, E>> {
    #[inline]
    pub fn shape(&self) -> FallibleOptional<T, E> {
        FallibleOptional::new()
    }

    #[inline]
    pub fn fallible_shape(&self) -> FallibleOptional<T, E> {
        FallibleOptional::new()
    }
}

impl<T, E> Second<Result<T, E>> {
    #[inline]
    pub fn shape(&self) -> Fallible<T, E> {
        Fallible::new()
    }

    /// The shape of an output with `impl Trait` in it, which must not be taken for an `Option`.
    #[inline]
    pub fn outer_shape(&self) -> Fallible<T, E> {
        Fallible::new()
    }

    pub fn failed(&self) -> fn(&Result<T, E>) -> bool {
        Result::is_err
    }

    pub fn ok<'a>(&self, output: &'a Result<T, E>) -> Option<&'a T> {
        output.as_ref().ok()
    }
}

impl<T> Second<Option<T>> {
    #[inline]
    pub fn shape(&self) -> Optional<T> {
        Optional::new()
    }

    #[inline]
    pub fn outer_shape(&self) -> Optional<T> {
        Optional::new()
    }
}

impl<T: Refusable> Second<T> {
    pub fn refusal(&self) -> Option<fn(Unavailable) -> T> {
        Some(T::refused)
    }
}

impl<T> Last<T> {
    #[inline]
    pub fn shape(&self) -> Plain<T> {
        Plain::new()
    }

    #[inline]
    pub fn outer_shape(&self) -> Plain<T> {
        Plain::new()
    }

    #[inline]
    pub fn fallible_shape<S>(&self) -> S
    where
        T: IsResult<Shape = S>,
    {
        T::SHAPE
    }

    pub fn failed(&self) -> fn(&T) -> bool {
        |_| false
    }

    pub fn is_err(&self) -> fn(&T) -> bool
    where
        T: IsResult,
    {
        T::is_err
    }

    /// A function that cannot fail has only `Ok` results.
    pub fn ok<'a>(&self, output: &'a T) -> Option<&'a T> {
        Some(output)
    }

    pub fn refusal(&self) -> Option<fn(Unavailable) -> T> {
        None
    }

    pub fn refuse(&self) -> fn(Unavailable) -> T
    where
        T: Refusable,
    {
        T::refused
    }
}
