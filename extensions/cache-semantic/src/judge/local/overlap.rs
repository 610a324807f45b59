//! What two prompts' words tell the local judge that its models overlook.

use std::collections::HashSet;

use rust_stemmers::{Algorithm, Stemmer};

use crate::wording::{self, Kind, Term, listed};

/// In a longer prompt, one difference barely moves either model.
const MAX_TERMS: usize = 64;
/// Prompts that differ in one place, by at most this many words each, are a minimal pair.
const MINIMAL_EDIT: usize = 2;

/// The models give these words little weight, though in a minimal pair they are the whole point.
const FUNCTION_WORDS: &str = "to from in on at by with for about into over under above below before after until \
    since up down off out and or can should must will may was were did all every some only more less most least \
    my your our their his her i you we they how why when where who \
    is does has have had be this that these those still yet again";

pub(super) struct Overlap {
    /// The Jaccard index of the prompts' stems. At a given cosine, a pair that shares fewer words is more likely
    /// a rephrasing than an edit.
    pub shared: f32,
    /// Whether one prompt has a capitalised word that the other lacks.
    pub lacks_a_name: bool,
}

impl Overlap {
    /// `None` for a pair that the models cannot be trusted with.
    pub fn of(a: &str, b: &str) -> Option<Self> {
        let (a, b) = (readable_terms(a)?, readable_terms(b)?);
        if is_subtle_edit(&a, &b) {
            return None;
        }
        let stemmer = Stemmer::create(Algorithm::English);
        let stem = |term: &Term| stemmer.stem(&term.text).into_owned();
        let [ours, theirs] = [&a, &b].map(|terms| terms.iter().map(stem).collect::<HashSet<_>>());
        let lacks_a_name = |terms: &[Term], stems: &HashSet<String>| {
            let mut names = terms.iter().filter(|term| term.has_capital());
            names.any(|name| !stems.contains(&stem(name)))
        };
        Some(Self {
            shared: ours.intersection(&theirs).count() as f32 / ours.union(&theirs).count() as f32,
            lacks_a_name: lacks_a_name(&a, &theirs) || lacks_a_name(&b, &ours),
        })
    }
}

/// The terms without the optional ones, if the prompt is short and has only the letters of English.
fn readable_terms(prompt: &str) -> Option<Vec<Term>> {
    let mut terms = wording::terms(prompt)?;
    terms.retain(|term| term.kind != Kind::Optional);
    let is_foreign = prompt.contains(|c: char| c.is_alphabetic() && !c.is_ascii());
    (terms.len() <= MAX_TERMS && !is_foreign).then_some(terms)
}

/// Whether the prompts are a minimal pair whose edit has only function words, as "to" against "about" does, only
/// changes capitals, or has a word that both prompts also have elsewhere, as after a shared context.
fn is_subtle_edit(a: &[Term], b: &[Term]) -> bool {
    let agree = |(x, y): &(&Term, &Term)| {
        x.text == y.text && (x.variant == y.variant || x.variant.is_none() || y.variant.is_none())
    };
    let start = a.iter().zip(b).take_while(agree).count();
    let ends = a[start..].iter().rev().zip(b[start..].iter().rev());
    let end = ends.take_while(agree).count();
    let [ours, theirs] = [a, b].map(|terms| &terms[start..terms.len() - end]);
    let edit = || ours.iter().chain(theirs);
    let recurs = |term: &Term| {
        let mut shared = a[..start].iter().chain(&a[a.len() - end..]);
        shared.any(|other| other.text == term.text)
    };
    let is_respelled = ours
        .iter()
        .map(|term| &term.text)
        .eq(theirs.iter().map(|term| &term.text));
    (1..=MINIMAL_EDIT).contains(&ours.len().max(theirs.len()))
        && (is_respelled
            || edit().any(recurs)
            || edit().all(|term| listed(FUNCTION_WORDS, &term.text)))
}
