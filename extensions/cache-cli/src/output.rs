//! Writing for a person at a terminal, or for a script. A closed pipe is an error here, where `println!` panics.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};
use tabwriter::TabWriter;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print the result as JSON. For watch, cdc and relay, print one object a line
    #[arg(long, global = true)]
    pub json: bool,
}

impl Format {
    /// Prints a result in the form that was asked for.
    pub fn print(
        self,
        json: Value,
        text: impl IntoIterator<Item = impl Display>,
    ) -> anyhow::Result<()> {
        match self.json {
            true => print([without_controls(&format!("{json:#}"))])?,
            false => print(text)?,
        }
        Ok(())
    }
}

/// Something that is wrong, and what to do about it.
pub struct Problem {
    pub found: String,
    pub fix: String,
}

impl Problem {
    pub fn list(problems: &[Self]) -> impl Iterator<Item = String> {
        (problems.iter()).map(|Self { found, fix }| format!("\nwarning: {found}\nfix: {fix}"))
    }

    pub fn as_json(problems: &[Self]) -> Value {
        let object = |Self { found, fix }: &Self| json!({"found": found, "fix": fix});
        problems.iter().map(object).collect()
    }
}

pub fn json_line(json: &Value) -> String {
    without_controls(&json.to_string())
}

/// JSON escapes only the control characters of ASCII, and a terminal obeys the others too.
fn without_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A name without control characters, and in quotes if a shell would need them.
pub fn quoted(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    match !name.is_empty() && name.chars().all(is_plain) {
        true => name.into(),
        false => format!("'{}'", name.escape_debug()).replace("\\'", "'\\''"),
    }
}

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

/// For waits, of which most are under a millisecond.
pub fn millis(span: Duration) -> String {
    format!("{:.1} ms", span.as_secs_f64() * 1000.0)
}

pub fn count(count: u64, one: &str, many: &str) -> String {
    let noun = if count == 1 { one } else { many };
    format!("{} {noun}", indicatif::HumanCount(count))
}
