//! Decides whether a model's answer may be stored for others.

use std::any::Any;

use cache_runtime::{Cluster, Tag, Targets};

use crate::Global;

/// The kind of the tags that name one entry of a cached function, and so say nothing about whose data it is.
const ENTRY_KIND: &str = "@";

/// A refusal says one of these within its first sentence.
const REFUSALS: [&str; 8] = [
    "i can't",
    "i cannot",
    "i won't",
    "i will not",
    "i'm unable",
    "i am unable",
    "i'm not able",
    "i am not able",
];
const REFUSAL_WINDOW: usize = 120;

/// The kind of a dependency that not everyone in `scope` may see, if there is one.
pub(crate) fn private_kind<'a>(
    dependencies: &'a Targets,
    scope: &Targets,
    shareable: &[&str],
) -> Option<&'a str> {
    let is_shared = |tag: &&Tag| {
        let kind = tag.kind_name();
        scope.iter().any(|own| own == *tag)
            || shareable.contains(&kind)
            || [ENTRY_KIND, Global::KIND.name].contains(&kind)
    };
    let private = dependencies.iter().find(|tag| !is_shared(tag));
    private.map(Tag::kind_name)
}

/// Only a `String` can be checked without knowing what the application's type means.
pub(crate) fn is_fit_value<V: 'static>(value: &V) -> bool {
    let text = (value as &dyn Any).downcast_ref::<String>();
    text.is_none_or(|text| is_fit_text(text))
}

/// Whether `text` is neither blank nor a refusal in English.
pub(crate) fn is_fit_text(text: &str) -> bool {
    let opening = text.trim_start().chars().take(REFUSAL_WINDOW);
    let opening = opening.collect::<String>().to_lowercase().replace('’', "'");
    let after_apology = ["i'm sorry.", "sorry."]
        .iter()
        .find_map(|apology| opening.strip_prefix(apology));
    let mut sentences = after_apology.unwrap_or(&opening).split(['.', '\n']);
    let first = sentences.next().unwrap_or_default();
    !opening.is_empty() && !REFUSALS.iter().any(|refusal| first.contains(refusal))
}
