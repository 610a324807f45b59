//! Finds the commands in the bytes that a client sends to Redis.

/// Enough for any header and any command's name.
const KEPT: usize = 32;

/// Follows a stream of RESP commands, however it is split.
#[derive(Default)]
pub(crate) struct Requests {
    /// The start of the header or argument being read.
    piece: Vec<u8>,
    /// What remains of the argument being read, with its line end. Zero in a header.
    remaining: usize,
    name_is_next: bool,
}

impl Requests {
    /// Calls `found` with the name of each command in `bytes`.
    pub(crate) fn feed(&mut self, mut bytes: &[u8], mut found: impl FnMut(&str)) {
        while !bytes.is_empty() {
            let in_header = self.remaining == 0;
            let length = match self.remaining {
                0 => bytes
                    .iter()
                    .position(|&byte| byte == b'\n')
                    .map(|end| end + 1),
                remaining => (remaining <= bytes.len()).then_some(remaining),
            };
            let (taken, rest) = bytes.split_at(length.unwrap_or(bytes.len()));
            bytes = rest;
            self.remaining = self.remaining.saturating_sub(taken.len());
            self.piece
                .extend(taken.iter().take(KEPT - self.piece.len()));
            if length.is_none() {
                return;
            }
            let piece = str::from_utf8(&self.piece).unwrap_or_default().trim_end();
            if !in_header {
                if std::mem::take(&mut self.name_is_next) {
                    found(piece);
                }
            } else if let Some(Ok(length)) = piece.strip_prefix('$').map(str::parse::<u32>) {
                self.remaining = length as usize + 2;
            } else {
                self.name_is_next = piece.starts_with('*');
            }
            self.piece.clear();
        }
    }
}
