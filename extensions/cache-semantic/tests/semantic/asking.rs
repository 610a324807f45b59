use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::{Cache, CacheKey, bypass, cacheable, depends_on, evicts};
use cache_semantic::{Embedder, Error, Global, Matcher, SemanticCache, Source};
use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn the_caller_can_tell_a_miss_an_exact_hit_and_a_semantic_hit() {
    let embedder = Blind::default();
    let app = App::new(embedder.clone());
    assert_eq!(app.ask(Global, PROMPT, "first").await.source, Source::Miss);
    let exact = app.ask(Global, PROMPT, "second").await;
    assert_eq!((&*exact.value, exact.source), ("first", Source::Exact));
    assert_eq!(embedder.calls.load(SeqCst), 1);

    for _ in 0..2 {
        let similar = app.ask(Global, REPHRASED, "third").await;
        assert_eq!(similar.value, "first");
        assert!(matches!(
            similar.source,
            Source::Semantic {
                score: 0.99..,
                prompt: None,
                ..
            }
        ));
        assert_eq!(embedder.calls.load(SeqCst), 2);
    }
}

#[tokio::test]
async fn no_answer_leaves_its_scope() {
    let app = App::new(Blind::default());
    app.ask((Tenant(1), User(1)), PROMPT, "secret").await;
    for prompt in [PROMPT, REPHRASED] {
        assert_eq!(
            app.ask((Tenant(1), User(2)), prompt, "own").await.value,
            "own"
        );
        assert_eq!(
            app.ask((Tenant(2), User(1)), prompt, "own").await.value,
            "own"
        );
        assert_eq!(app.ask(Tenant(1), prompt, "own").await.value, "own");
        assert_eq!(app.ask(Global, prompt, "own").await.value, "own");
        assert_eq!(
            app.ask((User(1), Tenant(1)), prompt, "own").await.value,
            "secret"
        );
    }
}

#[tokio::test]
async fn the_exact_part_has_to_be_equal() {
    let answers = SemanticCache::new(Blind::default(), HOUR);
    let cache = Cache::memory();
    for (number, exact) in [
        ("small", "Be brief."),
        ("large", "Be brief."),
        ("small", "Be rude."),
    ]
    .into_iter()
    .enumerate()
    {
        for prompt in [REPHRASED, PROMPT] {
            let answer = cache
                .scope(answers.ask(Global, exact, prompt, || async { anyhow::Ok(number) }))
                .await;
            assert_eq!(answer.unwrap().value, number);
        }
    }
}

#[tokio::test]
async fn exact_parts_of_different_types_share_no_answers() {
    #[derive(CacheKey)]
    struct Summarize;
    #[derive(CacheKey)]
    struct Translate;

    let (cache, answers) = (Cache::memory(), SemanticCache::new(Blind::default(), HOUR));
    for prompt in [PROMPT, REPHRASED] {
        let summary = answers.ask(Global, Summarize, prompt, || async { anyhow::Ok(1) });
        assert_eq!(cache.scope(summary).await.unwrap().value, 1);
        let translation = answers.ask(Global, Translate, prompt, || async { anyhow::Ok(2) });
        assert_eq!(cache.scope(translation).await.unwrap().value, 2);
    }
}

#[tokio::test]
async fn a_cache_with_a_shorter_ttl_is_not_given_anothers_answers() {
    let long = App::new(Blind::default());
    let short = App {
        cache: long.cache.clone(),
        answers: SemanticCache::new(Blind::default(), HOUR / 2),
    };
    long.ask(Global, PROMPT, "long").await;
    assert_eq!(short.ask(Global, PROMPT, "short").await.value, "short");
}

#[tokio::test]
async fn staleness_sampling_does_not_ask_the_model() {
    let app = App {
        cache: Cache::builder().sample(1.0).connect_lazy().unwrap(),
        answers: SemanticCache::new(Blind::default(), HOUR),
    };
    let calls = AtomicUsize::new(0);
    let model = || async { anyhow::Ok(calls.fetch_add(1, SeqCst).to_string()) };
    for prompt in [PROMPT, PROMPT, REPHRASED, REPHRASED] {
        let answer = app.answers.ask(Tenant(1), (), prompt, model);
        assert_eq!(app.cache.scope(answer).await.unwrap().value, "0");
    }
    assert_eq!(calls.load(SeqCst), 1);
}

