//! Compares two values by their `Debug` text, which shows what a lax `==` overlooks: a decimal's
//! scale, a time's offset, or the other fields of an entity that is equal by id.

use std::collections::HashSet;
use std::fmt::{self, Write};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Loss;
use super::audit::Skeleton;

/// A skipped field can print far more than the value encodes to, so the text has its own bound.
const MAX_TEXT: usize = 256 << 20;

/// A type's `Debug::fmt`.
pub type Printer<T> = fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result;

/// Whether `==` sees all that `Debug` shows of this type, as it does for types that are built from
/// the standard library's alone. Large buffers and lists of numbers are then never printed.
pub(super) fn has_exact_equality(type_name: &str) -> bool {
    const EXACT: [&str; 4] = ["alloc", "core", "std", "bytes"];
    crates_in(type_name).all(|name| EXACT.contains(&name))
}

/// The crate of each path in a type's name.
pub(crate) fn crates_in(type_name: &str) -> impl Iterator<Item = &str> {
    type_name
        .split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'))
        .filter_map(|path| Some(path.split_once("::")?.0))
}

/// Fails unless both values print the same, apart from the order within maps and sets. `size` is a
/// guess at the length of that text. Returns the original's.
pub(super) fn compare(
    original: &dyn fmt::Display,
    copy: &dyn fmt::Display,
    size: usize,
) -> Result<String, Loss> {
    let print = |value: &dyn fmt::Display| {
        let mut text = Bounded(String::with_capacity(size));
        let written = write!(text, "{value}");
        written.map(|()| text.0).map_err(|_| Loss::Changed(None))
    };
    let text = print(original)?;
    compare_texts(&text, &print(copy)?).map(|()| text)
}

/// Finds the names of fields, and counts the items between each pair of brackets.
pub(super) fn skeleton(text: &str) -> Skeleton {
    let (mut skeleton, mut outer) = (Skeleton::default(), Vec::new());
    digest(text, |field, _| skeleton.add_field(field));
    let (mut rest, mut items, mut is_in_item) = (text.as_bytes(), 0, false);
    while let Some(&byte) = rest.first() {
        match byte {
            b' ' => {}
            b',' => is_in_item = false,
            b'}' | b']' | b')' => {
                skeleton.add_group(items);
                (items, is_in_item) = (outer.pop().unwrap_or(0), true);
            }
            _ => items += usize::from(!std::mem::replace(&mut is_in_item, true)),
        }
        if matches!(byte, b'{' | b'[' | b'(') {
            outer.push(std::mem::take(&mut items));
            is_in_item = false;
        }
        rest = &rest[token_length(rest)..];
    }
    skeleton
}

fn compare_texts(original: &str, copy: &str) -> Result<(), Loss> {
    if original == copy || digest(original, |_, _| {}) == digest(copy, |_, _| {}) {
        return Ok(());
    }
    let (mut kept, mut changed) = (HashSet::new(), None);
    digest(copy, |_, hash| {
        kept.insert(hash);
    });
    digest(original, |field, hash| {
        if changed.is_none() && !kept.contains(&hash) {
            changed = Some(field.to_owned());
        }
    });
    Err(Loss::Changed(changed))
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match self.0.len() + text.len() > MAX_TEXT {
            true => Err(fmt::Error),
            false => self.0.write_str(text),
        }
    }
}

/// The text between a pair of brackets, as far as it has been read.
#[derive(Default)]
struct Group {
    /// Braces hold a map, a set or named fields, whose order means nothing.
    is_unordered: bool,
    is_struct: bool,
    /// The hash of the finished items.
    items: u64,
    /// The hash of the item being read, and where that item began.
    item: u64,
    item_start: usize,
}

impl Group {
    fn add(&mut self, bytes: &[u8]) {
        self.item = xxh3_64_with_seed(bytes, self.item);
    }

