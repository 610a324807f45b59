//! Targets as they are typed. One that is read wrongly would evict nothing, and seem to work.

use anyhow::Result;
use cache_runtime::Tag;

use crate::exit::usage;

pub const HELP: &str = "\
Targets:
  project:42      A cluster: its kind in snake case, then each id after a colon
  'project:*'     Every cluster of a kind
  '*'             Everything in the namespace

Type an id as it is, but write `:` as %3A, `%` as %25 and a lone `*` as %2A.";

pub fn parse(text: &str) -> Result<Tag> {
    refuse_url(text)?;
    let text = text.trim();
    let kind = text.split(':').next().unwrap_or_default();
    let problem = if kind.contains(['(', '{', ' ']) {
        "write `Project(42)` as `project:42`"
    } else if text.split(':').any(|part| part != part.trim()) {
        "leave out the space beside `:`, or write it as %20 if it is part of the id"
    } else if text.ends_with('*') && !text.ends_with(":*") && text != "*" {
        "`*` stands for a whole kind, as in `project:*`; write it as %2A if it is part of the id"
    } else if text.ends_with(':') && text.matches(':').count() == 1 && !kind.is_empty() {
        // As from `project:$ID`, where the variable is not set.
        "the id is missing; `project:*` names the whole kind, with any cluster whose id is empty"
    } else {
        return Ok(text.parse()?);
    };
    Err(usage(format!("invalid target {text:?}: {problem}")))
}

/// What may be wrong with a target that is valid, but unusual.
pub fn hint(tag: &Tag) -> Option<&'static str> {
    if tag.kind_name().starts_with(char::is_uppercase) {
        Some(" A kind is in snake case, unless its type renames it.")
    } else if !tag.as_str().contains([':', '*']) {
        Some(" To name a whole kind, add `:*`.")
    } else {
        None
    }
}

/// It would be printed back, escaped, with its password.
pub fn refuse_url(text: &str) -> Result<()> {
    match text.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => Err(usage("a URL belongs after --url")),
        _ => Ok(()),
    }
}
