//! Lists of tags: those that an eviction marks, and those that an entry carries.

use smol_str::{SmolStr, SmolStrBuilder};

use super::fold::folded;
use super::{EVERYTHING, Tag, TagSet, is_wide, of_kind, whole_kind};

/// The tags whose marks end an entry that has these tags.
pub(crate) fn covering(tags: &TagList) -> impl Iterator<Item = SmolStr> {
    let own = tags.iter().flat_map(|tag| [as_mark(tag), whole_kind(tag)]);
    own.chain([EVERYTHING.into()])
}

/// The tags that evicting these marks. Two spellings of one id give the same tag twice.
pub(crate) fn marked_by(tags: &TagSet) -> impl Iterator<Item = SmolStr> {
    let (mut tags, mut last_kind, mut some) = (tags.iter(), "", None);
    std::iter::from_fn(move || {
        some.take().or_else(|| {
            let tag = tags.next()?;
            let kind = tag.kind_name();
            let is_first = !is_wide(&tag.0) && std::mem::replace(&mut last_kind, kind) != kind;
            some = is_first.then(|| of_kind(kind, ":?"));
            Some(tag.folded().0)
        })
    })
}

/// Marks are kept in lower case, so that evicting one spelling of an id evicts them all.
fn as_mark(tag: &str) -> SmolStr {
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

/// The tags of an entry, as one text.
#[derive(Clone, Debug, Default)]
pub(crate) struct TagList(SmolStr);

impl TagList {
    /// An entry with more tags depends on their whole kinds instead, so that checking it stays cheap.
    const MAX: usize = 1024;

    pub fn new(tags: &TagSet) -> Self {
        if let Some(only) = tags.only().filter(|tag| !is_wide(&tag.0)) {
            return Self(only.0.clone());
        }
        let is_over = tags.len() > Self::MAX;
        if !is_over && !tags.iter().any(|tag| is_wide(&tag.0)) {
            return Self::join(tags.iter());
        }
        let as_dependency = |tag: &Tag| match is_over || is_wide(&tag.0) {
            true => tag.of_kind(":?"),
            false => tag.clone(),
        };
        Self::join(TagSet::from_iter(tags.iter().map(as_dependency)).iter())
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
