//! Room for a long key. Each thread keeps its last such buffer, so a hit need not allocate or clear one.

use std::cell::Cell;

/// A buffer of more bytes than this is freed.
const MAX_KEPT: usize = 64 << 10;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Past what its key has written, it holds the bytes of earlier keys.
pub(super) struct Spill(pub Vec<u8>);

impl Spill {
    /// Its first `len` bytes, for which it grows if it has to.
    #[inline]
    pub fn first(&mut self, len: usize) -> &mut [u8] {
        if self.0.is_empty() {
            self.0 = SPARE.try_with(Cell::take).unwrap_or_default();
        }
        if self.0.len() < len {
            self.0.resize(len, 0);
        }
        &mut self.0[..len]
    }

    #[inline(never)]
    fn give_back(&mut self) {
        if self.0.capacity() <= MAX_KEPT {
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
        }
    }
}

impl Drop for Spill {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.give_back();
        }
    }
}
