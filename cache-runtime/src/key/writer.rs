//! The buffer that a key is written into.

use std::{fmt, ops::Range};

use smallvec::SmallVec;

use super::spill::Spill;
use super::words::{SHORT, WORD, Words, tail};

/// The longest key that is cached.
pub(super) const MAX_BYTES: usize = 1 << 20;
/// Twice what `serde_json` parses, and far from the end of a thread's stack.
const MAX_DEPTH: u16 = 256;
const INLINE: usize = 128;

/// The key of one call, as it is being written. See [`CacheKey`](crate::CacheKey).
///
/// A key over 1 MiB or 256 levels deep is abandoned, and its call runs uncached.
///
/// ```
/// use cache_runtime::{CacheKey, KeyWriter};
///
/// let mut key = KeyWriter::new();
/// (42u64, "en").write_key(&mut key);
/// ```
pub struct KeyWriter {
    /// Zero after the key.
    inline: [u8; INLINE],
    /// Above `INLINE` once the key is in `spilled` or abandoned, so that an ordinary write makes
    /// one comparison.
    len: u32,
    depth: u16,
    /// The key of a tag has every map sorted, even one that may keep the order of insertion. It names
    /// the kind of each cluster, which a function's other keys need not repeat.
    pub(crate) is_for_tag: bool,
    /// Whether some part means nothing to another process.
    pub(crate) is_local: bool,
    spilled: Spill,
}

/// It is past the end of both buffers.
const ABANDONED: u32 = MAX_BYTES as u32 + 1;

/// Where the items of an unordered collection lie in the key.
pub(super) type Spans = SmallVec<[Range<u32>; 16]>;

impl KeyWriter {
    /// An empty key.
    #[inline]
    pub const fn new() -> Self {
        Self {
            inline: [0; INLINE],
            len: 0,
            depth: 0,
            is_for_tag: false,
            is_local: false,
            spilled: Spill(Vec::new()),
        }
    }

    /// An empty key for the tag of an entry. A handle must find its entry in whatever order a map
    /// happens to be.
    #[doc(hidden)]
    pub const fn for_tag() -> Self {
        let mut key = Self::new();
        key.is_for_tag = true;
        key
    }

    /// Runs `write` one level deeper, unless the key is too deep or already abandoned.
    ///
    /// A hand-written key of a recursive type calls this so that no input can overflow the stack.
    ///
    /// ```
    /// use cache_runtime::{CacheKey, KeyWriter};
    ///
    /// struct Tree(Vec<Tree>);
    ///
    /// impl CacheKey for Tree {
    ///     fn write_key(&self, key: &mut KeyWriter) {
    ///         key.nested(|key| self.0.write_key(key));
    ///     }
    /// }
    /// ```
    #[inline]
    pub fn nested(&mut self, write: impl FnOnce(&mut Self)) {
        if self.depth >= MAX_DEPTH || self.is_abandoned() {
            return self.abandon();
        }
        self.depth += 1;
        write(self);
        self.depth -= 1;
    }

