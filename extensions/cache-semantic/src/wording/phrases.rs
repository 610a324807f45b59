//! The English phrases that are known to mean the same.
//!
//! Each row lists phrases between `|`, and the first stands for the rest. In a phrase, `*` is the rest of the
//! clause. A row belongs here only if no ordinary question changes its answer when one phrase replaces another.

/// The standard opening of a request for instructions.
pub(super) const HOW_TO: &str = "how to";

/// These phrases count only at the start of a clause. The first phrase that fits is taken.
pub(super) const OPENINGS: &[&str] = &[
    "how to|how do i|how can i|how could i|how should i|how would i|how i can|how do we|how can we\
        |how does one|how can one|what is the best way to|what is the way to|what are the steps to\
        |what is the process to|what is the procedure to|what do i need to do to|is there a way to\
        |is there any way to|is there a way i can|i want to|i need to|i would like to",
    "can i|could i|am i able to|is it possible for me to|is it possible to",
    "can you|could you|are you able to",
    "do i have to|do i need to|must i|am i required to",
    "do you have|do you offer|do you provide",
    "how much is|how much are|what is the price of|what is the cost of|how much does * cost|how much do * cost\
        |what does * cost|how much * costs",
    "how long does|how long will",
    "when does|when will",
    "where can i|where do i|where i can",
    "what do i do|what should i do|what can i do|what to do",
    "what is the|tell me the",
    "what is your|tell me your",
    "what is|which is|what * is",
    "what are|which are|what * are",
    "where is|where * is",
    "where are|where * are",
    "what|which",
    "why|how come",
];

/// These phrases count anywhere.
pub(super) const SYNONYMS: &[&str] = &[
    "can not|am unable to|am not able to",
    "log in|sign in|login|log on",
    "log in to|sign in to|login to|log into|sign into|log on to",
    "log out|sign out|logout|log off",
    "sign up|signup",
    "set up|setup",
    "turn on|switch on|enable",
    "turn off|switch off|disable",
    "contact|get in touch with|reach out to",
    "talk to|talk with|speak to|speak with",
    "customer support|customer service",
    "opening hours|business hours|hours of operation|opening times",
    "email|e - mail",
    "wifi|wi fi",
    "app|application",
    "apps|applications",
    "begin|start",
    "big|large",
    "biggest|largest",
    "buy|purchase",
    "change|modify|alter",
    "child|kid",
    "children|kids",
    "choose|select",
    "create|make",
    "delete|remove",
    "fix|repair",
    "info|information",
    "movie|film",
    "photo|picture",
    "photos|pictures",
    "website|web site",
    "canceled|cancelled",
    "color|colour",
    "favorite|favourite",
    "license|licence",
];

/// To update or edit one of these is to change it, whereas to update a phone is not to change it.
pub(super) const RECORDS: &str =
    "address email password name username number details info information method";

/// A clause may begin with one of these before its question, or consist of one.
pub(super) const COURTESIES: &str = "hi there|hello there|hey there|hi|hello|hey|good morning|good afternoon|excuse me\
    |quick question|thanks in advance|thanks a lot|thanks|thank you very much|thank you";

/// One of these before a question word only announces the question.
pub(super) const LEAD_INS: &str = "tell me|show me|explain to me|explain|let me know|do you know|i want to know\
    |i need to know|i would like to know|i was wondering|i am wondering|i wonder";

/// "Can you" before one of these verbs is politeness. Before another it may ask about an ability.
pub(super) const REQUESTS: &str = "tell show explain describe list give let";

/// A prompt with one of these words may be about its own wording, so no phrase in it replaces another.
pub(super) const ABOUT_WORDING: &str = "translate translation spell spelled spelling pronounce define definition mean \
    means meaning synonym synonyms antonym opposite rhyme rhymes grammar grammatical grammatically proofread \
    rewrite rephrase paraphrase repeat say word words phrase sentence letters plural tense command keyword";

/// After one of these, "a" may be the letter.
pub(super) const LETTERED: &str =
    "vitamin hepatitis plan type class grade group option section series size gate terminal zone";
