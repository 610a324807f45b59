//! Remembers the verdict on each type's name, so that a hit pays one load for it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Handle;
use super::name::{self, Role};

const SLOTS: usize = 4096;
/// A name that finds no room within this many slots is judged anew on each call.
const PROBES: usize = 8;
const HANDLES: [Handle; 8] = [
    Handle::Unrelated,
    Handle::Autocommit,
    Handle::Idle,
    Handle::Unclear,
    Handle::OwnedTransaction,
    Handle::Suspect,
    Handle::Connection,
    Handle::Transaction,
];
const VERDICT_BITS: u64 = 0b111;

/// A slot holds, from its highest bit down: the name's address (48 bits), its length (12), the role
/// (1) and the verdict (3). A slot never changes once it is filled.
static VERDICTS: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

#[inline(always)]
pub(super) fn judge(name: &'static str, role: Role) -> Handle {
    let address = name.as_ptr().addr() as u64;
    let id = address << 16 | (name.len() as u64 & 0xfff) << 4 | (role as u64) << 3;
    // A type's name is in the executable's image, where no two lie in the same place.
    let first = address as usize / 2 + role as usize;
    // Most arguments are unrelated, and that verdict is 0.
    match VERDICTS[first % SLOTS].load(Relaxed) == id {
        true => Handle::Unrelated,
        false => search(name, role, id, first),
    }
}

fn search(name: &'static str, role: Role, id: u64, first: usize) -> Handle {
    for index in first..first + PROBES {
        let slot = &VERDICTS[index % SLOTS];
        match slot.load(Relaxed) {
            known if known & !VERDICT_BITS == id => {
                return HANDLES[(known & VERDICT_BITS) as usize];
            }
            0 => {
                let handle = name::judge(name, role);
                let _ = slot.compare_exchange(0, id | handle as u64, Relaxed, Relaxed);
                return handle;
            }
            _ => {}
        }
    }
    name::judge(name, role)
}
