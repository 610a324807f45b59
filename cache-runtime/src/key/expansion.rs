//! What `#[key(..)]` expands to, on fields and on arguments.

use std::fmt::Display;

/// The bound of `#[key(serde)]`, for crates that do not depend on serde themselves.
pub use serde::Serialize as SerdeKey;

pub use super::collections::Unordered;
use super::{KeyWriter, canonical};

/// `#[key(unordered)]`: the order of the items is ignored, and duplicates count.
#[inline]
pub fn unordered<T: Unordered + ?Sized>(items: &T, key: &mut KeyWriter) {
    items.write_unordered(key);
}

/// `#[key(serde)]`: all that the value serializes, with its hash maps and hash sets sorted.
pub fn with_serde<T: SerdeKey + ?Sized>(value: &T, key: &mut KeyWriter) {
    canonical::write(value, key);
}

/// `#[key(display)]`: the value's text.
#[inline]
pub fn with_display<T: Display + ?Sized>(value: &T, key: &mut KeyWriter) {
    key.display(format_args!("{value}"));
}
