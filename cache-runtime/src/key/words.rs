//! A key as whole words, for the memory hit.
//!
//! A load that spans several recent stores must wait for them to finish, which costs about as much
//! as the rest of a hit. So a short key is written, hashed and compared in aligned words.

use std::hash::Hasher;

pub(super) const WORD: usize = 8;
/// Longer keys go quicker through `memcpy` and `memcmp`, wait included.
pub(super) const SHORT: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Words<'a> {
    pub(super) bytes: &'a [u8],
    /// The bytes after the last whole word.
    pub(super) tail: u64,
}

/// The bytes after the last whole word, as a little-endian number.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn tail(bytes: &[u8]) -> u64 {
    let missing = (WORD - bytes.len() % WORD) as u32;
    match bytes.last_chunk() {
        Some(last) => u64::from_le_bytes(*last).unbounded_shr(8 * missing),
        None => (bytes.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

impl<'a> Words<'a> {
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            tail: tail(bytes),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn hash_into(self, hasher: &mut impl Hasher) {
        let words = self.bytes.as_chunks::<WORD>().0;
        if self.bytes.len() > SHORT {
            hasher.write(words.as_flattened());
        } else {
            (words.iter()).for_each(|word| hasher.write_u64(u64::from_le_bytes(*word)));
        }
        hasher.write_u64(self.tail ^ (self.bytes.len() as u64) << 56);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn equals(self, other: &[u8]) -> bool {
        if self.bytes.len() != other.len() || other.len() > SHORT {
            return self.bytes == other;
        }
        let mut words = self
            .bytes
            .as_chunks::<WORD>()
            .0
            .iter()
            .zip(other.as_chunks::<WORD>().0);
        words.all(|(a, b)| a == b) && self.tail == tail(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::KeyWriter;

    #[test]
    fn words_are_the_bytes_however_they_were_written() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2_000 {
            let (mut key, mut bytes) = (KeyWriter::new(), Vec::new());
            for _ in 0..rng.usize(1..12) {
                let part: Vec<_> = (0..rng.usize(1..24)).map(|_| rng.u8(..)).collect();
                key.raw(&part);
                bytes.extend(part);
            }
            let words = key.words().unwrap();
            assert_eq!(
                (words.bytes, words.tail),
                (&bytes[..], Words::of(&bytes).tail)
            );
            assert!(words.equals(&bytes) && !words.equals(&bytes[1..]));
            let at = rng.usize(..bytes.len());
            bytes[at] ^= rng.u8(1..);
            assert!(!words.equals(&bytes));
        }
    }
}
