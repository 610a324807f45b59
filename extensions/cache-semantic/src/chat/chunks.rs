//! Joins a stream's chunks into a completion, and cuts a completion into chunks again.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::completion::{is_empty, no_usage};

/// A stream with more text than this is passed on and not stored.
const MAX_BYTES: usize = 1 << 20;
/// The API's own limit for `n`.
const MAX_CHOICES: u64 = 128;
/// The fields that a completion and each of its chunks have in common.
const HEADER: [&str; 5] = [
    "id",
    "created",
    "model",
    "system_fingerprint",
    "service_tier",
];

/// The part of a completion that has been streamed so far.
pub(super) struct Assembly {
    header: Map<String, Value>,
    choices: Vec<Choice>,
    bytes: usize,
}

#[derive(Clone, Default)]
struct Choice {
    /// The message's text by field: `content`, `refusal`, or a server's own, such as `reasoning_content`.
    texts: BTreeMap<String, String>,
    finish_reason: Option<Value>,
}

impl Assembly {
    pub fn new(choices: u64) -> Self {
        Self {
            header: Map::new(),
            choices: vec![Choice::default(); choices.min(MAX_CHOICES) as usize],
            bytes: 0,
        }
    }

    /// `None` if the chunk holds an error, or anything that a replay would lose, such as a tool call.
    pub fn add(mut self, chunk: &Value) -> Option<Self> {
        if !is_empty(&chunk["error"]) {
            return None;
        }
        self.header.extend(header(chunk));
        for part in chunk["choices"].as_array()? {
            let index = usize::try_from(part["index"].as_u64()?).ok()?;
            let choice = self.choices.get_mut(index)?;
            let delta = part["delta"].as_object().into_iter().flatten();
            for (field, text) in delta.filter(|(field, text)| *field != "role" && !is_empty(text)) {
                let text = text.as_str()?;
                if !choice.texts.contains_key(field) {
                    self.bytes += field.len();
                }
                self.bytes += text.len();
                if self.bytes > MAX_BYTES {
                    return None;
                }
                *choice.texts.entry(field.clone()).or_default() += text;
            }
            if !is_empty(&part["logprobs"]) {
                return None;
            }
            if !is_empty(&part["finish_reason"]) {
                choice.finish_reason = Some(part["finish_reason"].clone());
            }
        }
        Some(self)
    }

    /// `None` if the stream ended before one of its choices did.
    pub fn finish(self) -> Option<Value> {
        let choices = self.choices.into_iter().enumerate().map(|(index, choice)| {
            let mut message = json!(choice.texts);
            message["role"] = json!("assistant");
            Some(
                json!({"index": index, "message": message, "finish_reason": choice.finish_reason?}),
            )
        });
        let choices = choices.collect::<Option<_>>()?;
        Some(with_header(self.header, "chat.completion", choices))
    }
}

/// Each choice's message in one chunk and its end in another, and then the usage if the request asked for it.
pub(super) fn replay(completion: &Value, streams_usage: bool) -> Vec<Value> {
    let chunk = |choices| {
        with_header(
            header(completion).collect(),
            "chat.completion.chunk",
            choices,
        )
    };
    let mut chunks = Vec::new();
    for choice in completion["choices"].as_array().into_iter().flatten() {
        let index = &choice["index"];
        chunks.push(chunk(vec![json!({
            "index": index, "delta": choice["message"], "logprobs": choice["logprobs"], "finish_reason": null,
        })]));
        chunks.push(chunk(vec![
            json!({"index": index, "delta": {}, "finish_reason": choice["finish_reason"]}),
        ]));
    }
    if streams_usage {
        let mut last = chunk(Vec::new());
        last["usage"] = no_usage();
        chunks.push(last);
    }
    chunks
}

fn header(json: &Value) -> impl Iterator<Item = (String, Value)> {
    HEADER
        .into_iter()
        .filter(|field| !is_empty(&json[field]))
        .map(|field| (field.into(), json[field].clone()))
}

fn with_header(mut header: Map<String, Value>, object: &str, choices: Vec<Value>) -> Value {
    header.insert("object".into(), object.into());
    header.insert("choices".into(), choices.into());
    header.into()
}
