//! The outputs that a `batch` function can have.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

#[diagnostic::on_unimplemented(
    message = "`batch` cannot take `{Self}` apart: expected a `HashMap` or `BTreeMap` from id to value, or a `Result` of one",
    label = "each id's value is cached by itself",
    note = "for a `Vec` of rows, write `batch(id in ids, by = |row| row.id)`",
    note = "the id must be `Clone`, `Eq` and `Hash`"
)]
pub trait Batched: Sized {
    type Id: Clone + Eq + Hash;
    type Value;

    /// The values, or the output itself if it is a failure.
    fn split(self) -> Result<HashMap<Self::Id, Self::Value>, Self>;

    fn join(values: Vec<(Self::Id, Self::Value)>) -> Self;
}

macro_rules! maps {
    ($([$($generics:tt)*] $map:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Batched for $map {
            type Id = K;
            type Value = V;

            fn split(self) -> Result<HashMap<K, V>, Self> {
                Ok(self.into_iter().collect())
            }

            fn join(values: Vec<(K, V)>) -> Self {
                values.into_iter().collect()
            }
        }
    )*};
}

maps!(
    [K: Clone + Eq + Hash, V, S: BuildHasher + Default] HashMap<K, V, S>,
    [K: Clone + Ord + Hash, V] BTreeMap<K, V>
);

#[diagnostic::do_not_recommend]
impl<M: Batched, E> Batched for Result<M, E> {
    type Id = M::Id;
    type Value = M::Value;

    fn split(self) -> Result<HashMap<M::Id, M::Value>, Self> {
        self.map_err(Err)?.split().map_err(Ok)
    }

    fn join(values: Vec<(M::Id, M::Value)>) -> Self {
        Ok(M::join(values))
    }
}