    /// The key, unless it was abandoned.
    #[inline]
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        let key = ..self.len as usize;
        self.inline.get(key).or_else(|| self.spilled.0.get(key))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn words(&self) -> Option<Words<'_>> {
        let bytes = self.bytes()?;
        Some(match self.inline.as_chunks().0.get(bytes.len() / WORD) {
            Some(last) => Words {
                bytes,
                tail: u64::from_le_bytes(*last),
            },
            None => Words::of(bytes),
        })
    }

    #[inline]
    pub(super) fn is_abandoned(&self) -> bool {
        self.len == ABANDONED
    }

    #[cold]
    pub(super) fn abandon(&mut self) {
        self.len = ABANDONED;
    }

    #[inline]
    pub(super) fn position(&self) -> u32 {
        self.len
    }

    /// Lengthens the key by `count` bytes. The caller must overwrite them all.
    #[inline]
    pub(super) fn grow(&mut self, count: usize) -> Option<&mut [u8]> {
        let start = self.len as usize;
        let end = start.saturating_add(count);
        if end > INLINE {
            return self.grow_on_heap(end);
        }
        self.len = end as u32;
        self.inline.get_mut(start..end)
    }

    #[inline(never)]
    fn grow_on_heap(&mut self, end: usize) -> Option<&mut [u8]> {
        if end > MAX_BYTES {
            self.abandon();
            return None;
        }
        let start = self.len as usize;
        self.len = end as u32;
        let key = self.spilled.first(end);
        if start <= INLINE {
            key[..INLINE].copy_from_slice(&self.inline);
        }
        Some(&mut key[start..])
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn raw(&mut self, bytes: &[u8]) {
        let start = self.len as usize;
        if start + bytes.len() > SHORT {
            return self.copy(bytes);
        }
        // Whole aligned words only: see `Words`.
        let (slots, shift) = (self.inline.as_chunks_mut().0, (start % WORD * 8) as u32);
        let mut at = start / WORD;
        let mut carry = if shift == 0 {
            0
        } else {
            u64::from_le_bytes(slots[at])
        };
        let mut put = |word: u64| {
            slots[at] = (carry | word << shift).to_le_bytes();
            (carry, at) = (word.unbounded_shr(64 - shift), at + 1);
        };
        bytes
            .as_chunks()
            .0
            .iter()
            .for_each(|word| put(u64::from_le_bytes(*word)));
        put(tail(bytes));
        put(0);
        self.len += bytes.len() as u32;
    }

    #[inline(never)]
    fn copy(&mut self, bytes: &[u8]) {
        if let Some(room) = self.grow(bytes.len()) {
            room.copy_from_slice(bytes);
        }
    }

    /// Writes a length. Items that take no bytes count towards the limit too.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn count(&mut self, count: usize) {
        if count > MAX_BYTES {
            return self.abandon();
        }
        self.raw(&(count as u32).to_le_bytes());
    }

    #[inline]
    pub(super) fn each<I: IntoIterator>(&mut self, items: I, write: impl Fn(I::Item, &mut Self)) {
        for item in items {
            if self.is_abandoned() {
                break;
            }
            write(item, self);
        }
    }

    /// Writes the number of items, then the items in the order of their encodings.
    pub(super) fn sorted<I>(&mut self, items: I, write: impl Fn(I::Item, &mut Self))
    where
        I: ExactSizeIterator,
    {
        self.count(items.len());
        let mut spans = Spans::new();
        for item in items {
            if self.is_abandoned() {
                return;
            }
            let start = self.len;
            write(item, self);
            spans.push(start..self.len);
        }
        self.sort(&mut spans);
    }

    /// Orders `spans`, which must adjoin and reach the end of the key, by their bytes.
    pub(super) fn sort(&mut self, spans: &mut [Range<u32>]) {
        let [Range { start, .. }, _, ..] = *spans else {
            return;
        };
        let Some(tail) = self.since(start) else {
            return;
        };
        // Ids, mostly. As big-endian numbers they have the order of their bytes.
        if spans.iter().all(|span| span.len() == WORD) {
            let words = tail.as_chunks_mut().0;
            return words.sort_unstable_by_key(|word| u64::from_be_bytes(*word));
        }
        let copy = SmallVec::<[u8; 2 * INLINE]>::from_slice(tail);
        let item = |span: &Range<u32>| &copy[(span.start - start) as usize..][..span.len()];
        spans.sort_unstable_by(|a, b| item(a).cmp(item(b)));
        let mut at = 0;
        for span in spans {
            tail[at..][..span.len()].copy_from_slice(item(span));
            at += span.len();
        }
    }

    /// Writes the text as a `str` would be written.
    pub(super) fn display(&mut self, text: fmt::Arguments<'_>) {
        let start = self.len;
        self.count(0);
        if fmt::write(&mut Text(self), text).is_err() {
            self.abandon();
        }
        if let Some((length, text)) = self.since(start).and_then(<[u8]>::split_first_chunk_mut) {
            *length = (text.len() as u32).to_le_bytes();
        }
    }

    fn since(&mut self, start: u32) -> Option<&mut [u8]> {
        let range = start as usize..self.len as usize;
        if range.end <= INLINE {
            self.inline.get_mut(range)
        } else {
            self.spilled.0.get_mut(range)
        }
    }
}

impl Default for KeyWriter {
    fn default() -> Self {
        Self::new()
    }
}

/// Shows no bytes, since arguments must not reach a log.
impl fmt::Debug for KeyWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyWriter").finish_non_exhaustive()
    }
}

struct Text<'a>(&'a mut KeyWriter);

impl fmt::Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.raw(text.as_bytes());
        if self.0.is_abandoned() {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}
