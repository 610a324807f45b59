//! Keeps deeply nested cached calls within the compiler's recursion limit.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Probe;

/// The future `R`, which runs the body `B`.
///
/// To prove `R: Send` the compiler descends through every box and async block around the body, and
/// with ten cached calls inside one another it gives up. Naming the body here lets it get there in
/// half the steps, and it proves nothing twice.
pub struct Shallow<B, R>(PhantomData<B>, R);

impl<B, R> Shallow<B, R> {
    #[inline]
    pub fn new(_: Probe<B>, run: R) -> Self {
        Self(PhantomData, run)
    }
}

impl<B, R: Unpin> Unpin for Shallow<B, R> {}

impl<B, R: Future + Unpin> Future for Shallow<B, R> {
    type Output = R::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<R::Output> {
        Pin::new(&mut self.1).poll(context)
    }
}
