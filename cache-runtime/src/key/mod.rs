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
