//! Which answers are stored for others: none that is private or unfit.

use cache_runtime::{Cluster, Target, Targets, cacheable, depends_on};
use cache_semantic::{Global, SemanticCache, Source};
use futures_util::future::join_all;

use crate::support::*;

#[derive(Cluster)]
struct Handbook;

#[cacheable(cluster = User(user), ttl = "1h")]
async fn address(user: u64) -> String {
    format!("{user} Main Street")
}

/// Asks a model that reads the user's address.
async fn ask_address(app: &App, scope: impl Target, prompt: &str, user: u64) -> (String, Source) {
    let model = || async {
        tokio::task::yield_now().await;
        anyhow::Ok(address(user).await)
    };
    let answer = app.cache.scope(app.answers.ask(scope, (), prompt, model));
    let answer = answer.await.unwrap();
    (answer.value, answer.source)
}

#[tokio::test]
async fn an_answer_built_from_one_users_data_does_not_reach_another() {
    let app = App::new(Blind::default());
    // The second call finds the address cached, which has to count as loading it does.
    for (user, prompt) in [(1, PROMPT), (1, PROMPT), (2, PROMPT), (3, REPHRASED)] {
        let answer = ask_address(&app, Tenant(1), prompt, user).await;
        assert_eq!(answer, (format!("{user} Main Street"), Source::Miss));
    }
    assert_eq!(app.answers.counts().private, 4);
}

#[tokio::test]
async fn a_private_answer_does_not_reach_the_callers_who_waited_for_it() {
    let app = App::new(Blind::default());
    let answers = join_all((0..8).map(|user| ask_address(&app, Tenant(1), PROMPT, user))).await;
    for (user, (answer, _)) in answers.into_iter().enumerate() {
        assert_eq!(answer, format!("{user} Main Street"));
    }
}

#[tokio::test]
async fn an_answer_built_from_its_own_scope_is_cached() {
    let (app, scope) = (App::new(Blind::default()), (Tenant(1), User(1)));
    ask_address(&app, &scope, PROMPT, 1).await;
    assert_eq!(ask_address(&app, &scope, PROMPT, 1).await.1, Source::Exact);
}

#[tokio::test]
async fn only_the_kinds_that_were_declared_shareable_are_shared() {
    let answers = SemanticCache::builder(Blind::default(), HOUR).shareable::<Handbook>();
    let app = App::with(answers.build());
    for (tenant, dependencies, expected) in [
        (1, Targets::of(&Handbook), "first"),
        (2, Targets::of(&Global), "first"),
        (3, Targets::of(&(Handbook, User(1))), "second"),
        (4, Targets::of(&Tenant(5)), "second"),
        (6, Targets::of(&Tenant::all()), "second"),
    ] {
        let model = || async {
            depends_on(&dependencies);
            anyhow::Ok("first".to_owned())
        };
        let first = app.answers.ask(Tenant(tenant), "model", PROMPT, model);
        app.cache.scope(first).await.unwrap();
        let second = app.ask(Tenant(tenant), PROMPT, "second").await;
        assert_eq!(second.value, expected, "{dependencies:?}");
    }
}

#[tokio::test]
async fn an_outer_entry_does_not_keep_a_private_answer_either() {
    #[cacheable(cluster = Tenant(1), ttl = "1h", skip(app, user))]
    async fn page(app: &App, user: u64) -> String {
        ask_address(app, Tenant(1), PROMPT, user).await.0
    }

    let app = App::new(Blind::default());
    app.cache.scope(page(&app, 1)).await;
    assert_eq!(app.cache.scope(page(&app, 2)).await, "2 Main Street");
}

#[tokio::test]
async fn a_scope_with_a_missing_part_caches_nothing() {
    let app = App::new(Blind::default());
    app.ask(Tenant(1), PROMPT, "the tenant's").await;
    for scope in [
        Targets::of(&(Tenant(1), None::<User>)),
        Targets::of(&(Tenant(1), Vec::<User>::new())),
        Targets::of(&[Some(User(1)), None]),
        Targets::of(&None::<User>),
        Targets::new(),
    ] {
        for guest in ["first", "second"] {
            assert_eq!(app.ask(&scope, PROMPT, guest).await.value, guest);
        }
    }
    let signed_in = (Tenant(1), Some(User(1)));
    app.ask(&signed_in, PROMPT, "own").await;
    assert_eq!(app.ask(&signed_in, PROMPT, "new").await.value, "own");
}

#[tokio::test]
async fn an_empty_refused_or_vetoed_answer_is_returned_and_not_stored() {
    let is_cut_off = |answer: &String| answer.ends_with('…');
    let app = App::with(
        SemanticCache::builder(Blind::default(), HOUR)
            .unless(is_cut_off)
            .build(),
    );
    for unfit in [
        "",
        " \n",
        "I’m sorry, but I can’t help with that.",
        "Sorry. I cannot say.",
        "Open the settings and…",
    ] {
        assert_eq!(app.ask(Global, PROMPT, unfit).await.value, unfit);
    }
    let fit = "I'm sorry to hear that. Open the settings, since I can't do it for you.";
    app.ask(Global, PROMPT, fit).await;
    app.ask(Global, PROMPT, "unused").await;
    assert_eq!(app.ask(Global, REPHRASED, "unused").await.value, fit);
    let counts = app.answers.counts();
    assert_eq!(
        (counts.misses, counts.vetoed, counts.exact, counts.semantic),
        (6, 5, 1, 1)
    );
}

#[tokio::test]
async fn a_blank_prompt_is_not_cached() {
    let app = App::new(Blind::default());
    for (prompt, fresh) in [("", "a"), ("", "b"), (" \n", "c"), (" \n", "d")] {
        assert_eq!(app.ask(Global, prompt, fresh).await.value, fresh);
    }
}
