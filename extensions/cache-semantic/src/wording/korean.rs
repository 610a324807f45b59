//! Rewrites Korean to a standard form by its particles and endings. Those that are not listed have to recur.

use super::{Kind, Term, listed};

/// The particles that speech leaves out, each with the case that it marks. Those of direction are not here.
const PARTICLES: &[(&str, Option<&str>)] = &[
    ("을 를", Some("object")),
    ("이 가", Some("subject")),
    ("은 는 의", None),
];

/// These endings differ only in politeness.
const POLITE_ENDINGS: &str = "인가요 입니까 이에요 예요 이야 습니까 나요 어요 아요";

/// These words ask for instructions, from whichever place in the sentence.
const HOW_TO: &str = "어떻게 방법 방법을 방법은";
/// A request for instructions means the same with any of these endings on its verb.
const HOW_TO_ENDINGS: &str = "하려면 하나요 합니까 하는 해야 하죠 해요 려면 나요 는";
/// A request for instructions means the same without these words.
const HOW_TO_FILLERS: &str = "해야 하나요 합니까 해요 하죠 알려줘 알려주세요";

/// The first of each row stands for the rest.
const SYNONYMS: &[&str] = &[
    "변경 바꾸 바꿔",
    "삭제 지우 지워",
    "구매 구입",
    "비밀번호 비번",
    "어디 어디야",
    "얼마 얼마야",
    "무엇 뭐 뭐야 뭔가요",
    "어때 어때요 어떤가요",
];

pub(super) fn standardize(mut terms: Vec<Term>) -> Vec<Term> {
    let is_how_to = terms.iter().any(|term| listed(HOW_TO, &term.text));
    terms.retain(|term| {
        let text = &term.text;
        let is_frame = listed(HOW_TO, text) || listed(HOW_TO_FILLERS, text);
        !(listed("좀 혹시", text) || (is_how_to && is_frame))
    });
    let endings = if is_how_to {
        HOW_TO_ENDINGS
    } else {
        POLITE_ENDINGS
    };
    for term in &mut terms {
        if term.text.starts_with(|c| ('가'..='힣').contains(&c)) {
            standardize_word(term, endings);
        }
    }
    terms.extend(is_how_to.then(|| Term::word("방법")));
    terms
}

fn standardize_word(term: &mut Term, endings: &str) {
    if ["않", "없", "못", "아니", "안되", "안돼", "불가"]
        .iter()
        .any(|part| term.text.contains(part))
    {
        term.kind = Kind::Negation;
    }
    let with_particle = || {
        // Many nouns of two syllables end like a particle, as 회의 and 가을 do.
        PARTICLES
            .iter()
            .find_map(|&(particles, case)| Some((without_suffix(&term.text, particles, 2)?, case)))
    };
    let (stem, case) = without_suffix(&term.text, endings, 1)
        .map(|stem| (stem, None))
        .or_else(with_particle)
        .unwrap_or((&term.text, None));
    let synonyms = SYNONYMS.iter().find(|row| listed(row, stem));
    let standard = synonyms.and_then(|row| row.split(' ').next());
    term.text = standard.unwrap_or(stem).into();
    term.variant = case.map(Into::into);
}

/// `word` without the first of `suffixes` that leaves at least `syllables`.
fn without_suffix<'a>(word: &'a str, suffixes: &str, syllables: usize) -> Option<&'a str> {
    suffixes
        .split(' ')
        .filter_map(|suffix| word.strip_suffix(suffix))
        .find(|stem| stem.chars().count() >= syllables)
}
