//! A lossy memory of recently displaced hashes.

/// One fingerprint a cell. A newcomer overwrites its cell, so ghosts fade with no queue to keep.
#[derive(Default)]
pub(super) struct Ghosts {
    cells: Vec<u16>,
}

impl Ghosts {
    /// Remembers a hash among about `wanted` others.
    pub(super) fn add(&mut self, hash: u64, wanted: usize) {
        if !(wanted / 2..wanted * 2).contains(&self.cells.len()) {
            self.cells = vec![0; wanted];
        }
        if let Some(cell) = self.cell(hash) {
            *cell = fingerprint(hash);
        }
    }

    /// Forgets a hash, and says whether it was remembered.
    pub(super) fn take(&mut self, hash: u64) -> bool {
        let cell = self.cell(hash).filter(|cell| **cell == fingerprint(hash));
        cell.map(|cell| *cell = 0).is_some()
    }

    fn cell(&mut self, hash: u64) -> Option<&mut u16> {
        let index = (u128::from(hash) * self.cells.len() as u128) >> 64;
        self.cells.get_mut(index as usize)
    }
}

/// Never zero, which marks an empty cell.
fn fingerprint(hash: u64) -> u16 {
    (hash as u16).max(1)
}
