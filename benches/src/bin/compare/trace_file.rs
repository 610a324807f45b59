//! Recorded access traces: files of big-endian 32-bit keys, compressed with xz.

use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result};

pub const TRACES: [&str; 2] = ["web07", "orm-busy"];

pub fn read_trace(folder: &str, name: &str) -> Result<Vec<u64>> {
    let path = Path::new(folder).join(format!("{name}.trace.xz"));
    let file =
        std::fs::File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let mut bytes = Vec::new();
    lzma_rs::xz_decompress(&mut BufReader::new(file), &mut bytes)?;
    Ok(bytes
        .as_chunks()
        .0
        .iter()
        .map(|key| u32::from_be_bytes(*key).into())
        .collect())
}
