//! What a prompt's words say that its vector blurs, kept as hashes so that the prompt need not be.

mod english;
mod korean;
mod tokens;

use serde::{Deserialize, Serialize};
use tokens::Shape;

/// Comparing two wordings takes more than linear time, and a longer prompt is seldom a rephrasing.
pub(crate) const MAX_WORDS: usize = 256;

/// How much it matters that a word is in one prompt and not in the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Grammar: "the", "be".
    Filler,
    /// A word whose two sides may change places: "and", "or".
    Join,
    /// "is", "does", "will".
    Present,
    /// "was", "did".
    Past,
    /// A word that sets two things in order: "to", "than".
    Link,
    /// "what", "how".
    Question,
    /// "I", "your", "she".
    Person,
    /// "my" or "your" with no "I" or "you" before it. "How do I wash my car" is "how do you wash your car", but
    /// "what is my name" is not "what is your name".
    Owner,
    /// Comes and goes between rephrasings: "best", "way", "explain".
    Light,
    Content,
    Name,
    /// Turns the question around or moves it in time: "not", "least", "tomorrow".
    Pinned,
    /// A number or a symbol.
    Literal,
}

/// The part that a preposition, a particle or a negation gives a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    None,
    Source,
    Goal,
    Subject,
    Object,
    Negated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Word {
    /// Shared by a word's inflections and its plainest synonyms.
    pub stem: u32,
    /// As spelled, but for case and a plural "s": stemming would make "Julie" of "July".
    pub spelling: u32,
    pub kind: Kind,
    pub role: Role,
}

impl Word {
    fn new(stem: &str, spelling: &str, kind: Kind, role: Role) -> Self {
        let hash = |text: &str| xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32;
        Self {
            stem: hash(stem),
            spelling: hash(spelling),
            kind,
            role,
        }
    }

    fn verbatim(text: &str, kind: Kind) -> Self {
        Self::new(text, text, kind, Role::None)
    }

    /// Whether the word says what the prompt is about.
    pub fn is_topic(&self) -> bool {
        matches!(self.kind, Kind::Content | Kind::Name)
    }
}

/// Whether `words` has `word` in any inflection.
pub(crate) fn contains(words: &[Word], word: &Word) -> bool {
    words.iter().any(|other| other.stem == word.stem)
}

/// The words of `prompt`, or `None` if it has none or too many.
pub(crate) fn read(prompt: &str) -> Option<Vec<Word>> {
    let tokens = tokens::split(prompt);
    // In a prompt typed all in capitals, they mark no names.
    let cased = !prompt.is_ascii() || prompt.chars().any(char::is_lowercase);
    let mut english = english::Reader::new(cased);
    let mut words = Vec::with_capacity(tokens.len());
    for (place, token) in tokens.iter().enumerate() {
        words.push(match token.shape {
            Shape::Literal => english.literal(token),
            Shape::Hangul => korean::word(&token.text),
            Shape::Ideograph => Word::verbatim(&token.text, ideograph_kind(&token.text)),
            Shape::Letters => english.word(token, tokens.get(place + 1)),
        });
        words.extend(english::contracted_verb(token));
    }
    (1..=MAX_WORDS).contains(&words.len()).then_some(words)
}

fn ideograph_kind(ideograph: &str) -> Kind {
    if "〇零一二两三四五六七八九十百千万亿億半".contains(ideograph) {
        Kind::Literal
    } else if "不没沒无無非未别別".contains(ideograph) {
        Kind::Pinned
    } else {
        Kind::Content
    }
}

/// Whether `word` is among the space-separated `words`.
fn listed(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}
