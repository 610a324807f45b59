//! Outputs whose value is inside a wrapper, such as the `T` of `Result<Json<T>, E>`.

use std::marker::PhantomData;

use super::shape::{OutputShape, Part};

/// How to get at the inside of a `W`, and to make a `W` of it again.
pub trait Wrapping<W> {
    type Inner;

    fn inner(wrapper: &W) -> &Self::Inner;

    fn wrap(inner: Self::Inner) -> W;

    /// False if the wrapper is for its own caller alone.
    fn may_store(_: &W) -> bool {
        true
    }
}

/// The shape `S`, with the inside of its value as the value.
pub struct Inside<S, H>(PhantomData<fn(S, H)>);

impl<S, H> Inside<S, H> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(PhantomData)
    }
}

impl<S, H> Clone for Inside<S, H> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S, H> Copy for Inside<S, H> {}

impl<S: OutputShape<Value: 'static>, H: Wrapping<S::Value>> OutputShape for Inside<S, H> {
    type Output = S::Output;
    type Value = H::Inner;
    type Error = S::Error;

    #[inline]
    fn split(output: &S::Output) -> Part<&H::Inner, &S::Error> {
        S::split(output).map(H::inner)
    }

    #[inline]
    fn join(part: Part<H::Inner, S::Error>) -> Option<S::Output> {
        S::join(part.map(H::wrap))
    }

    fn may_store(output: &S::Output) -> bool {
        !matches!(S::split(output), Part::Value(wrapper) if !H::may_store(wrapper))
    }
}
