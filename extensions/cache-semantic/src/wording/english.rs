//! English words. Those of other alphabetic languages pass through as content, which makes matching stricter.

use std::{collections::HashMap, sync::LazyLock};

use rust_stemmers::{Algorithm, Stemmer};

use super::{Kind, Role, Word, listed, tokens::Token};

const FILLERS: &str = "a an the be been being doing it its this that these those there here \
    so but if then as can could should would shall may might must have has having some any one ones someone \
    anyone somebody anybody something anything please really actually exactly just very ever also such own get got \
    whether had done";
/// The fillers that can stand for a thing, and so be where something goes or comes from.
const PRONOUNS: &str = "it this that these those there here someone anyone somebody anybody";
const JOINS: &str = "and or vs versus";
const PRESENT: &str = "is are am do does will";
const PAST: &str = "was were did";
const LINKS: &str = "of in on at to for from by with about into onto than toward towards via per";
const LIGHT: &str = "best good great top better nice way ways method methods tip tips thing things possible like know \
    tell explain describe mean means meaning main major most kind kinds type types people person use using used \
    need want go find give help suggest recommend step steps easy effective effectively all various different between \
    well hi hello hey thanks thank kindly exact common typical even seriously absolutely feel opinion idea ideas \
    technique techniques example examples take going able try trying wondering curious define definition meant \
    everyone everybody because due yet behind through provide provides look become happen happens";

/// In English, then the plainest in German, French, Spanish, Portuguese, Italian, Dutch, Polish and Russian.
const NEGATIONS: &str = "not no never without nor neither none nobody nothing nowhere non except cannot dont doesnt \
    didnt cant wont isnt arent wasnt shouldnt havent hasnt hadnt couldnt wouldnt werent mustnt neednt aint \
    nicht kein keine keinen nie ohne pas sans jamais nunca não sem senza niet geen zonder bez не нет без";
const PINNED: &str = "least less fewer worst worse bad off out first up down before after above \
    against today tomorrow yesterday tonight next last previous monday tuesday wednesday thursday friday saturday \
    sunday january february march april june july august september october november december";
const NUMBERS: &str = "zero - two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
    sixteen seventeen eighteen nineteen twenty";
const AMOUNTS: &str = "thirty forty fifty sixty seventy eighty ninety hundred thousand million billion trillion \
    dozen half twice second third fourth fifth sixth seventh eighth ninth tenth";

/// Each group counts as one word.
const SYNONYMS: &[(Kind, &str)] = &[
    (Kind::Question, "what which"),
    (Kind::Question, "how"),
    (Kind::Question, "why"),
    (Kind::Question, "when"),
    (Kind::Person, "i me my mine myself we us our ours ourselves"),
    (Kind::Person, "you your yours yourself"),
    (Kind::Person, "they them their theirs themselves"),
    (
        Kind::Light,
        "make makes making made create creates creating created",
    ),
    (
        Kind::Pinned,
        "avoid avoiding prevent preventing stop stopping",
    ),
    (Kind::Pinned, "below under"),
    (Kind::Content, "he him his himself"),
    (Kind::Content, "she her hers herself"),
    (Kind::Content, "who whom whose"),
    (Kind::Content, "affect impact consequence"),
    (Kind::Content, "app application"),
    (Kind::Content, "begin start"),
    (Kind::Content, "behavior behaviour"),
    (Kind::Content, "benefit advantage"),
    (Kind::Content, "big large"),
    (Kind::Content, "biggest largest"),
    (Kind::Content, "buy purchase"),
    (Kind::Content, "calculate compute determine"),
    (Kind::Content, "car automobile"),
    (Kind::Content, "change modify alter"),
    (Kind::Content, "cheap inexpensive"),
    (Kind::Content, "child children kid"),
    (Kind::Content, "choose pick select"),
    (Kind::Content, "color colour"),
    (Kind::Content, "company firm"),
    (Kind::Content, "cost price"),
    (Kind::Content, "delete remove erase"),
    (Kind::Content, "delicious tasty yummy"),
    (Kind::Content, "doctor physician"),
    (Kind::Content, "drawback disadvantage downside"),
    (Kind::Content, "error bug"),
    (Kind::Content, "fast quick"),
    (Kind::Content, "fastest quickest"),
    (Kind::Content, "favorite favourite"),
    (Kind::Content, "fix repair"),
    (Kind::Content, "improve enhance"),
    (Kind::Content, "increase boost raise"),
    (Kind::Content, "job occupation"),
    (Kind::Content, "learn study"),
    (Kind::Content, "legit legitimate"),
    (Kind::Content, "life lifetime"),
    (Kind::Content, "movie film"),
    (Kind::Content, "percent percentage"),
    (Kind::Content, "phone smartphone cellphone"),
    (Kind::Content, "photo picture photograph"),
    (Kind::Content, "problem issue trouble"),
    (Kind::Content, "proof evidence"),
    (Kind::Content, "reduce decrease lower"),
    (Kind::Content, "strange weird odd"),
    (Kind::Content, "strangest weirdest"),
    (Kind::Content, "understand comprehend"),
    (Kind::Content, "website site"),
];

static STEMMER: LazyLock<Stemmer> = LazyLock::new(|| Stemmer::create(Algorithm::English));

