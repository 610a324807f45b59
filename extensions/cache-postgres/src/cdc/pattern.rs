//! One target of a rule, such as `project:{id}`.

use std::fmt::{self, Display};

use serde::Deserialize;

const MAX_IDS: usize = 8;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern {
    pub kind: String,
    /// `None` stands for every cluster of the kind.
    pub ids: Option<Vec<Id>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Id {
    Column(String),
    /// Text that may be a column without its braces.
    Bare(String),
    Quoted(String),
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = split(&text)?.into_iter();
        let kind = match parts.next() {
            Some(Id::Quoted(kind)) if !kind.is_empty() => kind,
            Some(Id::Bare(kind)) if is_usual(&kind) => kind,
            _ => {
                return Err(
                    "a target begins with its kind in snake case, as in `label_set:{id}` \
                    for `LabelSet`; put any other name in single quotes"
                        .into(),
                );
            }
        };
        let ids: Vec<_> = parts.collect();
        if ids == [Id::Bare("*".into())] {
            return Ok(Self { kind, ids: None });
        }
        if ids.len() > MAX_IDS {
            return Err(format!("a target has at most {MAX_IDS} ids"));
        }
        let is_special = |c: char| c.is_whitespace() || "*%,;{}'\u{fffd}".contains(c);
        for id in &ids {
            if matches!(id, Id::Bare(text) if text.contains(is_special)) {
                return Err(
                    "an id is `{column}`, a word or `'text'`; `*` stands alone, as in `project:*`"
                        .into(),
                );
            }
        }
        let ids = Some(ids);
        Ok(Self { kind, ids })
    }
}

/// Writes the target as a rules file would.
impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = if is_usual(&self.kind) { "" } else { "'" };
        write!(f, "{quote}{}{quote}", self.kind)?;
        let Some(ids) = &self.ids else {
            return f.write_str(":*");
        };
        ids.iter().try_for_each(|id| match id {
            Id::Column(name) => write!(f, ":{{{name}}}"),
            Id::Bare(word) => write!(f, ":{word}"),
            Id::Quoted(text) => write!(f, ":'{text}'"),
        })
    }
}

/// Whether a kind needs no quotes.
fn is_usual(kind: &str) -> bool {
    kind.chars()
        .all(|c| !c.is_uppercase() && (c.is_alphanumeric() || "_-.".contains(c)))
}

/// Splits at each `:` that is outside braces and quotes.
fn split(mut text: &str) -> Result<Vec<Id>, &'static str> {
    let mut parts = Vec::new();
    loop {
        text = text.trim_start();
        let (part, rest) = if let Some(inside) = text.strip_prefix('{') {
            let (name, rest) = inside.split_once('}').ok_or("a `{` is not closed")?;
            (Id::Column(name.trim().into()), rest)
        } else if let Some(inside) = text.strip_prefix('\'') {
            let (literal, rest) = inside.split_once('\'').ok_or("a `'` is not closed")?;
            (Id::Quoted(literal.into()), rest)
        } else {
            let (word, rest) = text.split_at(text.find(':').unwrap_or(text.len()));
            (Id::Bare(word.trim_end().into()), rest)
        };
        if matches!(&part, Id::Column(name) | Id::Bare(name) if name.is_empty()) {
            return Err("a part is empty: expected a target such as `project:{id}`");
        }
        parts.push(part);
        if rest.trim().is_empty() {
            return Ok(parts);
        }
        let next = rest.trim_start().strip_prefix(':');
        text = next.ok_or("expected `:` between ids, as in `label_set:{a}:{b}`")?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Pattern, String> {
        text.to_owned().try_into()
    }

    #[test]
    fn a_target_that_would_silently_evict_nothing_is_refused() {
        let typos = "|:{id}|Project:{id}|project:|project:{}|project:{id|project:id}|project:${id}\
            |project:{{id}}|project:{a}{b}|project:{a}:*|project{id}|{kind}:1|*|a:1, b:2|a:x%3Ay";
        for text in typos.split('|') {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn any_target_reads_back_whatever_its_spacing() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2_000 {
            let mut text = String::from(" kind");
            let mut ids = Vec::new();
            for _ in 0..rng.usize(..=MAX_IDS) {
                let odd =
                    (0..rng.usize(..4)).filter_map(|_| rng.choice([':', '*', ' ', '{', '한']));
                let word = format!("a{}z", odd.collect::<String>());
                let (written, id) = match rng.u8(..3) {
                    0 => (format!("{{ {word} }}"), Id::Column(word)),
                    1 => (format!("'{word}'"), Id::Quoted(word)),
                    _ => ("7".into(), Id::Bare("7".into())),
                };
                let space = " ".repeat(rng.usize(..2));
                text += &format!("{space}:{space}{written}");
                ids.push(id);
            }
            let pattern = parse(&text).unwrap();
            assert_eq!(pattern.ids, Some(ids), "{text}");
            assert_eq!(parse(&pattern.to_string()), Ok(pattern));
        }
    }
}
