//! Ids that a body seems to have left out, but may have answered in the database's own spelling.

use foldhash::HashSet;

use super::{Batched, Member};
use crate::Tag;

/// Marks the ids that must not be cached as absent: all that lack a value if the body returned an id
/// that it was not given, and otherwise those whose cluster was answered in another letter case.
pub(super) fn mark_doubts<O: Batched>(members: &mut [Member<O>], has_strays: bool) {
    let (mut unanswered, answered): (Vec<_>, Vec<_>) = (members.iter_mut())
        .filter(|member| member.is_wanted())
        .partition(|member| member.value.is_none());
    if unanswered.is_empty() {
        return;
    }
    let exact: HashSet<&Tag> = answered
        .iter()
        .flat_map(|member| member.call.targets.iter())
        .collect();
    let folded: HashSet<Tag> = exact.iter().map(|tag| tag.folded()).collect();
    let is_respelt = |tag: &Tag| !exact.contains(tag) && folded.contains(&tag.folded());
    for member in &mut unanswered {
        member.is_in_doubt = has_strays || member.call.targets.iter().any(is_respelt);
    }
}
