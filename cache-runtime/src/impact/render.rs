//! The impact map as text for a code review. The same source always gives the same text.

use std::collections::BTreeSet;

use super::audit::{Audit, quoted};

impl Audit {
    /// A table of the reads that each mutation evicts, then the problems and the unknown targets.
    pub fn markdown(&self) -> String {
        let mut text = String::from("| Mutation | Evicts | Reads affected |\n|---|---|---|\n");
        let mut row = |cells: [String; 3]| {
            let cells = cells.map(|cell| cell.replace('|', "\\|"));
            text += &format!("| {} |\n", cells.join(" | "));
        };
        for write in &self.writes {
            let named = &write.named;
            let entries = named.entries.iter();
            let targets = (named.kinds.iter().map(|kind| quoted([kind])))
                .chain(entries.map(|read| format!("an entry of `{}`", read.name)))
                .chain(named.unknown.first().map(|_| "unknown".into()));
            let reads = self.reads.iter().filter(|read| write.evicts(read));
            row([
                quoted([&write.path]),
                Vec::from_iter(targets).join(", "),
                quoted(reads.map(|read| read.path)),
            ]);
        }
        for kind in &self.external {
            let reads = self.reads.iter();
            let reads = reads.filter(|read| read.named.kinds.contains(kind));
            let reads = quoted(reads.map(|read| read.path));
            if !reads.is_empty() {
                row(["external".into(), quoted([kind]), reads]);
            }
        }
        for (title, lines) in [("Problems", self.problems()), ("Unknown", self.unknown())] {
            if !lines.is_empty() {
                text += &format!("\n{title}:\n\n- {}\n", lines.join("\n- "));
            }
        }
        text
    }

    /// A Mermaid flowchart from mutations, through cluster kinds, to reads.
    pub fn mermaid(&self) -> String {
        let named = self.writes.iter().map(|write| &write.named);
        let named = named.chain(self.reads.iter().map(|read| &read.named));
        let kinds: BTreeSet<_> = named.flat_map(|named| &named.kinds).collect();
        let kinds = Vec::from_iter(kinds);
        let number = |kind| kinds.partition_point(|other| *other < kind);
        let unevicted = self.unevicted();

        let mut lines = vec!["flowchart LR".to_owned()];
        for (k, &kind) in kinds.iter().enumerate() {
            let note = match (self.external.contains(kind), unevicted.contains_key(kind)) {
                (true, _) => " (external)",
                (_, true) => " (never evicted)",
                _ => "",
            };
            lines.push(format!("k{k}([\"{}{note}\"])", escaped(kind)));
        }
        for (r, read) in self.reads.iter().enumerate() {
            lines.push(format!("r{r}(\"{}\")", escaped(read.path)));
            let kinds = read.named.kinds.iter();
            lines.extend(kinds.map(|kind| format!("k{} --> r{r}", number(kind))));
            let unknown = read.named.unknown.first();
            lines.extend(unknown.map(|_| format!("r{r}u([\"unknown\"]) -.-> r{r}")));
        }
        for (w, write) in self.writes.iter().enumerate() {
            lines.push(format!("w{w}[\"{}\"]", escaped(&write.path)));
            let kinds = write.named.kinds.iter();
            lines.extend(kinds.map(|kind| format!("w{w} --> k{}", number(kind))));
            let reads = self.reads.iter().enumerate();
            let entries = reads.filter(|(_, read)| write.evicts_entry_of(read));
            lines.extend(entries.map(|(r, _)| format!("w{w} -- entry --> r{r}")));
            let unknown = write.named.unknown.first();
            lines.extend(unknown.map(|_| format!("w{w} -.-> w{w}u([\"unknown\"])")));
        }
        lines.join("\n    ") + "\n"
    }
}

/// A kind's name can be any text, and Mermaid reads quotes, Markdown and HTML in a label.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || "_:-. ".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    text.chars().map(escape).collect()
}
