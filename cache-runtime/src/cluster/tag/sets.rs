//! Tags in the plural: those that an eviction names, and those that an entry carries.

use std::collections::BTreeSet;

use smol_str::{SmolStr, SmolStrBuilder};

use super::fold::folded;
use super::{EVERYTHING, Tag, is_wide, of_kind, whole_kind};

/// The tags whose marks end an entry that has these tags.
pub(crate) fn covering(tags: &TagList) -> impl Iterator<Item = SmolStr> {
    let own = tags.iter().flat_map(|tag| [as_mark(tag), whole_kind(tag)]);
    own.chain([EVERYTHING.into()])
}

/// The tags that evicting these marks. Two spellings of one id give the same tag twice.
pub(crate) fn marked_by(tags: &TagSet) -> impl Iterator<Item = SmolStr> {
    let mut last_kind = "";
    tags.iter().flat_map(move |tag| {
        let kind = tag.kind_name();
        let is_first = !is_wide(&tag.0) && std::mem::replace(&mut last_kind, kind) != kind;
        let some = is_first.then(|| of_kind(kind, ":?"));
        std::iter::once(as_mark(&tag.0)).chain(some)
    })
}

/// Marks are kept in lower case, so that evicting one spelling of an id evicts them all.
pub(crate) fn as_mark(tag: &str) -> SmolStr {
    folded(tag).unwrap_or_else(|| tag.into())
}

/// The tags as one text, with a space between each two.
pub(crate) fn joined(tags: impl Iterator<Item = impl AsRef<str>>) -> SmolStr {
    let mut text = SmolStrBuilder::new();
    for (index, tag) in tags.enumerate() {
        if index > 0 {
            text.push(' ');
        }
        text.push_str(tag.as_ref());
    }
    text.finish()
}

/// Distinct tags, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TagSet(pub BTreeSet<Tag>);

impl TagSet {
    pub fn iter(&self) -> impl Iterator<Item = &Tag> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.iter().cloned());
    }

    /// Past `limit` tags, replaces them with their kinds, or failing that with the namespace. What
    /// the set names only grows.
    pub fn widen(&mut self, limit: usize) -> bool {
        let is_over = self.len() > limit;
        if is_over {
            self.widen_to_kinds();
        }
        if self.len() > limit {
            self.0 = [Tag::everything()].into();
        }
        is_over
    }

    pub fn widen_to_kinds(&mut self) {
        self.0 = self.iter().map(|tag| tag.of_kind(":*")).collect();
    }

    pub fn extend_from_list(&mut self, list: &TagList) {
        self.0.extend(list.iter().map(|tag| Tag(tag.into())));
    }
}

/// The tags of an entry, as one text.
#[derive(Clone, Debug, Default)]
pub(crate) struct TagList(SmolStr);

impl TagList {
    /// An entry with more tags depends on their whole kinds instead, so that checking it stays cheap.
    const MAX: usize = 1024;

    pub fn new(tags: &TagSet) -> Self {
        let is_over = tags.len() > Self::MAX;
        if !is_over && !tags.iter().any(|tag| is_wide(&tag.0)) {
            return Self::join(tags.iter());
        }
        let as_dependency = |tag: &Tag| match is_over || is_wide(&tag.0) {
            true => tag.of_kind(":?"),
            false => tag.clone(),
        };
        Self::join(
            tags.iter()
                .map(as_dependency)
                .collect::<BTreeSet<_>>()
                .iter(),
        )
    }

    fn join<'a>(tags: impl Iterator<Item = &'a Tag>) -> Self {
        Self(joined(tags.map(Tag::as_str)))
    }

    pub fn from_text(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_text(&self) -> &str {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widening_keeps_every_kind() {
        let tags = (0..10).map(|id| Tag::cluster(["a", "b"][id % 2], [id]));
        let mut set = TagSet(tags.collect());
        assert!(set.widen(4));
        assert_eq!(set.0, [Tag::kind("a"), Tag::kind("b")].into());
        assert!(set.widen(1));
        assert_eq!(set.0, [Tag::everything()].into());
    }
}
