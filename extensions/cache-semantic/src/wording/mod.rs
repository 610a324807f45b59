//! Reads a prompt as a sequence of words in a standard form, which the matcher then aligns with another's.
//!
//! A word that no rule knows stays as it is and has to recur, so a gap in the rules costs a hit and never
//! gives a wrong answer.

mod english;
mod korean;
mod phrases;
mod tokens;

use serde::{Deserialize, Serialize};
use tokens::{Shape, Token};

/// A longer prompt is seldom a rephrasing, and its words would crowd the index.
const MAX_WORDS: usize = 256;

/// In English, then the plainest in German, French, Spanish, Portuguese, Italian, Dutch, Polish, Russian,
/// Korean and Chinese.
const NEGATIONS: &str = "not no never without nor neither none nobody nothing nowhere non except \
    nicht kein keine keinen nie ohne pas sans jamais nunca não sem senza niet geen zonder bez не нет без \
    안 못 不 没 沒 无 無 非 未";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Plain,
    /// The other prompt may lack the word, as it may an article.
    Optional,
    /// The word's two sides may change places: "and", "or".
    Conjunction,
    Negation,
    /// A number, a symbol or a quotation.
    Literal,
}

/// A word in its standard form.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub text: String,
    /// What the prompt adds to `text`, if it says: the capitals of "MB", or which article it is. Two terms with
    /// the same text differ if both have a variant and the variants differ.
    pub variant: Option<String>,
    pub kind: Kind,
    starts_clause: bool,
}

impl Term {
    fn new(text: &str, kind: Kind) -> Self {
        Self {
            text: text.into(),
            variant: None,
            kind,
            starts_clause: false,
        }
    }

    /// Whether the prompt gave the word a capital that its place in the sentence does not explain.
    pub fn has_capital(&self) -> bool {
        let spelling = self.variant.as_ref();
        spelling.is_some_and(|spelling| spelling.contains(char::is_uppercase))
    }

    fn word(text: &str) -> Self {
        let kind = match text {
            "and" | "or" | "vs" | "versus" => Kind::Conjunction,
            _ if listed(NEGATIONS, text) => Kind::Negation,
            _ => Kind::Plain,
        };
        Self::new(text, kind)
    }
}

/// A [`Term`] as hashes, so that the index holds no prompt in clear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Word {
    pub text: u32,
    pub variant: Option<u32>,
    pub kind: Kind,
}

/// The words of `prompt`, or `None` if it has none or too many.
pub(crate) fn read(prompt: &str) -> Option<Vec<Word>> {
    let hash = |text: &str| xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32;
    let words = terms(prompt)?.into_iter().map(|term| Word {
        text: hash(&term.text),
        variant: term.variant.as_deref().map(hash),
        kind: term.kind,
    });
    Some(words.collect())
}

/// As [`read`], but in clear.
pub(crate) fn terms(prompt: &str) -> Option<Vec<Term>> {
    let tokens = tokens::split(prompt);
    if tokens.len() > MAX_WORDS {
        return None;
    }
    let is_cased = prompt.chars().any(char::is_lowercase) && prompt.chars().any(char::is_uppercase);
    let previous = [None].into_iter().chain(tokens.iter().map(Some));
    let terms = tokens
        .iter()
        .zip(previous)
        .map(|(token, previous)| term(token, previous, is_cased));
    let terms = korean::standardize(english::standardize(terms.collect()));
    let has_subject = terms.iter().any(|term| term.kind != Kind::Optional);
    has_subject.then_some(terms)
}

/// Capitals say nothing in a prompt that is typed all in one case, which is when `is_cased` is false.
fn term(token: &Token, previous: Option<&Token>, is_cased: bool) -> Term {
    let lower = token.text.to_lowercase();
    let mut term = match token.shape {
        Shape::Literal => Term::new(&token.text, Kind::Literal),
        _ if "〇零一二两三四五六七八九十百千万亿億半".contains(&lower) => {
            Term::new(&lower, Kind::Literal)
        }
        _ => Term::word(&lower),
    };
    if token.shape == Shape::Letters {
        let follows_number = previous.is_some_and(|token| token.text.ends_with(char::is_numeric));
        let may_be_unit = follows_number && lower.len() <= 4 && !listed("am pm", &lower);
        let has_inner_capital = token.text.chars().skip(1).any(char::is_uppercase);
        let is_capital_by_rule = !has_inner_capital
            && (token.starts_sentence || lower == "i" || lower.starts_with("i'"));
        if (may_be_unit && !token.starts_clause) || (is_cased && !is_capital_by_rule) {
            term.variant = Some(token.text.clone());
        }
    }
    term.starts_clause = token.starts_clause;
    term
}

/// Whether `word` is among the space-separated `words`.
pub(crate) fn listed(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}
