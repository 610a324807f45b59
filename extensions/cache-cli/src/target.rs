//! Targets as they are typed. One that is read wrongly would evict nothing, and seem to work.

use anyhow::Result;
use cache_runtime::Tag;
use cache_runtime::admin::{Admin, Kinds, Misfit};

use crate::exit::{suggest, usage};
use crate::output::{Problem, count, note, quoted};

pub const HELP: &str = "\
Targets:
  project:42      A cluster: its kind in snake case, then each id after a colon
  'project:*'     Every cluster of a kind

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

/// Refuses targets that contradict the kinds which the services have recorded, unless `is_forced`.
pub async fn check(admin: &Admin, tags: &[Tag], is_forced: bool) -> Result<()> {
    admin.ensure_exists().await?;
    let kinds = admin.kinds().await?;
    for tag in tags.iter().filter(|_| !is_forced) {
        if let Some(Problem { found, fix }) = misfit(&kinds, tag) {
            return Err(usage(format!(
                "{found}: {fix}\nNothing was evicted. If the target is right, add --force."
            )));
        } else if has_kind(tag) && !kinds.ids.contains_key(tag.kind_name()) {
            let kind = tag.kind_name();
            note(format!(
                "note: no service has recorded the kind {kind}, so check its spelling."
            ));
        }
    }
    Ok(())
}

/// Why the target can name no entry, as far as the recorded kinds show.
pub fn misfit(kinds: &Kinds, tag: &Tag) -> Option<Problem> {
    let (kind, text) = (tag.kind_name(), tag.as_str());
    // A very long target ends in a digest of its other ids.
    let ids = (!text.ends_with('*') && !text.contains('#')).then(|| text.matches(':').count());
    let mut found = format!("no service has the kind {kind}");
    let fix = match kinds.misfit(kind, ids).filter(|_| has_kind(tag))? {
        Misfit::Unverified => return None,
        Misfit::Misspelled(similar) => {
            format!("did you mean {}?", quoted(&text.replacen(kind, similar, 1)))
        }
        Misfit::Unknown => suggest(kind, &Vec::from_iter(kinds.ids.keys().map(String::as_str)))?,
        Misfit::IdCount(counts) => {
            let has = count(ids.unwrap_or_default() as u64, "id", "ids");
            let takes = Vec::from_iter(counts.iter().map(usize::to_string)).join(" or ");
            found = format!("{text} has {has}, and the kind {kind} takes {takes}");
            format!("put each id after a colon, or name the whole kind as '{kind}:*'")
        }
    };
    Some(Problem { found, fix })
}

/// Everything, and a single entry, have no kind that a service could have recorded.
fn has_kind(tag: &Tag) -> bool {
    !["*", "@"].contains(&tag.kind_name())
}

pub fn shown(tag: &Tag) -> &str {
    match tag.as_str() {
        "*" => "everything",
        text => text,
    }
}

/// It would be printed back, escaped, with its password.
pub fn refuse_url(text: &str) -> Result<()> {
    match text.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => Err(usage("a URL belongs after --url")),
        _ => Ok(()),
    }
}
