//! Compares a rule's target with the kinds that the services have recorded in the namespace.

use cache_runtime::Tag;
use cache_runtime::admin::Kinds;

use super::pattern::Pattern;

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Fits,
    /// The kind is not recorded, but a service may have it all the same.
    Unverified,
    /// The reason why the target names no cluster of any service.
    Misfit(String),
}

pub(super) fn judge(pattern: &Pattern, recorded: &Kinds) -> Verdict {
    let tag = Tag::kind(&pattern.kind);
    let kind = tag.kind_name();
    if let Some(counts) = recorded.ids.get(kind) {
        return match pattern.ids.as_ref().map(Vec::len) {
            Some(count) if !counts.contains(&count) => {
                let counts = Vec::from_iter(counts.iter().map(usize::to_string)).join(" or ");
                Verdict::Misfit(format!(
                    "the number of ids in `{pattern}` is {count}, and in the services' kind it is \
                     {counts}: name each id, or write `{}:*`",
                    pattern.kind
                ))
            }
            _ => Verdict::Fits,
        };
    }
    let distance = |other: &str| strsim::osa_distance(&kind.to_lowercase(), &other.to_lowercase());
    let nearest = recorded.ids.keys().min_by_key(|other| distance(other));
    let hint = match nearest.filter(|other| distance(other) <= kind.len() / 3) {
        Some(similar) => format!("did you mean `{similar}`?"),
        None if recorded.is_complete => "check its spelling.".into(),
        None => return Verdict::Unverified,
    };
    Verdict::Misfit(format!(
        "no service has recorded the kind `{kind}`: {hint} If it is right, start a service that \
         has it, or begin the rules with `unchecked_kinds = [{:?}]`",
        pattern.kind
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_record_refuses_only_what_contradicts_it() {
        let mut recorded = Kinds::default();
        recorded.ids.insert("category".into(), [1].into());
        for (target, if_partial, if_complete) in [
            ("category:{id}", "Fits", "Fits"),
            ("category:*", "Fits", "Fits"),
            ("category", "is 0, and", "is 0, and"),
            ("category:{a}:{b}", "is 2, and", "is 2, and"),
            ("categories:{id}", "mean `category`", "mean `category`"),
            ("'Category':*", "mean `category`", "mean `category`"),
            ("report:*", "Unverified", "check its spelling"),
        ] {
            let pattern = Pattern::try_from(target.to_owned()).unwrap();
            for (is_complete, expected) in [(false, if_partial), (true, if_complete)] {
                recorded.is_complete = is_complete;
                let verdict = format!("{:?}", judge(&pattern, &recorded));
                assert!(verdict.contains(expected), "{target}: {verdict}");
            }
        }
    }
}
