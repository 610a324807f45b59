//! Chat requests whose completions come in chunks.

use cache_runtime::testing::TestCache;
use cache_runtime::transaction::evict_committed;
use cache_runtime::{Cache, bypass, depends_on};
use cache_semantic::{Answer, ChatRequest, ChatStream, Source};
use cache_tests::Redis;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use crate::chatting::{Chat, arbitrary_json, completion, request};
use crate::support::*;

type Chunk = Result<Value, &'static str>;

fn chunk(index: u8, delta: Value, finish_reason: Option<&str>) -> Chunk {
    let choice = json!({"index": index, "delta": delta, "finish_reason": finish_reason});
    Ok(json!({"id": "c1", "model": "large", "choices": [choice]}))
}

fn text(text: &str) -> Chunk {
    chunk(0, json!({"content": text}), None)
}

fn end(reason: &str) -> Chunk {
    chunk(0, json!({}), Some(reason))
}

fn whole() -> Vec<Chunk> {
    vec![text("Open "), text("the settings."), end("stop")]
}

async fn open(
    chat: &Chat,
    request: &Value,
    chunks: impl Stream<Item = Chunk> + Send + 'static,
) -> Answer<ChatStream<&'static str>> {
    let request = ChatRequest::new(request).unwrap();
    let answer = chat
        .answers
        .chat_stream(Tenant(1), &request, || async { anyhow::Ok(chunks) });
    chat.cache.scope(answer).await.unwrap()
}

async fn read(chat: &Chat, request: &Value, chunks: Vec<Chunk>) -> Vec<Chunk> {
    let answer = open(chat, request, stream::iter(chunks)).await;
    answer.value.collect().await
}

fn content(chunks: &[Chunk], index: u8) -> String {
    let choices = chunks.iter().flatten().map(|chunk| &chunk["choices"][0]);
    choices
        .filter(|choice| choice["index"] == index)
        .filter_map(|choice| choice["delta"]["content"].as_str())
        .collect()
}

#[tokio::test]
async fn a_miss_passes_through_and_a_hit_replays_it() {
    let chat = Chat::new();
    assert_eq!(read(&chat, &request(PROMPT), whole()).await, whole());

    let mut rephrased = request(REPHRASED);
    rephrased["stream_options"] = json!({"include_usage": true});
    let replayed = read(&chat, &rephrased, Vec::new()).await;
    assert_eq!(content(&replayed, 0), "Open the settings.");
    let [.., Ok(end), Ok(usage)] = &replayed[..] else {
        panic!("{replayed:?}")
    };
    assert_eq!(end["choices"][0]["finish_reason"], "stop");
    assert_eq!(
        (&usage["model"], &usage["usage"]["total_tokens"]),
        (&json!("large"), &json!(0))
    );
}

#[tokio::test]
async fn interleaved_choices_are_stored_only_once_all_have_ended() {
    let (chat, mut two) = (Chat::new(), request(PROMPT));
    two["n"] = json!(2);
    read(&chat, &two, whole()).await;
    let mut both = whole();
    both.insert(1, chunk(1, json!({"content": "Call us."}), Some("stop")));
    assert_eq!(read(&chat, &two, both.clone()).await, both);
    let replayed = read(&chat, &two, Vec::new()).await;
    assert_eq!(
        [0, 1].map(|index| content(&replayed, index)),
        ["Open the settings.", "Call us."]
    );
}

#[tokio::test]
async fn a_stream_that_ends_badly_passes_through_and_is_not_stored() {
    let chat = Chat::new();
    let tool_call = chunk(0, json!({"tool_calls": [{"index": 0}]}), None);
    for chunks in [
        vec![],
        vec![text("Open ")],
        vec![text("Open "), end("length")],
        vec![text("Open "), Err("reset"), end("stop")],
        vec![text("Open "), end("stop"), Err("reset")],
        vec![
            text("Open "),
            Ok(json!({"error": "overloaded", "choices": []})),
            end("stop"),
        ],
        vec![text("Open "), tool_call, end("stop")],
        vec![text(&"long ".repeat(1 << 18)), end("stop")],
    ] {
        assert!(read(&chat, &request(PROMPT), chunks.clone()).await == chunks);
    }
    let abandoned = open(&chat, &request(PROMPT), stream::iter(whole())).await;
    assert_eq!(abandoned.value.take(2).count().await, 2);
    assert!(!chat.hits(&request(PROMPT)).await);
}

