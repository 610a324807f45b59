//! What values take in memory, judged from the little that serde shows of them.
//!
//! Type names are only hints here: if one changes, an estimate gets rougher and nothing else.

const WORD: usize = size_of::<usize>();

/// What an enum spends on telling its variants apart, with padding.
pub(super) const TAG: usize = WORD;

/// How a compound value keeps its parts.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// In the value itself.
    Fields,
    /// In one allocation, as in a `Vec`.
    Array,
    /// In a hash table.
    Table,
    /// In a B-tree.
    Tree,
}

impl Layout {
    #[inline]
    pub(super) fn named(collection: &str) -> Option<Self> {
        if collection.starts_with("&std::collections::hash::") {
            Some(Self::Table)
        } else if collection.starts_with("&alloc::collections::btree::") {
            Some(Self::Tree)
        } else {
            None
        }
    }

    /// The inline and heap sizes of `count` items of `size` each, or of fields of `size` in all.
    #[inline]
    pub(super) fn sizes(self, count: usize, size: usize) -> (usize, usize) {
        let padded = if size > WORD {
            size.next_multiple_of(WORD)
        } else {
            size
        };
        match self {
            Self::Fields => (padded, 0),
            Self::Array => (3 * WORD, allocation(count * size)),
            Self::Table if count == 0 => (6 * WORD, 0),
            Self::Table => {
                // A power of two of buckets, at most 7/8 full, with a control byte each.
                let buckets = (count * 8).div_ceil(7).next_power_of_two().max(4);
                (6 * WORD, allocation(buckets * (padded + 1) + 16))
            }
            Self::Tree => {
                // A node has room for 11 items, and in a tree of several it holds about 7.
                let nodes = count.div_ceil(if count <= 11 { 11 } else { 7 });
                (3 * WORD, nodes * allocation(11 * size + 2 * WORD))
            }
        }
    }
}

/// What a typical allocator sets aside for a request.
#[inline]
pub(super) fn allocation(bytes: usize) -> usize {
    if bytes == 0 {
        0
    } else {
        (bytes + WORD).next_multiple_of(2 * WORD).max(4 * WORD)
    }
}

/// The allocation behind a `Box` or an `Arc`, which shows as one word that serializes as more.
#[inline]
pub(super) fn pointee(actual: usize, serialized: usize) -> usize {
    if actual == WORD && serialized > WORD {
        allocation(serialized + 2 * WORD)
    } else {
        0
    }
}

/// Whether a clone of this type shares what the original holds, spare capacity included.
#[inline]
pub(super) fn is_shared(type_name: &str) -> bool {
    let name = type_name.strip_prefix('&').unwrap_or(type_name);
    match name.strip_prefix("alloc::sync::Arc<") {
        // A name without a path is one like `str` or `[u8]`, which is allocated to fit.
        Some(pointee) => pointee.contains("::"),
        None => name == "bytes::bytes::Bytes",
    }
}

/// The size of a collection's item, which is hidden if it arrives as a reference.
#[inline]
pub(super) fn item(type_name: &str, actual: usize, serialized: usize) -> usize {
    match type_name {
        // A JSON value has this size whatever it holds, even if that is a null.
        "&serde_json::value::Value" => 4 * WORD,
        _ if type_name.starts_with('&') => serialized,
        _ => actual.max(serialized),
    }
}

/// The size of an `Option`. Numbers need a tag; larger types mostly have a niche for it.
#[inline]
pub(super) fn optional(size: usize) -> usize {
    if size <= WORD { 2 * size } else { size }
}
