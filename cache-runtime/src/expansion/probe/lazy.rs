//! Refuses an `#[evicts]` function whose output would do the writing after the eviction.

use futures_util::Stream;

use super::{Last, Probe, Second};

#[diagnostic::on_unimplemented(
    message = "`{Self}` runs after this function has returned and evicted: expected an output whose write is done",
    label = "a future or a stream does its work only when it is polled",
    note = "put `#[evicts]` on the `async fn` that does the writing, and call that from the future or stream"
)]
pub trait IsDone {}

impl<T: Future> Probe<T> {
    pub fn require_done(&self)
    where
        T: IsDone,
    {
    }
}

impl<T: Stream> Second<T> {
    pub fn require_done(&self)
    where
        T: IsDone,
    {
    }
}

impl<T> Last<T> {
    pub fn require_done(&self) {}

    /// The probe of the output's `Ok` value, or of an output that is no `Result`.
    pub fn success(&self) -> Probe<T> {
        Probe::new()
    }
}

impl<T, E> Second<Result<T, E>> {
    pub fn success(&self) -> Probe<T> {
        Probe::new()
    }
}
