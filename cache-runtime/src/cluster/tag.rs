//! Tags: the text that names a target in every build, tier and tool.
//!
//! | Tag | Names |
//! |---|---|
//! | `project:42`, `catalog` | one cluster |
//! | `project:*` | every cluster of a kind |
//! | `project:?` | "some project": marked by each eviction of one, for entries that depend on all |
//! | `@:5f0c…` | one entry |
//! | `*` | the namespace |
//!
//! Releases that run side by side must agree on this text, so it never changes.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};
use std::str::FromStr;

use crate::Error;

/// Longer tags end in a digest of the rest, so an id of any length costs the same in Redis.
const MAX_LEN: usize = 160;
const DIGEST_LEN: usize = 32;
const EVERYTHING: &str = "*";

/// A target named at run time, for tools that have no cluster types to hand.
///
/// ```
/// use cache_runtime::Tag;
///
/// assert_eq!(Tag::cluster("tenant", ["a:b"]).as_str(), "tenant:a%3Ab");
/// assert_eq!("tenant:a%3Ab".parse::<Tag>()?, Tag::cluster("tenant", ["a:b"]));
/// assert_eq!("tenant:*".parse::<Tag>()?, Tag::kind("tenant"));
/// # Ok::<(), cache_runtime::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(Box<str>);

impl Tag {
    /// The cluster that a type of this kind, with these fields, names.
    pub fn cluster(kind: &str, ids: impl IntoIterator<Item = impl Display>) -> Self {
        let mut text = escaped(kind);
        for id in ids {
            text.push(':');
            // A `Display` that fails gives the same partial text to readers and writers.
            let _ = write!(Escape(&mut text), "{id}");
        }
        // The kind must survive the cut, or evicting the kind would miss this cluster.
        let keep = MAX_LEN.max(kind_of(&text).len() + 1);
        if text.len() > keep {
            let digest = blake3::hash(text.as_bytes()).to_hex();
            text.truncate(keep);
            text.push('#');
            text.push_str(&digest[..DIGEST_LEN]);
        }
        Self(text.into())
    }

    /// Every cluster of a kind.
    pub fn kind(kind: &str) -> Self {
        Self((escaped(kind) + ":*").into())
    }

    /// Everything in the namespace.
    pub fn everything() -> Self {
        Self(EVERYTHING.into())
    }

    /// One entry, by a hash that does not depend on the build.
    pub(crate) fn entry(hash: u128) -> Self {
        Self(format!("@:{hash:032x}").into())
    }

    /// The tag as Redis and the tools show it: printable ASCII without spaces.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name of the tag's kind: `*` for everything, and `@` for a single entry.
    pub fn kind_name(&self) -> &str {
        kind_of(&self.0)
    }

    fn of_kind(&self, suffix: &str) -> Self {
        match self.kind_name() {
            EVERYTHING => Self::everything(),
            kind => Self([kind, suffix].concat().into()),
        }
    }
}

impl Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Borrow<str> for Tag {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Reads a tag as [`Tag::as_str`] shows it or as a person types it. Only `:`, `%` and a lone `*`
/// need escaping inside an id.
impl FromStr for Tag {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |reason| Error::InvalidTag {
            tag: text.chars().take(MAX_LEN).collect(),
            reason,
        };
        let mut parts = text.split(':');
        let kind = parts.next().unwrap_or_default();
        let ids: Vec<&str> = parts.collect();
        let is_digest =
            |hex: &str| hex.len() == DIGEST_LEN && hex.bytes().all(|b| b.is_ascii_hexdigit());
        let is_cut = text.rsplit_once('#').is_some_and(|(start, hex)| {
            let is_escaped = start.bytes().all(|b| is_plain(b) || b":%".contains(&b));
            start.len() >= MAX_LEN && is_digest(hex) && is_escaped
        });
        let decode = |part| {
            unescape(part).ok_or_else(|| invalid("`%` must begin an escape; write it as `%25`"))
        };
        match (kind, ids.as_slice()) {
            ("", _) => Err(invalid("it must begin with a kind, as in `project:42`")),
            (EVERYTHING, []) | ("@", ["*"]) => Ok(Self(text.into())),
            ("@", [hex]) if is_digest(hex) => Ok(Self(text.into())),
            _ if is_cut => Ok(Self(text.into())),
            (_, ["*"]) => Ok(Self::kind(&decode(kind)?)),
            _ if kind == EVERYTHING || ids.contains(&"*") => Err(invalid(
                "`*` stands alone or for a whole kind, as in `project:*`",
            )),
            _ => {
                let ids = ids
                    .iter()
                    .map(|id| decode(id))
                    .collect::<Result<Vec<_>, _>>()?;
                Ok(Self::cluster(&decode(kind)?, ids))
            }
        }
    }
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 24);
    let _ = Escape(&mut out).write_str(text);
    out
}

