use std::sync::Arc;
use std::time::Duration;

use cache_semantic::{Error, Global, Judge, SemanticCache, Source};
use parking_lot::Mutex;

use crate::support::*;

const LOOSE: &str = "I forgot my password and need a new one";

#[derive(Clone, Copy)]
enum Ruling {
    Same,
    Different,
    Fail,
    Hang,
}

/// Gives one ruling, and keeps the pairs that it was shown.
#[derive(Clone)]
struct Fixed(Ruling, Arc<Mutex<Vec<[String; 2]>>>);

impl Judge for Fixed {
    fn id(&self) -> &str {
        "fixed"
    }

    async fn is_same(&self, cached: &str, asked: &str) -> Result<bool, Error> {
        self.1.lock().push([cached.into(), asked.into()]);
        match self.0 {
            Ruling::Same => Ok(true),
            Ruling::Different => Ok(false),
            Ruling::Fail => Err(Error::Judge("down".into())),
            Ruling::Hang => std::future::pending().await,
        }
    }
}

async fn judged(ruling: Ruling) -> (App, Arc<Mutex<Vec<[String; 2]>>>) {
    let judge = Fixed(ruling, Arc::default());
    let answers = SemanticCache::builder(Blind::default(), HOUR)
        .judge(judge.clone())
        .judge_timeout(Duration::from_millis(10));
    let app = App::with(answers.build());
    app.ask(Global, PROMPT, "cached").await;
    (app, judge.1)
}

#[tokio::test]
async fn a_judge_sees_both_prompts_and_can_allow_a_loose_rephrasing() {
    let (app, seen) = judged(Ruling::Same).await;
    for _ in 0..2 {
        let answer = app.ask(Global, LOOSE, "fresh").await;
        assert_eq!(answer.value, "cached");
        assert!(matches!(
            answer.source,
            Source::Semantic {
                judged: true,
                prompt: None,
                ..
            }
        ));
    }
    assert_eq!(*seen.lock(), [[PROMPT, LOOSE]]);
    assert_eq!(app.answers.counts().judged, 2);
}

#[tokio::test]
async fn a_judge_is_not_asked_what_the_words_decide() {
    let (app, seen) = judged(Ruling::Same).await;
    assert!(app.matches(PROMPT, REPHRASED).await);
    for (a, b) in [
        ("What is 15% of 80?", "What is 15% of 800?"),
        ("Is it safe?", "Isn't it safe?"),
        ("Search for 'red'", "Search for 'blue'"),
        (
            "How do I move from checking to savings?",
            "How do I move from savings to checking?",
        ),
    ] {
        assert!(!app.matches(a, b).await, "{b}");
    }
    assert!(seen.lock().is_empty());
}

#[tokio::test]
async fn a_refusal_is_cached_even_if_the_model_then_fails() {
    let (app, seen) = judged(Ruling::Different).await;
    for _ in 0..2 {
        let answer = app
            .answers
            .ask(Global, "model", LOOSE, || async { Err(()) });
        assert_eq!(app.cache.scope(answer).await, Err(()));
    }
    assert_eq!(seen.lock().len(), 1);
}

#[tokio::test]
async fn a_new_answer_does_not_depend_on_the_one_that_the_judge_refused() {
    let (app, _) = judged(Ruling::Different).await;
    app.ask(Global, LOOSE, "own").await;
    let forget = app.answers.forget(Global, "model", PROMPT);
    app.cache.scope(forget).await.unwrap();
    assert_eq!(app.ask(Global, LOOSE, "unused").await.value, "own");
}

#[tokio::test]
async fn a_judge_that_fails_or_hangs_costs_only_a_miss() {
    for ruling in [Ruling::Fail, Ruling::Hang] {
        let (app, _) = judged(ruling).await;
        assert_eq!(app.ask(Global, LOOSE, "fresh").await.value, "fresh");
        assert_eq!(app.ask(Global, REPHRASED, "fresh").await.value, "cached");
    }
}