/// From a word as spelled to its kind and what it counts as.
static KNOWN: LazyLock<HashMap<String, (Kind, String)>> = LazyLock::new(|| {
    let stem = |word: &str| STEMMER.stem(word).into_owned();
    let mut known = HashMap::new();
    let lists = [
        (Kind::Filler, FILLERS),
        (Kind::Join, JOINS),
        (Kind::Present, PRESENT),
        (Kind::Past, PAST),
        (Kind::Link, LINKS),
        (Kind::Light, LIGHT),
        (Kind::Pinned, PINNED),
        (Kind::Literal, AMOUNTS),
    ];
    for (kind, words) in lists {
        known.extend(
            words
                .split(' ')
                .map(|word| (word.into(), (kind, stem(word)))),
        );
    }
    known.extend(
        NEGATIONS
            .split(' ')
            .map(|word| (word.into(), (Kind::Pinned, "not".into()))),
    );
    known.extend(
        NUMBERS
            .split(' ')
            .enumerate()
            .map(|(value, word)| (word.into(), (Kind::Literal, value.to_string()))),
    );
    for &(kind, group) in SYNONYMS {
        for word in group.split(' ') {
            let key = if kind == Kind::Content {
                stem(word)
            } else {
                word.into()
            };
            known.insert(key, (kind, group.into()));
        }
    }
    known
});

/// Reads words in order, carrying a preposition's or a negation's role to the word that it governs.
pub(super) struct Reader {
    cased: bool,
    has_asked: bool,
    has_met_person: bool,
    /// Whether the last word was one that places follow.
    expects_place: bool,
    pending: Role,
    /// The last preposition's role, for the pronouns and numbers between it and the next topic word.
    direction: Role,
}

impl Reader {
    pub fn new(cased: bool) -> Self {
        Self {
            cased,
            has_asked: false,
            has_met_person: false,
            expects_place: false,
            pending: Role::None,
            direction: Role::None,
        }
    }

    pub fn literal(&self, token: &Token) -> Word {
        Word::new(&token.text, &token.text, Kind::Literal, self.direction)
    }

    pub fn word(&mut self, token: &Token, next: Option<&Token>) -> Word {
        let lower = token.text.to_lowercase();
        let bare = if lower.ends_with("n't") {
            "not"
        } else {
            without_clitic(&lower)
        };
        let stem = STEMMER.stem(bare);
        let known = KNOWN
            .get(bare)
            .or_else(|| KNOWN.get(&*stem).filter(|(kind, _)| *kind == Kind::Content));
        let (mut kind, stem) = known.map_or((Kind::Content, &*stem), |(kind, stem)| (*kind, stem));
        if self.is_name(token, kind) {
            kind = Kind::Name;
        } else if kind == Kind::Question {
            // An opening "why" or "when" is the question itself. A later one is mostly an aside: "..., and why?"
            if !self.has_asked
                && listed("why when", bare)
                && next.is_some_and(|next| next.text != "or")
            {
                kind = Kind::Pinned;
            }
            self.has_asked = true;
        } else if kind == Kind::Person {
            if !self.has_met_person && listed("my our your their", bare) {
                kind = Kind::Owner;
            }
            self.has_met_person = true;
        } else if bare == "a" && next.is_none_or(|next| listed(LINKS, &next.text)) {
            // No article: "from a to b".
            kind = Kind::Content;
        }
        self.expects_place = listed("in at near from", bare);
        let mut word = Word::new(
            stem,
            bare.strip_suffix('s').unwrap_or(bare),
            kind,
            Role::None,
        );
        if stem == "not" {
            self.pending = Role::Negated;
        } else if word.is_topic() {
            word.role = std::mem::replace(&mut self.pending, Role::None);
            self.direction = Role::None;
        } else if kind == Kind::Link {
            self.direction = match bare {
                "from" | "by" => Role::Source,
                _ if listed("to into onto toward towards", bare) => Role::Goal,
                _ => Role::None,
            };
            if self.pending != Role::Negated {
                self.pending = self.direction;
            }
        } else if matches!(kind, Kind::Person | Kind::Owner | Kind::Literal)
            || listed(PRONOUNS, bare)
        {
            word.role = self.direction;
        }
        word
    }

    fn is_name(&self, token: &Token, kind: Kind) -> bool {
        let capitals = token.text.chars().filter(|c| c.is_uppercase()).count();
        let capitalized = capitals > 0 && !token.starts_sentence;
        // People type names in lower case too.
        let is_place = self.expects_place && kind == Kind::Content;
        is_place
            || self.cased
                && match kind {
                    Kind::Content => capitalized || capitals > 1,
                    Kind::Pinned | Kind::Literal => false,
                    // "the US", "vitamin A", "in May" and "in Go", but not every word of a title.
                    _ => {
                        capitals > 1
                            || (capitalized && listed("A May Will Go Nice Make", &token.text))
                    }
                }
    }
}

/// The verb in "who's" or "we're", which carries the tense. "France's" has none.
pub(super) fn contracted_verb(token: &Token) -> Option<Word> {
    let lower = token.text.to_lowercase();
    let verb = match lower.rsplit_once('\'')? {
        (word, "s")
            if listed(
                "who what where when why how it that there here he she",
                word,
            ) =>
        {
            "is"
        }
        (_, "re") => "are",
        (_, "m") => "am",
        (_, "ll") => "will",
        _ => return None,
    };
    Some(Word::verbatim(verb, Kind::Present))
}

/// "what's" is "what" and "France's" is "France", but "O'Brien" stays whole.
fn without_clitic(word: &str) -> &str {
    word.rsplit_once('\'')
        .filter(|(_, clitic)| listed("s re ve ll d m", clitic))
        .map_or(word, |(word, _)| word)
}
