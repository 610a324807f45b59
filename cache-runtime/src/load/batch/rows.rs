//! A `batch` body that returns a `Vec` of rows. They are cached grouped by id.

use std::collections::HashMap;
use std::hash::Hash;

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of rows: expected a `Vec`, or a `Result` of one",
    label = "`by` gives the id of each row",
    note = "a function that returns a map from id to value needs no `by`"
)]
pub trait Rows<K>: Sized {
    type Row;
    type Grouped;

    fn group(self, id_of: fn(&Self::Row) -> K) -> Self::Grouped;

    /// The rows in the order of `ids`, and then those that the body returned under other ids.
    fn flatten<'a>(grouped: Self::Grouped, ids: impl Iterator<Item = &'a K>) -> Self
    where
        K: 'a;
}

#[diagnostic::do_not_recommend]
impl<K: Eq + Hash, R> Rows<K> for Vec<R> {
    type Row = R;
    type Grouped = HashMap<K, Vec<R>, foldhash::fast::RandomState>;

    fn group(self, id_of: fn(&R) -> K) -> Self::Grouped {
        let mut grouped = Self::Grouped::default();
        for row in self {
            grouped.entry(id_of(&row)).or_default().push(row);
        }
        grouped
    }

    fn flatten<'a>(mut grouped: Self::Grouped, ids: impl Iterator<Item = &'a K>) -> Self
    where
        K: 'a,
    {
        let mut rows = Vec::with_capacity(grouped.len());
        rows.extend(ids.filter_map(|id| grouped.remove(id)).flatten());
        rows.extend(grouped.into_values().flatten());
        rows
    }
}

#[diagnostic::do_not_recommend]
impl<K, L: Rows<K>, E> Rows<K> for Result<L, E> {
    type Row = L::Row;
    type Grouped = Result<L::Grouped, E>;

    fn group(self, id_of: fn(&L::Row) -> K) -> Self::Grouped {
        self.map(|rows| rows.group(id_of))
    }

    fn flatten<'a>(grouped: Self::Grouped, ids: impl Iterator<Item = &'a K>) -> Self
    where
        K: 'a,
    {
        grouped.map(|grouped| L::flatten(grouped, ids))
    }
}