    fn end_item(&mut self, text: &str, end: usize, on_field: &mut impl FnMut(&str, u64)) {
        if self.is_struct
            && let Some(name) = field_name(&text[self.item_start..end])
        {
            on_field(name, self.item);
        }
        self.items = match self.is_unordered {
            true => self.items.wrapping_add(self.item),
            false => xxh3_64_with_seed(&self.item.to_le_bytes(), self.items),
        };
        (self.item, self.item_start) = (0, end + 1);
    }
}

/// Hashes `Debug` text, and shows `on_field` the hash of each struct field, innermost first.
fn digest(text: &str, mut on_field: impl FnMut(&str, u64)) -> u64 {
    let (mut group, mut outer) = (Group::default(), Vec::new());
    let (bytes, mut at) = (text.as_bytes(), 0);
    while let Some(&byte) = bytes.get(at) {
        let length = token_length(&bytes[at..]);
        match byte {
            b'{' | b'[' | b'(' => {
                group.add(&[byte]);
                let inner = Group {
                    is_unordered: byte == b'{',
                    is_struct: byte == b'{' && bytes.get(at + 1) == Some(&b' '),
                    item_start: at + 1,
                    ..Group::default()
                };
                outer.push(std::mem::replace(&mut group, inner));
            }
            b'}' | b']' | b')' if let Some(mut parent) = outer.pop() => {
                group.end_item(text, at, &mut on_field);
                parent.add(&group.items.to_le_bytes());
                group = parent;
            }
            b',' => group.end_item(text, at, &mut on_field),
            b' ' => {}
            _ => group.add(&bytes[at..at + length]),
        }
        at += length;
    }
    // A hand-written `Debug` may leave brackets open.
    outer.push(group);
    let fold = |hash, group: &Group| {
        xxh3_64_with_seed(
            [group.items, group.item]
                .map(u64::to_le_bytes)
                .as_flattened(),
            hash,
        )
    };
    outer.iter().fold(0, fold)
}

/// The length of the string, character, word or punctuation mark with which `bytes` begins.
fn token_length(bytes: &[u8]) -> usize {
    match bytes {
        [b'"', rest @ ..] => {
            let mut is_escaped = false;
            let end = rest.iter().position(|&byte| {
                let ends = byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                ends
            });
            end.map_or(bytes.len(), |end| end + 2)
        }
        [b'\'', b'\\', _, b'\'', ..] => 4,
        [b'\'', _, b'\'', ..] => 3,
        _ => {
            let end = bytes.iter().position(|byte| b"{}[](), \"'".contains(byte));
            end.unwrap_or(bytes.len()).max(1)
        }
    }
}

fn field_name(item: &str) -> Option<&str> {
    let item = item.trim_start();
    let (name, rest) = item.split_at(item.find(|c: char| !(c.is_alphanumeric() || c == '_'))?);
    (rest.starts_with(": ") && (1..=64).contains(&name.len())).then_some(name)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn only_the_order_of_maps_and_sets_is_ignored() {
        let mut rng = fastrand::Rng::with_seed(5);
        let marks: Vec<char> = "a{}[](),: \"'\\한\n".chars().collect();
        for _ in 0..500 {
            let mut mark = || marks[rng.usize(..marks.len())];
            let mut entry = |n: u8| {
                (
                    (n, mark()),
                    vec![String::from_iter([mark(), mark()]), "z".into()],
                )
            };
            let mut entries: Vec<_> = (0..6).map(&mut entry).collect();
            let print =
                |entries: &[_]| format!("{:?}", HashMap::<_, _>::from_iter(entries.to_vec()));
            let original = print(&entries);
            assert_eq!(compare_texts(&original, &print(&entries)), Ok(()));
            entries[3].1.reverse();
            assert_eq!(
                compare_texts(&original, &print(&entries)),
                Err(Loss::Changed(None))
            );
        }
    }

    #[test]
    fn the_innermost_changed_field_is_named_and_a_maps_key_is_not() {
        let text = |n| format!("Order {{ id: 1, lines: [Line {{ by: {{ada: {n}}} }}] }}");
        let changed = Loss::Changed(Some("by".into()));
        assert_eq!(compare_texts(&text("12.00"), &text("12")), Err(changed));
    }
}