#[tokio::test]
async fn other_callers_do_not_wait_for_the_end_of_a_stream() {
    let (chat, started) = (Chat::new(), std::time::Instant::now());
    let mut unfinished = Vec::new();
    for _ in 0..20 {
        let endless = stream::iter([text("Open ")]).chain(stream::pending());
        let mut answer = open(&chat, &request(PROMPT), endless).await;
        assert_eq!(answer.value.next().await, Some(text("Open ")));
        unfinished.push(answer);
    }
    assert!(!chat.hits(&request(PROMPT)).await);
    // A caller that waited would have done so for two minutes.
    assert!(started.elapsed().as_secs() < 100);
}

async fn eviction_during_a_stream_keeps_it_out(chat: &Chat) {
    let mut answer = open(chat, &request(PROMPT), stream::iter(whole())).await;
    answer.value.next().await;
    evict_committed(&chat.cache, Tenant(1)).await.unwrap();
    assert_eq!(answer.value.count().await, 2);
    assert_eq!(read(chat, &request(PROMPT), whole()).await, whole());
    assert!(chat.hits(&request(PROMPT)).await);
}

#[tokio::test]
async fn a_stream_that_raced_an_eviction_is_not_stored() {
    eviction_during_a_stream_keeps_it_out(&Chat::new()).await;
}

/// An eviction by hand may come a moment before its commit.
#[tokio::test]
async fn a_stream_that_began_just_after_an_eviction_is_not_kept_beyond_that_moment() {
    let cache = TestCache::new();
    let chat = Chat {
        cache: Cache::clone(&cache),
        ..Chat::new()
    };
    cache.evict(Tenant(1)).await.unwrap();
    let answer = open(&chat, &request(PROMPT), stream::iter(whole())).await;
    cache.advance(HOUR / 60);
    assert_eq!(answer.value.count().await, 3);
    assert!(!chat.hits(&request(PROMPT)).await);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_streamed_answer_is_shared_through_redis_unless_it_raced_an_eviction() {
    let redis = Redis::start();
    let connect = async || {
        let builder = Cache::builder().namespace("test").redis(redis.url());
        let cache = builder.timeout(cache_tests::PATIENCE).connect().await;
        Chat {
            cache: cache.unwrap(),
            ..Chat::new()
        }
    };
    let (ours, theirs) = (connect().await, connect().await);
    eviction_during_a_stream_keeps_it_out(&ours).await;
    redis.await_stores("test");
    let hit = theirs.ask(&request(REPHRASED), completion("fresh")).await;
    assert_eq!(
        hit.value["choices"][0]["message"]["content"],
        "Open the settings."
    );
}

#[tokio::test]
async fn a_stream_that_reads_a_users_data_midway_is_not_shared() {
    let chat = Chat::new();
    let personal = stream::iter(whole()).inspect(|_| depends_on(User(1)));
    open(&chat, &request(PROMPT), personal)
        .await
        .value
        .count()
        .await;
    assert_eq!(chat.answers.counts().private, 1);
    assert!(!chat.hits(&request(PROMPT)).await);
}

#[tokio::test]
async fn a_stream_that_began_under_bypass_is_not_stored() {
    let chat = Chat::new();
    let answer = bypass(open(&chat, &request(PROMPT), stream::iter(whole()))).await;
    assert_eq!(answer.value.count().await, 3);
    assert!(!chat.hits(&request(PROMPT)).await);
}

#[tokio::test]
async fn any_json_passes_through_a_stream_unchanged() {
    let random = &mut fastrand::Rng::with_seed(5);
    for _ in 0..200 {
        let chat = Chat::new();
        let chunks = vec![
            chunk(0, arbitrary_json(random, 1), None),
            Ok(json!({"choices": [arbitrary_json(random, 2)]})),
            Ok(arbitrary_json(random, 3)),
        ];
        let answer = open(&chat, &request(PROMPT), stream::iter(chunks.clone())).await;
        assert_eq!(answer.source, Source::Miss);
        assert_eq!(answer.value.collect::<Vec<_>>().await, chunks);
    }
}
