//! What rows evict, in bounded memory.

use std::collections::{BTreeMap, HashSet};

use cache_runtime::Tag;

use super::pgoutput::{Column, Row, Value};
use super::target::{Field, Form, Target};

/// Past this many clusters of a kind, the kind is evicted. A bulk update would otherwise also push
/// other kinds' marks out of Redis, which costs them their entries.
const MAX_PER_KIND: usize = 10_000;

/// Clusters by kind. `None` stands for the whole kind.
#[derive(Default)]
pub(super) struct Evictions(BTreeMap<String, Option<HashSet<Tag>>>);

impl Evictions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_kind(&mut self, kind: &str) {
        self.0.insert(kind.into(), None);
    }

    fn add(&mut self, kind: &str, tags: impl IntoIterator<Item = Tag>) {
        let slot = self.0.entry(kind.into()).or_insert(Some(HashSet::new()));
        if let Some(known) = slot {
            known.extend(tags);
            if known.len() > MAX_PER_KIND {
                *slot = None;
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (kind, tags) in other.0 {
            match tags {
                Some(tags) => self.add(&kind, tags),
                None => self.add_kind(&kind),
            }
        }
    }

    /// Adds the clusters of the old row and of the new, or their kind if an id cannot be known.
    pub fn add_row(
        &mut self,
        target: &Target,
        columns: &[Column],
        old: Option<&Row>,
        new: Option<&Row>,
    ) {
        let kind = &target.kind;
        if matches!(self.0.get(kind), Some(None)) {
            return;
        }
        for row in [old, new].into_iter().flatten() {
            let ids = target
                .fields
                .as_ref()
                .and_then(|fields| ids(fields, columns, row, old));
            match ids {
                Some(ids) => self.add(kind, ids.iter().map(|ids| Tag::cluster(kind, ids))),
                None => self.add_kind(kind),
            }
        }
    }

    pub fn targets(&self) -> Vec<Tag> {
        let mut all = Vec::new();
        for (kind, tags) in &self.0 {
            match tags {
                Some(tags) => all.extend(tags.iter().cloned()),
                None => all.push(Tag::kind(kind)),
            }
        }
        all
    }
}

/// Every way in which Rust may have written the row's ids: none for a NULL, and several for padded
/// text. `None` if the table, as it was at the time of the change, does not tell.
fn ids<'a>(
    fields: &'a [Field],
    columns: &[Column],
    row: &Row<'a>,
    old: Option<&Row<'a>>,
) -> Option<Vec<Vec<&'a str>>> {
    let mut lists = vec![Vec::new()];
    for field in fields {
        let spellings = match field {
            Field::Text(text) => vec![text.as_str()],
            Field::Column {
                name,
                type_oid,
                form,
            } => {
                let at = columns.iter().position(|column| {
                    column.is_identity && column.name == *name && column.type_oid == *type_oid
                })?;
                let value = match row.get(at)? {
                    Value::Unchanged => old?.get(at)?,
                    value => value,
                };
                match value {
                    Value::Text(bytes) => spell(str::from_utf8(bytes).ok()?, *form),
                    Value::Null => Vec::new(),
                    Value::Unchanged | Value::Unreadable => return None,
                }
            }
        };
        let longer = lists
            .iter()
            .flat_map(|list| spellings.iter().map(|id| [&list[..], &[*id]].concat()));
        lists = longer.collect();
    }
    Some(lists)
}

fn spell(text: &str, form: Form) -> Vec<&str> {
    match form {
        Form::Boolean if text == "t" => vec!["true"],
        Form::Boolean => vec!["false"],
        // An id that was read from the table is padded, and one from a request is not.
        Form::Padded if text.ends_with(' ') => vec![text, text.trim_end_matches(' ')],
        Form::Padded | Form::Same => vec![text],
    }
}
