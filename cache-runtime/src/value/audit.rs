//! Which values need not be printed to be compared, since printing is most of what a check costs.
//!
//! `Debug` can show a loss only in what serde does not see. So once a part of a type has been seen to
//! serialize as a derive would, with all the fields that it prints, a digest stands in for its text.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashSet;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::read_mostly::ReadMostly;

/// One value in this many is printed all the same, in case a hand-written impl has misled the audit.
const SAMPLE: u8 = 64;
/// A value with more kinds of parts is always printed.
const MAX_PARTS: usize = 64;

/// What a walk through `Serialize` shows of one value.
#[derive(Default)]
pub(super) struct Outline {
    /// Only an audit needs it, so the walk fills it in only if it is there.
    pub skeleton: Option<Skeleton>,
    /// Set if something is known to be missing from the rest.
    pub has_gap: bool,
    parts: SmallVec<[Part; 16]>,
}

/// A digest of a value's field names, and of how many items each struct, tuple, collection and `Some`
/// has, in any order. It can be made from the value's `Debug` text too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Skeleton(u64);

/// A type within a value, and how it serialized.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub type_name: &'static str,
    pub form: Form,
}

/// The name, variant and number of fields of a struct or an enum. They are empty for any other type.
#[derive(Clone, Copy, Default)]
pub(super) struct Form {
    pub name: &'static str,
    pub variant: &'static str,
    pub fields: usize,
}

/// Addresses are far quicker to compare than texts. A text that has two is only audited twice.
type PartId = ([(usize, usize); 3], usize);

/// What the printed values of one type have shown.
pub(super) struct Audit {
    /// The paths of the types within it that derive `Deserialize` for themselves.
    derived: HashSet<&'static str>,
    passed: ReadMostly<HashSet<PartId>>,
    has_failed: AtomicBool,
}

/// A type's name without its generic arguments.
pub(super) fn path_of(type_name: &str) -> &str {
    type_name.split(['<', '>']).next().unwrap_or_default()
}

/// Whether a type is a number, a `bool` or a text, and so has nothing to audit. It is decided at compile time.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn is_scalar(type_name: &str) -> bool {
    let name = type_name.strip_prefix('&').unwrap_or(type_name);
    matches!(
        name,
        "bool" | "char" | "str" | "alloc::string::String" | "f32" | "f64"
    ) || matches!(name, "i8" | "i16" | "i32" | "i64" | "i128" | "isize")
        || matches!(name, "u8" | "u16" | "u32" | "u64" | "u128" | "usize")
}

impl Skeleton {
    pub fn add_group(&mut self, items: usize) {
        // A unit variant is an empty group to serde, and none at all in the text.
        if items > 0 {
            self.add(&items.to_le_bytes());
        }
    }

    /// Names count as the same if they differ only as `rename_all` makes them.
    pub fn add_field(&mut self, name: &str) {
        self.add(name.replace(['_', '-'], "").to_lowercase().as_bytes());
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0 = self.0.wrapping_add(xxh3_64(bytes));
    }
}

impl Outline {
    /// For a walk that is to fill in the skeleton too.
    pub fn for_audit() -> Self {
        Self {
            skeleton: Some(Skeleton::default()),
            ..Self::default()
        }
    }

    #[inline]
    pub fn add_part(&mut self, part: Part) {
        if self.parts.iter().rev().all(|known| known.id() != part.id()) {
            match self.parts.len() < MAX_PARTS {
                true => self.parts.push(part),
                false => self.has_gap = true,
            }
        }
    }
}

impl Part {
    #[inline]
    fn id(&self) -> PartId {
        let texts = [self.type_name, self.form.name, self.form.variant];
        let addresses = texts.map(|text| (text.as_ptr().addr(), text.len()));
        (addresses, self.form.fields)
    }

    /// Whether it is known to serialize all of itself, or is one of the `derived` types and serializes
    /// under its own name. An adapter, such as `with` or `into`, is neither.
    fn is_plain(&self, derived: &HashSet<&str>) -> bool {
        const POINTERS: [&str; 3] = ["&", "alloc::boxed::Box<", "alloc::sync::Arc<"];
        const WHOLE: [&str; 10] = [
            "alloc::collections::",
            "alloc::vec::Vec<",
            "bytes::bytes::Bytes",
            "chrono::datetime::DateTime<chrono::offset::utc::Utc>",
            "chrono::naive::",
            "core::option::Option<",
            "std::collections::",
            "uuid::Uuid",
            "(",
            "[",
        ];
        let mut pointee = self.type_name;
        while let Some(rest) = POINTERS.iter().find_map(|it| pointee.strip_prefix(it)) {
            pointee = rest;
        }
        let path = path_of(pointee);
        (derived.contains(path) && path.rsplit("::").next() == Some(self.form.name))
            || is_scalar(path)
            || WHOLE.iter().any(|start| pointee.starts_with(start))
    }
}

impl Audit {
    pub fn new(derived: HashSet<&'static str>) -> Self {
        Self {
            derived,
            passed: ReadMostly::default(),
            has_failed: AtomicBool::new(false),
        }
    }

    /// Whether the next value is to be printed whatever its parts are.
    pub fn demands_text(&self) -> bool {
        self.has_failed.load(Relaxed) || fastrand::u8(..SAMPLE) == 0
    }

    /// Whether a value with this outline need not be printed.
    pub fn has_passed(&self, outline: &Outline) -> bool {
        let passed = self.passed.read();
        !outline.has_gap && outline.parts.iter().all(|part| passed.contains(&part.id()))
    }

    /// Learns from a value that has come back unchanged, and whose text has this skeleton.
    pub fn learn(&self, outline: &Outline, printed: Skeleton) {
        let is_plain = outline
            .parts
            .iter()
            .all(|part| part.is_plain(&self.derived));
        if outline.has_gap || outline.skeleton != Some(printed) || !is_plain {
            return self.fail();
        }
        let ids = outline.parts.iter().map(Part::id);
        self.passed.write().extend(ids);
    }

    /// Has every later value of the type printed.
    pub fn fail(&self) {
        self.has_failed.store(true, Relaxed);
    }
}

#[cfg(test)]
mod tests;
