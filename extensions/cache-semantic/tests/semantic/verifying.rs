use cache_semantic::{Embedder, Error, Global, Matcher, SemanticCache, Source};

use crate::support::*;

/// `PROMPT` with n more question marks leans away from it by n tenths, each in a direction of its own. So it
/// has a cosine of 1 / √(1 + (n/10)²) with `PROMPT`, and a lower one with all the others.
struct Leaning;

impl Embedder for Leaning {
    fn id(&self) -> &str {
        "leaning"
    }

    async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
        let (marks, mut vector) = (text.len() - PROMPT.len(), vec![0.0; 16]);
        vector[marks] = marks as f32 / 10.0;
        vector[0] = 1.0;
        Ok(Some(vector))
    }
}

fn leaning(marks: usize) -> String {
    format!("{PROMPT}{}", "?".repeat(marks))
}

async fn app(threshold: f32, share: f64) -> App {
    let app = App::with(
        SemanticCache::builder(Leaning, HOUR)
            .matcher(Matcher::new(threshold))
            .verify(share, String::eq)
            .build(),
    );
    app.ask(Global, PROMPT, "cached").await;
    app
}

/// Whether the cache answers when the model cannot, which shows what it would serve without a check.
async fn serves(app: &App, marks: usize) -> bool {
    app.cache
        .scope(
            app.answers
                .ask(Global, "model", &leaning(marks), || async { Err(()) }),
        )
        .await
        .is_ok()
}

#[tokio::test]
async fn a_checked_hit_returns_the_models_answer() {
    let checked = app(0.8, 1.0).await.ask(Global, &leaning(1), "fresh").await;
    assert_eq!((&*checked.value, checked.source), ("fresh", Source::Miss));
}

#[tokio::test]
async fn an_entry_that_was_wrong_serves_only_closer_prompts() {
    let app = app(0.8, 1.0).await;
    assert!(serves(&app, 6).await);
    app.ask(Global, &leaning(5), "something else").await;
    assert!(!serves(&app, 6).await);
    assert!(serves(&app, 4).await);
}

#[tokio::test]
async fn an_entry_that_was_right_three_times_serves_further_prompts() {
    let app = app(0.99, 0.0).await;
    for marks in [7, 6, 5] {
        assert!(!serves(&app, 4).await);
        app.ask(Global, &leaning(marks), "cached").await;
    }
    assert!(serves(&app, 4).await);
    assert!(!serves(&app, 8).await);
}
