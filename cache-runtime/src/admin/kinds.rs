//! The cluster kinds that the services have recorded in the namespace.

use std::collections::{BTreeMap, BTreeSet};

use super::{Admin, closest, tag_of};
use crate::Error;

/// The types with `#[derive(Cluster)]` in every program that has used the namespace in this epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kinds {
    /// Each kind as [`Tag::kind_name`](crate::Tag::kind_name) spells it, with its number of ids.
    /// It has several numbers if the programs disagree.
    pub ids: BTreeMap<String, BTreeSet<usize>>,
    /// Whether the programs declare no other kind. It is `false` if none has recorded its kinds, or
    /// if a cached function names its clusters at run time, as with a [`Tag`](crate::Tag).
    pub is_complete: bool,
}

/// Why a target may name nothing that the services have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit<'a> {
    /// The kind is recorded, but only with these other numbers of ids.
    IdCount(&'a BTreeSet<usize>),
    /// The kind is not recorded, and this one is spelled much like it.
    Misspelled(&'a str),
    /// The kind is not recorded, and the record is complete.
    Unknown,
    /// The kind is not recorded, but a service may have it all the same.
    Unverified,
}

impl Admin {
    /// The kinds that the services have recorded. The namespace need not exist.
    ///
    /// ```no_run
    /// # async fn check(admin: cache_runtime::admin::Admin) -> Result<(), cache_runtime::Error> {
    /// let kinds = admin.kinds().await?;
    /// if kinds.is_complete && !kinds.ids.contains_key("projcet") {
    ///     println!("no service has that kind");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn kinds(&self) -> Result<Kinds, Error> {
        let list = self.redis.kinds().await?;
        Ok(Kinds::read(&String::from_utf8_lossy(&list)))
    }
}

impl Kinds {
    /// Compares a target with the record. `ids` is its number of ids, or `None` for the whole kind.
    pub fn misfit(&self, kind: &str, ids: Option<usize>) -> Option<Misfit<'_>> {
        if let Some(counts) = self.ids.get(kind) {
            let differs = ids.is_some_and(|count| !counts.contains(&count));
            return differs.then_some(Misfit::IdCount(counts));
        }
        Some(match closest(kind, self.ids.keys().map(String::as_str)) {
            Some(similar) => Misfit::Misspelled(similar),
            None if self.is_complete => Misfit::Unknown,
            None => Misfit::Unverified,
        })
    }

    fn read(list: &str) -> Self {
        let mut kinds = Self::default();
        let mut has_unlisted = false;
        for word in list.split_ascii_whitespace() {
            match word.rsplit_once(':').map(|(_, count)| count.parse()) {
                Some(Ok(count)) => {
                    let name = tag_of(word).kind_name().to_owned();
                    kinds.ids.entry(name).or_default().insert(count);
                }
                // `?`, or a word that a later release writes.
                _ => has_unlisted = true,
            }
        }
        kinds.is_complete = !has_unlisted && !kinds.ids.is_empty();
        kinds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_complete_only_if_every_word_is_a_kind() {
        let kinds = Kinds::read("project:1 catalog:0 project:2 ");
        assert!(kinds.is_complete);
        assert_eq!(
            format!("{:?}", kinds.ids),
            r#"{"catalog": {0}, "project": {1, 2}}"#
        );
        for list in ["", "project:1 ? ", "project:1 project:new "] {
            assert!(!Kinds::read(list).is_complete, "{list}");
        }
    }

    #[test]
    fn whatever_redis_holds_the_names_are_printable() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..2_000 {
            let letters = (0..12).filter_map(|_| rng.choice(['a', ':', '1', ' ', '\x1b', '%']));
            for name in Kinds::read(&letters.collect::<String>()).ids.keys() {
                assert!(name.bytes().all(|byte| byte.is_ascii_graphic()), "{name:?}");
            }
        }
    }
}
