//! Atomics that processes share through a file.

#![allow(unsafe_code, reason = "processes share atomics only through a mapping")]

use std::fs::File;
use std::path::Path;

use memmap2::MmapRaw;

/// Maps the file for the life of the process. An empty file becomes a `T` of zeros.
///
/// # Safety
///
/// `T` must be made of atomic integers alone, and every process must map the file as that type.
pub unsafe fn map<T>(path: &Path) -> &'static T {
    let file = File::options().read(true).write(true).open(path).unwrap();
    file.set_len(size_of::<T>() as u64).unwrap();
    let mapping = Box::leak(Box::new(MmapRaw::map_raw(&file).unwrap()));
    // SAFETY: the mapping is page-aligned, as long as a `T` and never unmapped, and any bytes are
    // valid atomics.
    unsafe { &*mapping.as_ptr().cast() }
}
