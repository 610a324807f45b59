//! Compares a rule's target with the kinds that the services have recorded in the namespace.

use cache_runtime::Tag;
use cache_runtime::admin::{Kinds, Misfit};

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
    let count = pattern.ids.as_ref().map(Vec::len);
    let hint = match recorded.misfit(kind, count) {
        None => return Verdict::Fits,
        Some(Misfit::Unverified) => return Verdict::Unverified,
        Some(Misfit::IdCount(counts)) => {
            let counts = Vec::from_iter(counts.iter().map(usize::to_string)).join(" or ");
            return Verdict::Misfit(format!(
                "the number of ids in `{pattern}` is {}, and in the services' kind it is {counts}: \
                 name each id, or write `{}:*`",
                count.unwrap_or_default(),
                pattern.kind
            ));
        }
        Some(Misfit::Misspelled(similar)) => format!("did you mean `{similar}`?"),
        Some(Misfit::Unknown) => "check its spelling.".into(),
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
