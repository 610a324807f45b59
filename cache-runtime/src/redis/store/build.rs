//! The identity of the running executable, which keeps one build's entries from another's.

use std::fs::File;
use std::io;
use std::sync::LazyLock;

/// The same in every copy of this executable, and different in every other.
///
/// It is the id that the linker wrote, read from memory. An executable that has none is hashed. One
/// that cannot be read either gets a random id, and so shares no entries.
pub(super) fn executable_id() -> &'static [u8] {
    static ID: LazyLock<Vec<u8>> = LazyLock::new(|| match buildid::build_id() {
        Some(id) if id.iter().any(|&byte| byte != 0) => id.to_vec(),
        _ => hash_executable().unwrap_or_else(|error| {
            tracing::warn!(
                %error,
                "this process shares no entries: its executable has no build id and cannot be \
                 read; link with `-Wl,--build-id`, or set `build_id`"
            );
            crate::random::id().to_le_bytes().to_vec()
        }),
    });
    &ID
}

fn hash_executable() -> io::Result<Vec<u8>> {
    // Linux opens the running file by this name even after a deploy has replaced it.
    let file = match cfg!(target_os = "linux") {
        true => File::open("/proc/self/exe")?,
        false => File::open(std::env::current_exe()?)?,
    };
    let hash = blake3::Hasher::new().update_reader(file)?.finalize();
    Ok(hash.as_bytes().to_vec())
}