#[tokio::test]
async fn an_eviction_ends_exact_and_semantic_hits_of_its_clusters_only() {
    #[evicts(Tenant(tenant))]
    async fn edit(tenant: u64) {}

    let app = App::new(Blind::default());
    for prompt in [PROMPT, REPHRASED, REPHRASED_AGAIN] {
        let scope = User(fastrand::u64(..));
        for tenant in [1, 2] {
            app.ask((Tenant(tenant), &scope), PROMPT, "old").await;
            app.ask((Tenant(tenant), &scope), REPHRASED, "unused").await;
        }
        app.cache.scope(edit(1)).await;
        assert_eq!(
            app.ask((Tenant(1), &scope), prompt, "new").await.value,
            "new"
        );
        assert_eq!(
            app.ask((Tenant(2), &scope), prompt, "new").await.value,
            "old"
        );
    }
}

#[tokio::test]
async fn an_answer_that_raced_an_eviction_is_not_served() {
    let app = App::new(Blind::default());
    let model = || async {
        app.cache.evict(Tenant(1)).await?;
        anyhow::Ok("old".to_owned())
    };
    app.cache
        .scope(app.answers.ask(Tenant(1), "model", PROMPT, model))
        .await
        .unwrap();
    assert_eq!(app.ask(Tenant(1), REPHRASED, "new").await.value, "new");
}

#[tokio::test]
async fn a_semantic_hit_and_the_entry_around_it_inherit_what_the_answer_depends_on() {
    #[cacheable(cluster = none, ttl = "1h", skip(app, fresh))]
    async fn page(app: &App, fresh: &str) -> String {
        app.ask(Tenant(1), REPHRASED, fresh).await.value
    }

    let answers = SemanticCache::builder(Blind::default(), HOUR).shareable::<User>();
    let app = App::with(answers.build());
    let model = || async {
        depends_on(User(9));
        anyhow::Ok("old".to_owned())
    };
    app.cache
        .scope(app.answers.ask(Tenant(1), "model", PROMPT, model))
        .await
        .unwrap();
    assert_eq!(app.cache.scope(page(&app, "unused")).await, "old");
    app.cache.evict(User(9)).await.unwrap();
    assert_eq!(app.cache.scope(page(&app, "new")).await, "new");
}

#[tokio::test]
async fn a_semantic_hit_does_not_extend_an_answers_life() {
    let ttl = Duration::from_secs(2);
    let app = App::with(SemanticCache::new(Blind::default(), ttl));
    app.ask(Global, PROMPT, "old").await;
    tokio::time::sleep(ttl / 2).await;
    // On a stalled machine this is already a miss, and the rest holds all the same.
    app.ask(Global, REPHRASED, "new").await;
    tokio::time::sleep(ttl / 2 + Duration::from_millis(50)).await;
    assert_eq!(app.ask(Global, REPHRASED, "new").await.value, "new");
}

#[tokio::test]
async fn concurrent_callers_share_one_embedding_and_one_model_call() {
    let embedder = Blind::default();
    let (app, calls) = (App::new(embedder.clone()), AtomicUsize::new(0));
    let model = || async {
        tokio::task::yield_now().await;
        anyhow::Ok(calls.fetch_add(1, SeqCst).to_string())
    };
    let answers = app
        .cache
        .scope(join_all(
            (0..20).map(|_| app.answers.ask(Global, (), PROMPT, model)),
        ))
        .await;
    let misses = answers
        .into_iter()
        .filter(|answer| answer.as_ref().unwrap().source == Source::Miss);
    assert_eq!(
        (
            misses.count(),
            calls.load(SeqCst),
            embedder.calls.load(SeqCst)
        ),
        (1, 1, 1)
    );
}

#[tokio::test]
async fn a_call_can_be_spawned() {
    let app = App::new(Blind::default());
    let spawned = tokio::spawn(async move { app.ask(Tenant(1), PROMPT, "answer").await });
    assert_eq!(spawned.await.unwrap().value, "answer");
}

#[tokio::test]
async fn the_models_error_is_returned_and_not_cached() {
    let app = App::new(Blind::default());
    let failed = app
        .cache
        .scope(
            app.answers
                .ask(Global, "model", PROMPT, || async { Err("overloaded") }),
        )
        .await;
    assert_eq!(failed, Err("overloaded"));
    assert_eq!(
        app.ask(Global, REPHRASED, "answer").await.source,
        Source::Miss
    );
}

#[tokio::test]
async fn nothing_is_embedded_where_nothing_is_cached() {
    let embedder = Blind::default();
    bypass(App::new(embedder.clone()).ask(Global, PROMPT, "answer")).await;
    App {
        cache: Cache::disabled(),
        ..App::new(embedder.clone())
    }
    .ask(Global, PROMPT, "answer")
    .await;
    assert_eq!(embedder.calls.load(SeqCst), 0);
}

