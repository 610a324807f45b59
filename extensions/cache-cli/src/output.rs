//! Writing for a person at a terminal. A closed pipe is an error here, where `println!` panics.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use tabwriter::TabWriter;

/// Prints lines, with the columns between their tabs aligned.
pub fn print(lines: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let mut table = TabWriter::new(&mut out);
    for line in lines {
        writeln!(table, "{line}")?;
    }
    table.flush()?;
    out.flush()
}

/// Says something that is not part of the result.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn size(bytes: u64) -> impl Display {
    bytesize::ByteSize(bytes)
}

/// In whole seconds, unless it is under one.
pub fn span(span: Duration) -> impl Display {
    humantime::format_duration(match span.as_secs() {
        0 => Duration::from_millis(span.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    })
}

pub fn count(count: u64, one: &str, many: &str) -> String {
    let noun = if count == 1 { one } else { many };
    format!("{} {noun}", indicatif::HumanCount(count))
}
