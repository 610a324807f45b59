//! Chat requests whose completions come whole.

use cache_runtime::Cache;
use cache_semantic::{Answer, ChatRequest, SemanticCache, Source};
use serde_json::{Value, json};

use crate::support::*;

pub struct Chat {
    pub cache: Cache,
    pub answers: SemanticCache<Value>,
}

impl Chat {
    pub fn new() -> Self {
        Self {
            cache: Cache::memory(),
            answers: SemanticCache::new(Blind::default(), HOUR),
        }
    }

    pub async fn ask(&self, request: &Value, fresh: Value) -> Answer<Value> {
        let request = ChatRequest::new(request).unwrap();
        let model = || async { anyhow::Ok(fresh) };
        let answer = self.answers.chat(Tenant(1), &request, model);
        self.cache.scope(answer).await.unwrap()
    }

    pub async fn hits(&self, request: &Value) -> bool {
        self.ask(request, completion("fresh")).await.source != Source::Miss
    }
}

pub fn request(content: impl Into<Value>) -> Value {
    json!({"model": "large", "messages": [
        {"role": "system", "content": "How do I help?"},
        {"role": "user", "content": content.into()},
    ]})
}

pub fn completion(text: &str) -> Value {
    json!({"id": "c1", "object": "chat.completion", "usage": {"total_tokens": 9}, "choices": [{
        "index": 0, "finish_reason": "stop",
        "message": {"role": "assistant", "content": text, "refusal": null, "tool_calls": []},
    }]})
}

#[tokio::test]
async fn a_rephrased_request_gets_the_completion_at_no_tokens() {
    let chat = Chat::new();
    let first = chat.ask(&request(PROMPT), completion("cached")).await;
    assert_eq!(first.value, completion("cached"));
    let mut rephrased = request(REPHRASED);
    rephrased["user"] = json!("someone else");
    let hit = chat.ask(&rephrased, completion("fresh")).await.value;
    assert_eq!(hit["choices"], first.value["choices"]);
    assert_eq!(hit["usage"]["total_tokens"], 0);
}

#[tokio::test]
async fn the_model_history_tools_and_parameters_have_to_be_equal() {
    let chat = Chat::new();
    chat.hits(&request(PROMPT)).await;
    let changes: [fn(&mut Value); 6] = [
        |request| request["model"] = json!("small"),
        |request| request["temperature"] = json!(0.2),
        |request| request["tools"] = json!([{"type": "function"}]),
        |request| request["a_future_parameter"] = json!(true),
        |request| request["messages"][0]["content"] = json!("How can I help?"),
        |request| request["messages"][1]["name"] = json!("maria"),
    ];
    for change in changes {
        let mut changed = request(PROMPT);
        change(&mut changed);
        assert!(!chat.hits(&changed).await, "{changed}");
        assert!(chat.hits(&changed).await, "{changed}");
    }
}

#[tokio::test]
async fn context_in_the_users_message_is_never_matched_by_meaning() {
    type Layout = fn(&str, &str) -> Value;
    let layouts: [(Layout, bool); 4] = [
        (
            |context, question| json!(format!("{context}\n{question}")),
            true,
        ),
        (
            |context, question| json!([{"type": "text", "text": context}, {"type": "text", "text": question}]),
            true,
        ),
        (
            |context, question| json!(format!("{question}\n{context}")),
            false,
        ),
        (
            |context, question| json!(format!("{} {question}", context.repeat(30))),
            false,
        ),
    ];
    let (context, reworded) = ("Buy the big plan. ", "Purchase the large plan. ");
    for (layout, finds_question) in layouts {
        let chat = Chat::new();
        chat.hits(&request(layout(context, PROMPT))).await;
        assert!(chat.hits(&request(layout(context, PROMPT))).await);
        assert!(!chat.hits(&request(layout(reworded, PROMPT))).await);
        let rephrased = request(layout(context, REPHRASED));
        assert_eq!(chat.hits(&rephrased).await, finds_question);
    }
}

#[tokio::test]
async fn a_tools_result_matches_only_exactly_and_a_blank_message_not_at_all() {
    let chat = Chat::new();
    let result = |text| json!({"messages": [{"role": "tool", "content": text}]});
    for (request, hits) in [
        (result(PROMPT), false),
        (result(REPHRASED), false),
        (result(PROMPT), true),
        (request(" "), false),
        (request(" "), false),
    ] {
        assert_eq!(chat.hits(&request).await, hits, "{request}");
    }
}

#[tokio::test]
async fn an_empty_cut_off_or_refused_completion_or_a_tool_call_is_not_stored() {
    let chat = Chat::new();
    for (field, value) in [
        ("/choices", json!([])),
        ("/choices/0/finish_reason", json!("length")),
        ("/choices/0/finish_reason", json!("content_filter")),
        ("/choices/0/finish_reason", json!(null)),
        ("/choices/0/message/content", json!("")),
        (
            "/choices/0/message/content",
            json!("I can't assist with that."),
        ),
        ("/choices/0/message/refusal", json!("No.")),
        ("/choices/0/message/tool_calls", json!([{"id": "call"}])),
        ("", json!({"error": {"message": "overloaded"}})),
    ] {
        let mut unfit = completion("text");
        *unfit.pointer_mut(field).unwrap() = value;
        assert_eq!(chat.ask(&request(PROMPT), unfit.clone()).await.value, unfit);
    }
    assert!(!chat.hits(&request(PROMPT)).await);
}

#[tokio::test]
async fn a_chats_answer_can_be_forgotten() {
    let chat = Chat::new();
    chat.hits(&request(PROMPT)).await;
    let rephrased = ChatRequest::new(&request(REPHRASED)).unwrap();
    let forget = chat.answers.forget_chat(Tenant(1), &rephrased);
    chat.cache.scope(forget).await.unwrap();
    assert!(!chat.hits(&request(PROMPT)).await);
}

/// Builds JSON from the API's own field names, in any arrangement.
pub fn arbitrary_json(random: &mut fastrand::Rng, depth: u8) -> Value {
    let names = "role user content text choices index delta finish_reason stop n 왜?\n \nwhy?";
    let names: Vec<_> = names.split(' ').collect();
    let name = |random: &mut fastrand::Rng| names[random.usize(..names.len())];
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => Value::Null,
        1 => json!(random.i8(-1..2)),
        2 => json!(name(random)),
        3 => (0..2).map(|_| arbitrary_json(random, depth - 1)).collect(),
        _ => (0..5)
            .map(|_| (name(random), arbitrary_json(random, depth - 1)))
            .collect(),
    }
}

#[tokio::test]
async fn any_json_is_refused_by_name_or_matches_only_itself() {
    let (chat, mut seen) = (Chat::new(), Vec::new());
    let random = &mut fastrand::Rng::with_seed(4);
    for _ in 0..400 {
        let request = match random.u8(..3) {
            0 => arbitrary_json(random, 2),
            1 => json!({"messages": [arbitrary_json(random, 2)]}),
            _ => request(arbitrary_json(random, 2)),
        };
        match ChatRequest::new(&request) {
            Ok(_) => assert!(
                !chat.hits(&request).await || seen.contains(&request),
                "{request}"
            ),
            Err(error) => assert!(error.to_string().contains("`messages`"), "{error}"),
        }
        seen.push(request);
    }
}
