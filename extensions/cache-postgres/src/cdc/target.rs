//! One target of a rule, bound to the columns of its table.

use super::catalog::Column;
use super::pattern::{Id, Pattern};

#[derive(Clone, Debug)]
pub(super) struct Target {
    pub kind: String,
    /// `None` stands for every cluster of the kind.
    pub fields: Option<Vec<Field>>,
}

#[derive(Clone, Debug)]
pub(super) enum Field {
    Text(String),
    Column {
        name: String,
        type_oid: u32,
        form: Form,
    },
}

/// How Postgres's text for a value differs from what `Display` writes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Form {
    Same,
    Boolean,
    Padded,
}

impl Target {
    pub fn whole(kind: &str) -> Self {
        Self {
            kind: kind.into(),
            fields: None,
        }
    }

    /// Fails with the reason why the pattern would miss the clusters that it means.
    pub fn bind(pattern: &Pattern, columns: &[Column]) -> Result<Self, String> {
        let field = |id: &Id| match id {
            Id::Bare(word) => refuse_placeholder(word, columns).map(|()| Field::Text(word.clone())),
            Id::Quoted(text) => Ok(Field::Text(text.clone())),
            Id::Column(name) => column_field(name, columns, &pattern.kind),
        };
        let fields = pattern.ids.as_ref();
        let fields = fields.map(|ids| ids.iter().map(field).collect());
        Ok(Self {
            kind: pattern.kind.clone(),
            fields: fields.transpose()?,
        })
    }

    /// The names of the columns that its ids come from.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.fields
            .iter()
            .flatten()
            .filter_map(|field| match field {
                Field::Column { name, .. } => Some(name.as_str()),
                Field::Text(_) => None,
            })
    }
}

fn column_field(name: &str, columns: &[Column], kind: &str) -> Result<Field, String> {
    let named = |name: &str| columns.iter().find(|column| column.name == name);
    let as_sql = match name
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => name.to_ascii_lowercase(),
    };
    let column = named(name).or_else(|| named(&as_sql));
    let column = column.ok_or_else(|| format!("there is no column {name:?}"))?;
    let name = &column.name;
    if let Some(collation) = &column.inexact_collation {
        return Err(format!(
            "the column {name:?} has the nondeterministic collation {collation:?}, so a row can be \
             cached under another spelling of its id: use another column, or `{kind}:*`"
        ));
    }
    let form = match column.base_type.as_str() {
        "smallint" | "integer" | "bigint" | "oid" | "uuid" | "date" | "enum" => Form::Same,
        "text" | "character varying" | "name" => Form::Same,
        "boolean" => Form::Boolean,
        "character" => Form::Padded,
        base => {
            return Err(format!(
                "the {base} column {name:?} gives no id that is sure to match Rust's: use another, or `{kind}:*`"
            ));
        }
    };
    Ok(Field::Column {
        name: name.clone(),
        type_oid: column.type_oid,
        form,
    })
}

/// Refuses a bare word that is meant for a column, such as `ID`, `$id`, `NEW.id` or `project_id`.
fn refuse_placeholder(word: &str, columns: &[Column]) -> Result<(), String> {
    let fold = |text: &str| {
        text.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    let unqualified = word.rsplit('.').next().unwrap_or(word);
    let is_meant = |column: &&Column| {
        column.name == word || !fold(word).is_empty() && fold(&column.name) == fold(unqualified)
    };
    if let Some(Column { name, .. }) = columns.iter().find(is_meant) {
        return Err(format!(
            "`{word}` stands for a column: write `{{{name}}}` for its value, or `'{word}'` for that word"
        ));
    }
    let last_part = word.rsplit(['.', '_', '-']).next().unwrap_or(word);
    let names_an_id = last_part.eq_ignore_ascii_case("id") || word.ends_with("Id");
    match names_an_id || word.starts_with(['$', '@', '#', '?', '<', '[', '(', '"', '`']) {
        true => Err(format!(
            "`{word}` looks like a placeholder: write `{{column}}` for a column's value, or `'{word}'` for that word"
        )),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_that_is_meant_for_a_column_is_told_from_a_literal() {
        let columns = ["id", "group_id", "slug"].map(|name| Column {
            name: name.into(),
            type_oid: 23,
            base_type: "integer".into(),
            inexact_collation: None,
        });
        let placeholders = "id ID $id $1 @id #id <id> [id] (id) \"id\" ? NEW.slug projects.id \
            groupId GROUP_ID project_id projectId Slug $name";
        for word in placeholders.split_whitespace() {
            assert!(refuse_placeholder(word, &columns).is_err(), "{word}");
        }
        for word in "home 7 -1 true paid android en-US v1.2 a@example.com".split(' ') {
            assert_eq!(refuse_placeholder(word, &columns), Ok(()));
        }
    }
}