#[tokio::test]
async fn a_failing_embedder_leaves_exact_hits() {
    struct Faulty(u8);

    impl Embedder for Faulty {
        fn id(&self) -> &str {
            "faulty"
        }

        async fn embed(&self, _: &str) -> Result<Option<Vec<f32>>, Error> {
            match self.0 {
                0 => Err(Error::Embed("down".into())),
                1 => Ok(Some(vec![f32::NAN, 1.0])),
                2 => Ok(Some(vec![0.0; 8])),
                3 => Ok(Some(Vec::new())),
                _ => std::future::pending().await,
            }
        }
    }

    for fault in 0..5 {
        let app = App::with(
            SemanticCache::builder(Faulty(fault), HOUR)
                .embed_timeout(Duration::from_millis(10))
                .build(),
        );
        app.ask(Global, PROMPT, "answer").await;
        assert_eq!(
            app.ask(Global, PROMPT, "answer").await.source,
            Source::Exact
        );
        assert_eq!(
            app.ask(Global, REPHRASED, "answer").await.source,
            Source::Miss
        );
    }
}

#[tokio::test]
async fn a_very_long_prompt_matches_only_exactly() {
    let app = App::new(Blind::default());
    let preamble = "word ".repeat(300);
    assert!(
        !app.matches(
            &format!("{preamble}{PROMPT}"),
            &format!("{preamble}{REPHRASED}")
        )
        .await
    );
    let huge = "word ".repeat(1 << 20);
    app.ask(Global, &huge, "answer").await;
    assert_eq!(app.ask(Global, &huge, "answer").await.source, Source::Exact);
}

#[tokio::test]
async fn meaning_does_not_drift_from_hit_to_hit() {
    let angle = |text: &str| {
        [PROMPT, REPHRASED, REPHRASED_AGAIN]
            .iter()
            .position(|&known| known == text)
            .unwrap() as f32
            * 0.35
    };
    let app = App::with(
        SemanticCache::builder(Angles(angle), HOUR)
            .matcher(Matcher::cautious())
            .build(),
    );
    app.ask(Global, PROMPT, "first").await;
    assert!(is_semantic(&app.ask(Global, REPHRASED, "second").await));
    assert_eq!(
        app.ask(Global, REPHRASED_AGAIN, "third").await.source,
        Source::Miss
    );
}

#[tokio::test]
async fn a_full_scope_forgets_its_oldest_vectors() {
    let app = App::with(
        SemanticCache::builder(Blind::default(), HOUR)
            .max_entries(3)
            .build(),
    );
    for order in 0..4 {
        app.ask(Global, &format!("Where is order {order}?"), "answer")
            .await;
    }
    assert!(is_semantic(
        &app.ask(Global, "where is order 1", "answer").await
    ));
    assert_eq!(
        app.ask(Global, "Where is order 0?", "answer").await.source,
        Source::Exact
    );
    assert_eq!(
        app.ask(Global, "where is order 0", "answer").await.source,
        Source::Miss
    );
}

#[tokio::test]
async fn a_full_process_forgets_the_scopes_least_recently_asked() {
    let app = App::with(
        SemanticCache::builder(Blind::default(), HOUR)
            .index_capacity(64 << 10)
            .build(),
    );
    for user in 0..200 {
        app.ask(User(user), PROMPT, "answer").await;
    }
    assert!(is_semantic(&app.ask(User(199), REPHRASED, "answer").await));
    assert_eq!(
        app.ask(User(0), REPHRASED, "answer").await.source,
        Source::Miss
    );
}

#[tokio::test]
async fn the_nearest_of_many_entries_is_served() {
    /// A random direction for each last word, and a little noise for the rest.
    struct Scattered;

    impl Embedder for Scattered {
        fn id(&self) -> &str {
            "scattered"
        }

        async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
            let mut topic =
                fastrand::Rng::with_seed(text.rsplit(' ').next().unwrap().parse().unwrap());
            let mut noise = fastrand::Rng::with_seed(u64::MAX - text.len() as u64);
            Ok(Some(
                (0..384)
                    .map(|_| topic.f32() - 0.5 + 0.3 * (noise.f32() - 0.5))
                    .collect(),
            ))
        }

        fn matcher(&self) -> Matcher {
            Matcher::new(0.85)
        }
    }

    let app = App::new(Scattered);
    for topic in 0..600 {
        app.ask(
            Global,
            &format!("explain topic {topic}"),
            &topic.to_string(),
        )
        .await;
    }
    for topic in (0..600).step_by(20) {
        assert_eq!(
            app.ask(Global, &format!("please explain topic {topic}"), "miss")
                .await
                .value,
            topic.to_string()
        );
    }
}
