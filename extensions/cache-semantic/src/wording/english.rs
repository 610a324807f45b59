//! Rewrites English to a standard form, in which the phrases that are known to mean the same are equal.

use super::phrases::{
    ABOUT_WORDING, COURTESIES, HOW_TO, LEAD_INS, LETTERED, OPENINGS, RECORDS, REQUESTS, SYNONYMS,
};
use super::{Kind, Term, listed};

const QUESTION_WORDS: &str = "how what which where when why who";
const AUXILIARIES: &str = "is are was were do does did has have had can could should would";
const NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve";

pub(super) fn standardize(terms: Vec<Term>) -> Vec<Term> {
    if terms.iter().any(|term| listed(ABOUT_WORDING, &term.text)) {
        return terms;
    }
    let terms: Vec<_> = terms.into_iter().flat_map(spell_out).collect();
    let clauses = terms.chunk_by(|_, next| !next.starts_clause);
    let mut clauses: Vec<_> = clauses.map(standardize_clause).collect();
    clauses.retain(|clause| !clause.is_empty());
    // "In Python, how do I sort?" becomes "How do I sort in Python?".
    if let [setting, question] = &mut clauses[..]
        && listed("in on", text_at(setting, 0))
        && listed(QUESTION_WORDS, text_at(question, 0))
    {
        std::mem::swap(setting, question);
    }
    clauses.concat()
}

/// Expands a contraction, and turns a small number into digits.
fn spell_out(term: Term) -> Vec<Term> {
    let text = term.text.as_str();
    if term.kind == Kind::Literal {
        return vec![term];
    }
    let negated = text.strip_suffix("n't").or(text.strip_suffix("nt"));
    let mut terms = match (text, text.rsplit_once('\'')) {
        ("can't" | "cant" | "cannot", _) => words("can not"),
        ("won't" | "wont", _) => words("will not"),
        ("whats", _) => words("what is"),
        _ if let Some(verb) = negated.filter(|verb| listed(AUXILIARIES, verb)) => {
            words(&format!("{verb} not"))
        }
        (_, Some((word, "s"))) if listed(QUESTION_WORDS, word) || listed("it that there", word) => {
            words(&format!("{word} is"))
        }
        (_, Some((word, "re"))) => words(&format!("{word} are")),
        (_, Some((word, "ve"))) => words(&format!("{word} have")),
        (_, Some((word, "ll"))) => words(&format!("{word} will")),
        ("i'm", _) => words("i am"),
        ("i'd", _) => words("i would"),
        _ => match NUMBERS.split(' ').position(|number| number == text) {
            // "One" is as often a pronoun.
            None | Some(1) => return vec![term],
            Some(value) => vec![Term::new(&value.to_string(), Kind::Literal)],
        },
    };
    terms[0].starts_clause = term.starts_clause;
    terms
}

fn standardize_clause(clause: &[Term]) -> Vec<Term> {
    let mut clause = without_courtesies(clause);
    replace_opening(&mut clause);
    let mut clause = replace_synonyms(&clause);
    mark_articles(&mut clause);
    // "No, cancel it" is not "no cancel it".
    if clause.last().is_some_and(|term| term.text == "no") {
        clause.push(Term::word(","));
    }
    clause
}

fn without_courtesies(clause: &[Term]) -> Vec<Term> {
    let is_courtesy = |place: usize| {
        let is_at_edge = place == 0 || place + 1 == clause.len();
        listed("please kindly", text_at(clause, place))
            && (is_at_edge || text_at(clause, place - 1) == "you")
    };
    let kept = (0..clause.len()).filter(|&place| !is_courtesy(place));
    let mut clause: Vec<_> = kept.map(|place| clause[place].clone()).collect();
    let begins_question = |next: &str| {
        listed(QUESTION_WORDS, next) || listed(AUXILIARIES, next) || listed("i my", next)
    };
    drop_opening(&mut clause, COURTESIES, |next| {
        next.is_empty() || begins_question(next)
    });
    drop_opening(&mut clause, "can you|could you|would you", |next| {
        listed(REQUESTS, next)
    });
    drop_opening(&mut clause, LEAD_INS, |next| listed(QUESTION_WORDS, next));
    clause
}

