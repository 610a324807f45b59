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
//! An id with an upper-case letter also answers to its lower-case tag, and its eviction marks both.
//!
//! Releases that run side by side must agree on this text, so it never changes.

mod fold;
mod lists;
mod set;

use std::borrow::Borrow;
use std::fmt::{self, Display, Write};
use std::str::FromStr;

use smol_str::{SmolStr, SmolStrBuilder, format_smolstr};

pub(crate) use self::fold::{fold_case, folded};
pub(crate) use self::lists::{TagList, covering, joined, marked_by};
pub(crate) use self::set::TagSet;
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
pub struct Tag(SmolStr);

impl Tag {
    /// The cluster that a type of this kind, with these fields, names.
    pub fn cluster(kind: &str, ids: impl IntoIterator<Item = impl Display>) -> Self {
        let mut text = escaped(kind);
        for id in ids {
            text.push(':');
            // A `Display` that fails gives the same partial text to readers and writers.
            let _ = write!(Escape(&mut text), "{id}");
        }
        let text = text.finish();
        // The kind must survive the cut, or evicting the kind would miss this cluster.
        if text.len() > MAX_LEN
            && let keep = MAX_LEN.max(kind_of(&text).len() + 1)
            && text.len() > keep
        {
            let digest = blake3::hash(text.as_bytes()).to_hex();
            return Self(format_smolstr!(
                "{}#{}",
                &text[..keep],
                &digest[..DIGEST_LEN]
            ));
        }
        Self(text)
    }

    /// Every cluster of a kind.
    pub fn kind(kind: &str) -> Self {
        Self(of_kind(&escaped(kind).finish(), ":*"))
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

    /// The tag with its ids in lower case.
    pub(crate) fn folded(&self) -> Self {
        folded(&self.0).map_or_else(|| self.clone(), Self)
    }

    fn of_kind(&self, suffix: &str) -> Self {
        match self.kind_name() {
            EVERYTHING => Self::everything(),
            kind => Self(of_kind(kind, suffix)),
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

/// Every call that leaves memory tests each byte of its tags, so the tests are tables.
macro_rules! byte_table {
    ($pattern:pat) => {
        const {
            let (mut table, mut byte) = ([false; 256], 0);
            while byte < table.len() {
                table[byte] = matches!(byte as u8, $pattern);
                byte += 1;
            }
            table
        }
    };
}
use byte_table;

fn is_plain(byte: u8) -> bool {
    byte_table!(b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'-' | b'_' | b'.')[usize::from(byte)]
}

fn escaped(text: &str) -> SmolStrBuilder {
    let mut out = SmolStrBuilder::new();
    let _ = Escape(&mut out).write_str(text);
    out
}

struct Escape<'a>(&'a mut SmolStrBuilder);

impl Write for Escape<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if text.bytes().all(is_plain) {
            return self.0.write_str(text);
        }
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

#[inline]
pub(crate) fn kind_of(tag: &str) -> &str {
    // For so short a text this is several times quicker than `split_once`.
    let end = tag.bytes().position(|byte| byte == b':');
    end.map_or(tag, |end| &tag[..end])
}

fn of_kind(kind: &str, suffix: &str) -> SmolStr {
    let mut text = SmolStrBuilder::new();
    text.push_str(kind);
    text.push_str(suffix);
    text.finish()
}

/// The tag that names the whole of this tag's kind, or the namespace if this one does.
fn whole_kind(tag: &str) -> SmolStr {
    match tag {
        EVERYTHING => EVERYTHING.into(),
        _ => of_kind(kind_of(tag), ":*"),
    }
}

/// Whether a tag names a whole kind or the namespace.
#[inline]
pub(crate) fn is_wide(tag: &str) -> bool {
    tag.ends_with('*')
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
}
