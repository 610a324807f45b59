//! Compares the words of two prompts in order.

use crate::wording::{Kind, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alignment {
    /// Every difference is known to be harmless.
    Same,
    /// Some difference is not known to be harmless, so only a judge can allow the match.
    Unknown,
    /// The prompts differ in a literal, a negation or a direction, which no judge is asked about.
    Conflict,
}

pub(super) fn align(a: &[Word], b: &[Word]) -> Alignment {
    let literals = |words| of_kind(words, Kind::Literal);
    let negations = |words| of_kind(words, Kind::Negation).count();
    if is_same(a, b) {
        Alignment::Same
    } else if !literals(a).eq(literals(b)) || negations(a) != negations(b) || is_reversed(a, b) {
        Alignment::Conflict
    } else {
        Alignment::Unknown
    }
}

/// Walks both prompts, and passes over only the optional words.
fn is_same(mut a: &[Word], mut b: &[Word]) -> bool {
    loop {
        match (a.first(), b.first()) {
            (None, None) => return true,
            (Some(x), Some(y)) if x.text == y.text => {
                if x.variant.zip(y.variant).is_some_and(|(x, y)| x != y) {
                    return false;
                }
                (a, b) = (&a[1..], &b[1..]);
            }
            (Some(x), _) if x.kind == Kind::Optional => a = &a[1..],
            (_, Some(y)) if y.kind == Kind::Optional => b = &b[1..],
            _ => return false,
        }
    }
}

fn of_kind(words: &[Word], kind: Kind) -> impl Iterator<Item = u32> {
    words
        .iter()
        .filter(move |word| word.kind == kind)
        .map(|word| word.text)
}

/// Whether two words change sides around a third, as in "London to Paris" and "dog bites man".
///
/// A phrase that merely moves crosses each word in one direction only.
fn is_reversed(a: &[Word], b: &[Word]) -> bool {
    let places = places_in(a, b);
    (0..places.len()).any(|pivot| {
        let (before, after) = places.split_at(pivot);
        before.iter().any(|&place| place > after[0]) && after.iter().any(|&place| place < after[0])
    })
}

/// Where in `b` each word of `a` is, for those whose place matters. A repeated word's occurrences pair off in
/// turn, and are left out if the prompts have different numbers of them.
fn places_in(a: &[Word], b: &[Word]) -> Vec<usize> {
    let places = |words: &[Word], word: &Word| -> Vec<usize> {
        let all = 0..words.len();
        all.filter(|&place| words[place].text == word.text)
            .collect()
    };
    let counterpart = |(place, word): (usize, &Word)| {
        let (ours, theirs) = (places(a, word), places(b, word));
        let turn = ours.binary_search(&place).ok()?;
        (ours.len() == theirs.len()).then(|| theirs[turn])
    };
    let words = a.iter().enumerate();
    words
        .filter(|(_, word)| !matches!(word.kind, Kind::Optional | Kind::Conjunction))
        .filter_map(counterpart)
        .collect()
}
