//! Differences that rule a match out, however close the vectors are.

use std::ops::Range;

use crate::wording::{Kind, Role, Word, contains};

pub(super) fn conflict(a: &[Word], b: &[Word]) -> bool {
    let one_way = |a, b| {
        lacks_a_name(a, b)
            || is_past_of(a, b)
            || replaces_a_light_word(a, b)
            || is_reversed(a, b)
            || turns_around(a, b)
    };
    !stems(a, Kind::Literal).eq(stems(b, Kind::Literal))
        || pinned(a) != pinned(b)
        || counterparts(a, b)
            .into_iter()
            .any(|(i, j)| are_opposite(a[i].role, b[j].role))
        || stems(a, Kind::Owner)
            .zip(stems(b, Kind::Owner))
            .any(|(ours, theirs)| ours != theirs)
        || persons_swap(a, b)
        || is_substituted(a, b)
        || one_way(a, b)
        || one_way(b, a)
}

fn stems(words: &[Word], kind: Kind) -> impl Iterator<Item = u32> {
    words
        .iter()
        .filter(move |word| word.kind == kind)
        .map(|word| word.stem)
}

fn lacks_a_name(a: &[Word], b: &[Word]) -> bool {
    a.iter()
        .any(|name| name.kind == Kind::Name && !b.iter().any(|word| word.spelling == name.spelling))
}

fn pinned(words: &[Word]) -> Vec<u32> {
    let mut pinned: Vec<_> = stems(words, Kind::Pinned).collect();
    pinned.sort_unstable();
    pinned
}

fn are_opposite(x: Role, y: Role) -> bool {
    use Role::{Goal, Negated, Object, Source, Subject};
    (x == Negated) != (y == Negated)
        || matches!(
            (x, y),
            (Source, Goal) | (Goal, Source) | (Subject, Object) | (Object, Subject)
        )
}

/// "Payments to me" and "payments from me". Pronouns and numbers recur freely, so they are not paired off.
fn turns_around(a: &[Word], b: &[Word]) -> bool {
    a.iter().filter(|word| !word.is_topic()).any(|word| {
        let roles = || {
            b.iter()
                .filter(|other| other.stem == word.stem)
                .map(|other| other.role)
        };
        matches!(word.role, Role::Source | Role::Goal)
            && roles().any(|role| are_opposite(word.role, role))
            && roles().all(|role| role != word.role)
    })
}

/// "Who was the mayor" and "who is the mayor". In a looser rephrasing the tense often changes by the way.
fn is_past_of(a: &[Word], b: &[Word]) -> bool {
    let tenses =
        |words| [Kind::Past, Kind::Present].map(|tense| stems(words, tense).next().is_some());
    a.len() == b.len() && tenses(a) == [true, false] && tenses(b) == [false, true]
}

/// "Do I owe you" and "do you owe me".
fn persons_swap(a: &[Word], b: &[Word]) -> bool {
    let first_two = |words| {
        let mut persons = stems(words, Kind::Person);
        let first = persons.next()?;
        Some((first, persons.find(|&person| person != first)?))
    };
    first_two(a).is_some_and(|(first, second)| first_two(b) == Some((second, first)))
}

/// "The cheapest laptop" and "the best laptop": a light word may be left out, but not replaced by a topic.
fn replaces_a_light_word(a: &[Word], b: &[Word]) -> bool {
    let around = |words: &[Word], i: usize| {
        [i.wrapping_sub(1), i + 1].map(|i| words.get(i).map(|word| word.stem))
    };
    let light: Vec<_> = (0..b.len())
        .filter(|&j| b[j].kind == Kind::Light && !contains(a, &b[j]))
        .map(|j| around(b, j))
        .collect();
    (0..a.len()).any(|i| a[i].is_topic() && !contains(b, &a[i]) && light.contains(&around(a, i)))
}

/// The places in `a` and in `b` of the topic words that both have, in `a`'s order. A repeated word's occurrences pair off in turn.
fn counterparts(a: &[Word], b: &[Word]) -> Vec<(usize, usize)> {
    let mut taken = vec![false; b.len()];
    let mut claim = |word: &Word| {
        let j = (0..b.len()).find(|&j| !taken[j] && b[j].is_topic() && b[j].stem == word.stem)?;
        taken[j] = true;
        Some(j)
    };
    a.iter()
        .enumerate()
        .filter(|(_, word)| word.is_topic())
        .filter_map(|(i, word)| Some((i, claim(word)?)))
        .collect()
}

/// Whether two things change sides around a word ("A to B", "dog bites man") or around each other.
///
/// A phrase that merely moves ("In Rust, how do I ...") crosses such a word in one direction only.
fn is_reversed(a: &[Word], b: &[Word]) -> bool {
    let shared = counterparts(a, b);
    let neighbours_swap = shared
        .windows(2)
        .any(|pair| pair[0].0 + 1 == pair[1].0 && pair[1].1 + 1 == pair[0].1);
    neighbours_swap
        || a.iter().enumerate().any(|(i, pivot)| {
            // "Tap water and spring water" may change places, but a number or a preposition binds across an "and".
            let binds = matches!(pivot.kind, Kind::Literal | Kind::Link | Kind::Pinned);
            let ends_reach = |word: &Word| word.kind == Kind::Join && !binds;
            let start = a[..=i].iter().rposition(ends_reach).unwrap_or(0);
            let end = a[i..]
                .iter()
                .position(ends_reach)
                .map_or(a.len(), |after| i + after);
            let in_b = |places: Range<usize>| {
                shared
                    .iter()
                    .filter(move |place| places.contains(&place.0))
                    .map(|place| place.1)
            };
            let crossing = in_b(i + 1..end).min().zip(in_b(start..i).max());
            crossing.is_some_and(|(first, last)| (first + 1..last).any(|j| b[j].stem == pivot.stem))
        })
}

/// Vectors put "paris" near "rome" and "enable" near "disable", and in a long prompt one word barely moves them.
fn is_substituted(a: &[Word], b: &[Word]) -> bool {
    let (ours, theirs) = (gaps(a, b), gaps(b, a));
    let words = |gaps: &[Gap]| gaps.iter().map(|gap| gap.words).sum::<usize>();
    (words(&ours) == 1 && words(&theirs) == 1)
        || ours
            .iter()
            .any(|our| theirs.iter().any(|their| our.between == their.between))
}

/// A run of topic words that the other prompt lacks, between two that it has or an end of the prompt.
struct Gap {
    between: (Option<u32>, Option<u32>),
    words: usize,
}

fn gaps(a: &[Word], b: &[Word]) -> Vec<Gap> {
    let mut gaps = Vec::new();
    let (mut left, mut words) = (None, 0);
    for word in a
        .iter()
        .filter(|word| word.is_topic())
        .map(Some)
        .chain([None])
    {
        if word.is_some_and(|word| !contains(b, word)) {
            words += 1;
            continue;
        }
        let right = word.map(|word| word.stem);
        if words > 0 {
            gaps.push(Gap {
                between: (left, right),
                words,
            });
        }
        (left, words) = (right, 0);
    }
    gaps
}