struct Escape<'a>(&'a mut String);

impl Write for Escape<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().try_for_each(|byte| match is_plain(byte) {
            true => self.0.write_char(byte.into()),
            false => write!(self.0, "%{byte:02X}"),
        })
    }
}

fn unescape(text: &str) -> Option<String> {
    let mut bytes = text.bytes();
    let mut out = Vec::with_capacity(text.len());
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        out.push(if byte == b'%' {
            (digit()? * 16 + digit()?) as u8
        } else {
            byte
        });
    }
    String::from_utf8(out).ok()
}

fn kind_of(tag: &str) -> &str {
    tag.split_once(':').map_or(tag, |(kind, _)| kind)
}

/// Whether a tag names a whole kind or the namespace.
pub(crate) fn is_wide(tag: &str) -> bool {
    tag.ends_with('*')
}

/// The tags whose eviction ends an entry that has these tags.
pub(crate) fn covering(tags: &TagList) -> impl Iterator<Item = Cow<'_, str>> {
    let own = tags
        .iter()
        .flat_map(|tag| [tag.into(), [kind_of(tag), ":*"].concat().into()]);
    own.chain([EVERYTHING.into()])
}

/// The tags that evicting these marks.
pub(crate) fn marked_by(tags: &TagSet) -> impl Iterator<Item = Cow<'_, str>> {
    let mut last_kind = "";
    tags.iter().flat_map(move |tag| {
        let kind = tag.kind_name();
        let is_first = !is_wide(&tag.0) && std::mem::replace(&mut last_kind, kind) != kind;
        let some = is_first.then(|| [kind, ":?"].concat().into());
        std::iter::once(tag.as_str().into()).chain(some)
    })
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

/// The tags of an entry, in one allocation.
#[derive(Clone, Debug, Default)]
pub(crate) struct TagList(Box<str>);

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
        Self(tags.map(Tag::as_str).collect::<Vec<_>>().join(" ").into())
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
    use std::collections::HashMap;

    use super::*;

    fn random_id(rng: &mut fastrand::Rng) -> String {
        let len = if rng.u8(..8) == 0 {
            rng.usize(50..200)
        } else {
            rng.usize(..3)
        };
        (0..len)
            .filter_map(|_| rng.choice("a:*?%#{} \n3A한".chars().collect::<Vec<_>>()))
            .collect()
    }

    #[test]
    fn different_ids_never_share_a_tag_and_each_tag_reads_back() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut seen = HashMap::new();
        for _ in 0..5_000 {
            let ids: Vec<_> = (0..rng.usize(..3)).map(|_| random_id(&mut rng)).collect();
            let tag = Tag::cluster("kind", &ids);
            assert!(
                tag.as_str()
                    .bytes()
                    .all(|b| b.is_ascii_graphic() && !b"{}*?".contains(&b))
            );
            assert!(tag.as_str().len() <= MAX_LEN + 1 + DIGEST_LEN);
            assert_eq!(tag.kind_name(), "kind");
            assert_eq!(tag.as_str().parse::<Tag>().unwrap(), tag);
            assert_eq!(*seen.entry(tag).or_insert(ids.clone()), ids);
        }
    }

    #[test]
    fn a_tag_is_read_as_people_type_it() {
        let typed = "tenant:Åsa & co".parse::<Tag>().unwrap();
        assert_eq!(typed, Tag::cluster("tenant", ["Åsa & co"]));
        for ambiguous in ["", ":1", "tenant:100%", "label_set:7:*", "*:1"] {
            assert!(ambiguous.parse::<Tag>().is_err(), "{ambiguous}");
        }
    }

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
