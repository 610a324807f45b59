//! A set of tags. Most calls name one cluster, and that takes no allocation.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::{Tag, TagList};

/// The most tags that are kept in a vector, where an insertion moves those after it.
const FEW: usize = 64;

/// Distinct tags, in order.
#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct TagSet(Tags);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Tags {
    Few(SmallVec<[Tag; 1]>),
    Many(BTreeSet<Tag>),
}

impl Default for Tags {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl TagSet {
    pub fn of(tag: Tag) -> Self {
        Self(Tags::Few([tag].into()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tag> {
        let (mut few, mut many) = match &self.0 {
            Tags::Few(tags) => (tags.iter(), None),
            Tags::Many(tags) => ([].iter(), Some(tags.iter())),
        };
        std::iter::from_fn(move || few.next().or_else(|| many.as_mut()?.next()))
    }

    /// The tag, if there is exactly one.
    pub fn only(&self) -> Option<&Tag> {
        self.iter().next().filter(|_| self.len() == 1)
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Tags::Few(tags) => tags.len(),
            Tags::Many(tags) => tags.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn contains(&self, tag: &Tag) -> bool {
        match &self.0 {
            Tags::Few(tags) => tags.contains(tag),
            Tags::Many(tags) => tags.contains(tag),
        }
    }

    pub fn insert(&mut self, tag: Tag) {
        match &mut self.0 {
            Tags::Few(tags) if tags.is_empty() => tags.push(tag),
            Tags::Few(tags) if tags.len() < FEW => {
                if let Err(place) = tags.binary_search(&tag) {
                    tags.insert(place, tag);
                }
            }
            Tags::Few(tags) => self.0 = Tags::Many(tags.drain(..).chain([tag]).collect()),
            Tags::Many(tags) => drop(tags.insert(tag)),
        }
    }

    pub fn extend(&mut self, other: &Self) {
        other.iter().for_each(|tag| self.insert(tag.clone()));
    }

    pub fn extend_from_list(&mut self, list: &TagList) {
        list.iter().for_each(|tag| self.insert(Tag(tag.into())));
    }

    /// Past `limit` tags, replaces them with their kinds, or failing that with the namespace. What
    /// the set names only grows.
    pub fn widen(&mut self, limit: usize) -> bool {
        let is_over = self.len() > limit;
        if is_over {
            self.widen_to_kinds();
        }
        if self.len() > limit {
            *self = Self::of(Tag::everything());
        }
        is_over
    }

    pub fn widen_to_kinds(&mut self) {
        *self = self.iter().map(|tag| tag.of_kind(":*")).collect();
    }
}

impl PartialEq for TagSet {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl FromIterator<Tag> for TagSet {
    fn from_iter<I: IntoIterator<Item = Tag>>(tags: I) -> Self {
        let mut set = Self::default();
        tags.into_iter().for_each(|tag| set.insert(tag));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_of_any_size_holds_each_tag_once_and_in_order() {
        let mut rng = fastrand::Rng::with_seed(5);
        let (mut set, mut model) = (TagSet::default(), BTreeSet::new());
        for _ in 0..4 * FEW {
            let tag = Tag::cluster("a", [rng.usize(..3 * FEW)]);
            assert_eq!(set.contains(&tag), !model.insert(tag.clone()));
            set.insert(tag);
            assert!(set.iter().eq(&model) && set.len() == model.len());
            assert_eq!(set, model.iter().cloned().collect());
        }
        assert!(set.len() > FEW);
    }

    #[test]
    fn widening_keeps_every_kind() {
        let tags = (0..10).map(|id| Tag::cluster(["a", "b"][id % 2], [id]));
        let mut set = TagSet::from_iter(tags);
        assert!(set.widen(4));
        assert!(set.iter().eq(&[Tag::kind("a"), Tag::kind("b")]));
        assert!(set.widen(1));
        assert_eq!(set, TagSet::of(Tag::everything()));
    }
}
