//! Reads the JSON of a whole completion.

use serde_json::{Value, json};

use crate::admission::is_fit_text;

/// Whether every choice is a text that the model ended of its own accord.
pub(super) fn is_fit(completion: &Value) -> bool {
    let is_fit_choice = |choice: &Value| {
        let message = &choice["message"];
        choice["finish_reason"] == "stop"
            && message["content"].as_str().is_some_and(is_fit_text)
            && ["refusal", "tool_calls", "function_call", "audio"]
                .iter()
                .all(|field| is_empty(&message[field]))
    };
    let choices = completion["choices"].as_array();
    is_empty(&completion["error"])
        && choices.is_some_and(|choices| !choices.is_empty() && choices.iter().all(is_fit_choice))
}

/// Servers differ in whether they leave an unused field out, or send it as `null`, `""` or `[]`.
pub(super) fn is_empty(field: &Value) -> bool {
    field.is_null() || field == "" || field.as_array().is_some_and(Vec::is_empty)
}

/// A hit costs no tokens, and whoever adds up `usage` should not count them twice.
pub(super) fn no_usage() -> Value {
    json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0})
}

pub(super) fn clear_usage(completion: &mut Value) {
    if let Some(fields) = completion.as_object_mut() {
        fields.insert("usage".into(), no_usage());
    }
}
