//! Forgetting and regenerating one answer, and shadow mode.

use std::sync::Arc;

use cache_runtime::Cache;
use cache_runtime::testing::TestCache;
use cache_semantic::{Global, SemanticCache, Source};
use parking_lot::Mutex;

use crate::support::*;

const OTHER: &str = "Where is my order?";

async fn filled() -> App {
    let app = App::new(Blind::default());
    for prompt in [PROMPT, REPHRASED, OTHER] {
        app.ask(Global, prompt, "old").await;
    }
    app
}

#[tokio::test]
async fn a_regenerated_answer_replaces_the_old_one_for_every_rephrasing() {
    for regenerated in [PROMPT, REPHRASED, REPHRASED_AGAIN] {
        let app = filled().await;
        let model = || async { anyhow::Ok("new".to_owned()) };
        let answer = app.answers.regenerate(Global, "model", regenerated, model);
        assert_eq!(app.cache.scope(answer).await.unwrap().source, Source::Miss);
        for prompt in [PROMPT, REPHRASED, REPHRASED_AGAIN] {
            assert_eq!(app.ask(Global, prompt, "unused").await.value, "new");
        }
        assert_eq!(app.ask(Global, OTHER, "unused").await.value, "old");
    }
}

#[tokio::test]
async fn an_answer_that_is_regenerated_in_a_request_is_stored_for_its_whole_ttl() {
    let cache = TestCache::new();
    let app = App {
        cache: Cache::clone(&cache),
        ..App::new(Blind::default())
    };
    app.ask(Global, PROMPT, "old").await;
    let model = || async { anyhow::Ok("new".to_owned()) };
    let answer = app.answers.regenerate(Global, "model", PROMPT, model);
    app.cache.scope(app.cache.request(answer)).await.unwrap();
    cache.advance(HOUR / 2);
    assert_eq!(app.ask(Global, REPHRASED, "unused").await.value, "new");
}

#[tokio::test]
async fn a_forgotten_answer_is_gone_for_every_rephrasing() {
    for forgotten in [PROMPT, REPHRASED, REPHRASED_AGAIN] {
        for prompt in [PROMPT, REPHRASED, REPHRASED_AGAIN] {
            let app = filled().await;
            let forget = app.answers.forget(Global, "model", forgotten);
            app.cache.scope(forget).await.unwrap();
            assert_eq!(app.ask(Global, prompt, "new").await.value, "new");
            assert_eq!(app.ask(Global, OTHER, "unused").await.value, "old");
        }
    }
}

#[tokio::test]
async fn shadow_mode_serves_nothing_and_reports_what_it_would_have() {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = reports.clone();
    let answers = SemanticCache::builder(Blind::default(), HOUR).shadow(move |hit| {
        let report = format!("{}: {} for {}", hit.prompt, hit.cached.value, hit.fresh);
        sink.lock().push(report);
    });
    let app = App::with(answers.build());
    for (prompt, fresh) in [(PROMPT, "a"), (PROMPT, "b"), (REPHRASED, "c"), (OTHER, "d")] {
        let answer = app.ask(Global, prompt, fresh).await;
        assert_eq!((&*answer.value, answer.source), (fresh, Source::Miss));
    }
    let expected = [
        format!("{PROMPT}: a for b"),
        format!("{REPHRASED}: a for c"),
    ];
    assert_eq!(*reports.lock(), expected);
    let counts = app.answers.counts();
    assert_eq!((counts.exact, counts.semantic, counts.misses), (1, 1, 2));
}
