//! Keys: an unambiguous, platform-independent encoding of a call's inputs.
//!
//! No encoding of a type is a prefix of another encoding of that type, so inputs can simply follow
//! one another. Types themselves are not tagged: a function and its generic arguments fix them.

mod canonical;
mod collections;
mod equality;
pub mod expansion;
mod foreign;
mod scalars;
mod spill;
#[cfg(test)]
mod tests;
mod words;
mod writer;

pub use equality::{Comparable, Serial};
pub(crate) use words::Words;
pub use writer::KeyWriter;

/// A type that can be an input of a `#[cacheable]` function.
///
/// Derive it where you can:
///
/// ```
/// use cache_runtime::CacheKey;
///
/// #[derive(CacheKey)]
/// struct Query {
///     page: u32,
///     #[key(unordered)]
///     label_ids: Vec<u64>,
///     #[key(skip)]
///     trace_id: String,
/// }
/// ```
///
/// | These share a key | These do not |
/// |---|---|
/// | `&str`, `String`, `Arc<str>` | `("ab", "c")` and `("a", "bc")` |
/// | A slice, array, `Vec` or `VecDeque` of the same items | `0.0` and `-0.0`; the decimals `1.0` and `1.00` |
/// | Hash and B-tree maps, or sets, of the same entries in any order | One instant at two offsets, or in two zones |
/// | A type before and after its named fields or variants are reordered | A type before and after one is renamed |
///
/// Under serde_json's `preserve_order`, the order of an object's members counts too, unless the field
/// is `#[key(unordered)]`. That attribute works through references and `Option`, and duplicates still
/// count. `#[key(serde)]` sorts a `HashMap` or `BTreeMap`, keys any other map or a flattened one in the
/// order that it has, and leaves out what serde skips. If `Serialize` or `Display` fails, the call runs
/// uncached.
///
/// Keys are the same on every platform, except for a `Path` or `OsStr` that is not Unicode. A key of up
/// to 128 bytes needs no allocation.
///
/// By hand, write everything that a cached body could tell apart. Where what you write depends on
/// the value, first write which case it is.
///
/// ```
/// use cache_runtime::{CacheKey, KeyWriter};
///
/// struct Email(String);
///
/// impl CacheKey for Email {
///     fn write_key(&self, key: &mut KeyWriter) {
///         self.0.to_lowercase().write_key(key);
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a cache key: derive `CacheKey`, or mark it `#[key(serde)]` or \
               `#[key(display)]`",
    label = "every input is part of the key",
    note = "skip only what cannot change the result, such as a connection pool; a field is \
            skipped with `#[key(skip)]`",
    note = "cache-runtime has features for `uuid`, `chrono`, `time`, `jiff`, `rust_decimal`, `url` and \
            `serde_json`"
)]
pub trait CacheKey {
    /// Rules out `dyn CacheKey`, behind which two types that write the same bytes would collide.
    #[doc(hidden)]
    const __NOT_DYN: () = ();

    /// Appends this value to the key.
    fn write_key(&self, key: &mut KeyWriter);

    /// Writes each item in turn. Numbers do so in one copy.
    #[doc(hidden)]
    #[inline]
    fn __write_each(items: &[Self], key: &mut KeyWriter)
    where
        Self: Sized,
    {
        key.each(items, Self::write_key);
    }
}
