//! Letter case. A database may find one row by both `Ada` and `ada`, so evicting either id must
//! reach the entries of the other.

use smol_str::{SmolStr, SmolStrBuilder};

use super::{byte_table, escaped, kind_of, unescape};

/// The tag with its ids in lower case, if that is another tag. A tag that ends in a digest has none.
#[inline]
pub(crate) fn folded(tag: &str) -> Option<SmolStr> {
    // Every call asks, and most tags have neither a capital nor an escape.
    let is_suspect = |byte: u8| byte_table!(b'A'..=b'Z' | b'%')[usize::from(byte)];
    tag.bytes().any(is_suspect).then(|| fold_ids(tag))?
}

fn fold_ids(tag: &str) -> Option<SmolStr> {
    let kind = kind_of(tag);
    let ids = tag.get(kind.len() + 1..)?;
    if !may_have_case(ids) || ids.contains('#') {
        return None;
    }
    let mut folded = SmolStrBuilder::new();
    folded.push_str(kind);
    for id in ids.split(':') {
        folded.push(':');
        folded.push_str(&escaped(&fold_case(&unescape(id)?)).finish());
    }
    Some(folded.finish()).filter(|folded| folded != tag)
}

/// The text in lower case. The way through upper case also unites `ς` with `σ`, and `ß` with `ss`.
pub(crate) fn fold_case(text: &str) -> String {
    let upper = text.chars().flat_map(char::to_uppercase);
    upper.flat_map(char::to_lowercase).collect()
}

/// Whether the escaped ids hold an upper-case ASCII letter or any character outside ASCII.
fn may_have_case(ids: &str) -> bool {
    let mut bytes = ids.bytes();
    while let Some(byte) = bytes.next() {
        let is_found = match byte {
            b'%' => [bytes.next(), bytes.next()][0] >= Some(b'8'),
            _ => byte.is_ascii_uppercase(),
        };
        if is_found {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::super::Tag;
    use super::*;

    #[test]
    fn every_spelling_of_an_id_folds_to_its_lower_case_tag() {
        let mut rng = fastrand::Rng::with_seed(11);
        let letters: Vec<char> = "azé:%*/7한жσ".chars().collect();
        for _ in 0..2_000 {
            let id: String = (0..rng.usize(..8))
                .filter_map(|_| rng.choice(&letters))
                .collect();
            let respell = |c: char| {
                if rng.bool() {
                    c.to_uppercase().collect()
                } else {
                    c.to_string()
                }
            };
            let spelling: String = id.chars().map(respell).collect();
            let [lower, other] = [&id, &spelling].map(|id| Tag::cluster("Kind", [id, id]));
            assert_eq!(folded(lower.as_str()), None);
            assert_eq!(folded(other.as_str()), (spelling != id).then_some(lower.0));
        }
    }
}
