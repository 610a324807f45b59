//! The rules file. Users keep it between releases, so what it accepts may only grow.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::pattern::Pattern;
use super::{Error, printable};

const MAX_BYTES: usize = 1 << 20;
const VERSION: u32 = 1;

/// Which clusters a change to each table's rows evicts.
///
/// ```
/// let rules: cache_postgres::cdc::Rules = r#"
///     [[table]]
///     name = "projects"
///     evicts = ["project:{id}", "group:{group_id}"]
/// "#
/// .parse()?;
/// # Ok::<(), cache_postgres::cdc::Error>(())
/// ```
///
/// The file is TOML of up to 1 MiB, in UTF-8 or UTF-16. Unknown keys are errors. It may begin with
/// `version = 1`.
///
/// A bare word that seems meant for a column, such as `ID`, `$id` or `project_id`, is refused. Put it in
/// single quotes if it is the id itself. Quote a kind that is not in snake case too: `'Legacy':{id}`.
///
/// | Column | The id, which must equal what the cluster's `Display` writes |
/// |---|---|
/// | integers, `numeric(n)` | `-42` |
/// | `text`, `varchar`, enums | The text or the label, whatever its characters |
/// | `char(n)` | The text, both with and without its padding |
/// | `uuid` | Lower case, with hyphens |
/// | `boolean` | `true`, `false` |
/// | `date` | `2024-02-01` |
/// | a domain | As its base type |
///
/// Other types, generated columns and nondeterministic collations are refused, since their text may
/// differ from Rust's.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub(super) tables: Vec<Rule>,
    /// The kinds that are not compared with those that the services have recorded.
    pub(super) unchecked_kinds: Vec<String>,
}

#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    unchecked_kinds: Vec<String>,
    #[serde(default)]
    table: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub name: String,
    pub evicts: Vec<Pattern>,
}

impl Rule {
    /// The same for as long as the rule is, in every release.
    pub fn id(&self) -> u64 {
        xxh3_64(self.to_string().as_bytes())
    }
}

/// [`Rule::id`] hashes this text, so it must not change.
impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let targets = Vec::from_iter(self.evicts.iter().map(Pattern::to_string));
        write!(f, "{} evicts {}", self.name.trim(), targets.join(", "))
    }
}

impl Rules {
    /// Reads a file of up to 1 MiB, in UTF-8 or, with a byte-order mark, UTF-16.
    ///
    /// # Errors
    /// If it cannot be read, or is not a list of rules. The message names the line.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let invalid = |reason| Error::Rules(format!("{}: {reason}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| invalid(error.to_string()))?;
        if bytes.len() > MAX_BYTES {
            return Err(invalid("it is over 1 MiB".into()));
        }
        parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(invalid)
    }
}

impl FromStr for Rules {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).map_err(Error::Rules)
    }
}

fn parse(text: &str) -> Result<Rules, String> {
    // The line is not quoted, since a file given by mistake may hold passwords.
    let locate = |error: toml::de::Error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|&byte| byte == b'\n').count() + 1;
        let mut characters = text.lines().nth(line - 1).unwrap_or_default().chars();
        let hint = match characters.any(|c| "\u{a0}\u{200b}‘’“”".contains(c)) {
            true => " (it has a curly quote, or a no-break or zero-width space: retype it)",
            false => "",
        };
        format!("line {line}: {}{hint}", printable(error.message()))
    };
    let header: Header = toml::from_str(text).map_err(locate)?;
    if let Some(version) = header.version.filter(|&version| version != VERSION) {
        return Err(format!(
            "this release reads version {VERSION}, and not {version}"
        ));
    }
    let document: Document = toml::from_str(text).map_err(locate)?;
    let tables = document.table;
    if tables.is_empty() {
        return Err("there is no `[[table]]`".into());
    }
    if let Some(table) = tables.iter().find(|table| table.evicts.is_empty()) {
        return Err(format!("the table {:?} evicts nothing", table.name));
    }
    let mut literals = tables.iter().flat_map(|table| &table.evicts);
    if literals.any(|pattern| format!("{pattern:?}").contains('\u{fffd}')) {
        return Err("a target is not valid UTF-8: save the file as UTF-8".into());
    }
    Ok(Rules {
        tables,
        unchecked_kinds: document.unchecked_kinds,
    })
}

#[cfg(test)]
mod tests {
    use super::super::pattern::Id;
    use super::*;

    const FILE: &str = "version = 1\n[[table]]\nname = \"a.b\"\n\
        evicts = [\"set:{x}:7:'é:'\", \"catalog\", \"'Old':*\"]\n";

    #[test]
    fn a_file_of_the_first_version_keeps_its_meaning() {
        let ids = vec![
            Id::Column("x".into()),
            Id::Bare("7".into()),
            Id::Quoted("é:".into()),
        ];
        let evicts =
            [("set", Some(ids)), ("catalog", Some(vec![])), ("Old", None)].map(|(kind, ids)| {
                Pattern {
                    kind: kind.into(),
                    ids,
                }
            });
        let table = Rule {
            name: "a.b".into(),
            evicts: evicts.into(),
        };
        assert_eq!(parse(FILE).unwrap().tables, [table]);
    }

    #[test]
    fn a_rule_keeps_the_text_that_its_id_is_made_of() {
        let text = parse(FILE).unwrap().tables[0].to_string();
        assert_eq!(text, "a.b evicts set:{x}:7:'é:', catalog, 'Old':*");
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let text = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in [text.into_bytes(), utf16] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(Rules::read(&file).unwrap(), parse(FILE).unwrap());
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            (
                FILE.replace("evicts", "evict"),
                "line 4: unknown field `evict`",
            ),
            (FILE.replace("{x}", "{x"), "line 4: a `{` is not closed"),
            (FILE.replace('é', "\u{fffd}"), "save the file as UTF-8"),
            ("version = 2\nnew = 1".into(), "reads version 1"),
            (FILE.replace("name = ", "name =\u{a0}"), "no-break"),
            (String::new(), "no `[[table]]`"),
        ] {
            let message = parse(&text).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