/// Removes the first of `phrases` that opens the clause and is followed by a word that `accepts` allows.
fn drop_opening(clause: &mut Vec<Term>, phrases: &str, accepts: impl Fn(&str) -> bool) {
    let length = phrases
        .split('|')
        .filter_map(|phrase| opens_with(clause, phrase))
        .find(|&length| accepts(text_at(clause, length)));
    clause.drain(..length.unwrap_or(0));
}

fn replace_opening(clause: &mut Vec<Term>) {
    let found = alternatives(OPENINGS).find_map(|(standard, phrase)| {
        let (opening, last) = phrase.split_once(" * ").unzip();
        let length = opens_with(clause, opening.unwrap_or(phrase))?;
        // In "what plan it is", the verb has a subject of its own and cannot move to the front.
        let is_noun_phrase = opening.is_some_and(|opening| opening.contains(' '))
            || listed("the my your our", text_at(clause, length));
        let ends_so = |last| clause.len() > length + 1 && text_at(clause, clause.len() - 1) == last;
        last.is_none_or(|last| is_noun_phrase && ends_so(last))
            .then_some((standard, length, last.is_some()))
    });
    if let Some((standard, length, has_last_word)) = found {
        clause.truncate(clause.len() - usize::from(has_last_word));
        clause.splice(..length, words(standard));
    }
}

fn replace_synonyms(mut rest: &[Term]) -> Vec<Term> {
    let mut clause = Vec::with_capacity(rest.len());
    while let Some(first) = rest.first() {
        let changes_record = listed("update edit", &first.text)
            && listed("my the our", text_at(rest, 1))
            && (2..5).any(|place| listed(RECORDS, text_at(rest, place)));
        let found = alternatives(SYNONYMS)
            .filter_map(|(standard, phrase)| Some((opens_with(rest, phrase)?, standard)))
            .max()
            .or(changes_record.then_some((1, "change")));
        // A capital inside a sentence makes a name or a label of the word, as in "the Start menu".
        match found.filter(|_| !first.has_capital()) {
            Some((length, standard)) => {
                clause.extend(words(standard));
                rest = &rest[length..];
            }
            None => {
                clause.push(first.clone());
                rest = &rest[1..];
            }
        }
    }
    clause
}

/// Lets the other prompt leave an article out, though not put another in its place.
///
/// A request for instructions may also leave out "my". Elsewhere the article of the last word has to stay, since
/// "What is the time?" is not "What is time?".
fn mark_articles(clause: &mut [Term]) {
    let is_how_to = opens_with(clause, HOW_TO).is_some();
    for place in 0..clause.len() {
        let (previous, next) = (
            text_at(clause, place.wrapping_sub(1)),
            text_at(clause, place + 1),
        );
        let is_before_noun = next.starts_with(char::is_alphabetic)
            && !listed("to from in on of or and is few little most", next);
        let variant = match text_at(clause, place) {
            _ if !is_before_noun || clause[place].has_capital() => continue,
            "a" if listed(LETTERED, previous) => continue,
            "a" | "an" => "a",
            "the" => "the",
            "my" if is_how_to => "my",
            _ => continue,
        };
        let is_optional = is_how_to || place + 2 < clause.len();
        clause[place] = Term {
            variant: Some(variant.into()),
            ..Term::new(
                "the",
                if is_optional {
                    Kind::Optional
                } else {
                    Kind::Plain
                },
            )
        };
    }
}

/// Each phrase of a table, after the phrase that stands for it.
fn alternatives(rows: &[&'static str]) -> impl Iterator<Item = (&'static str, &'static str)> {
    rows.iter().flat_map(|row| {
        let standard = row.split_once('|').map_or(*row, |(first, _)| first);
        row.split('|').map(move |phrase| (standard, phrase))
    })
}

/// The number of words in `phrase`, if `terms` begin with it.
fn opens_with(terms: &[Term], phrase: &str) -> Option<usize> {
    if !phrase.starts_with(text_at(terms, 0)) {
        return None;
    }
    phrase.split(' ').try_fold(0, |place, word| {
        (text_at(terms, place) == word).then_some(place + 1)
    })
}

/// The text is empty beyond either end.
fn text_at(terms: &[Term], place: usize) -> &str {
    terms.get(place).map_or("", |term| &term.text)
}

fn words(phrase: &str) -> Vec<Term> {
    phrase.split(' ').map(Term::word).collect()
}
