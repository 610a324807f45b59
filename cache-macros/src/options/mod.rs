//! What stands between an attribute's parentheses.

pub(crate) mod batch;
pub(crate) mod cacheable;
pub(crate) mod evicts;
pub(crate) mod list;
pub(crate) mod value;

use quote::ToTokens;

/// The user's tokens, on one line, to be quoted in an error.
pub(crate) fn source(tokens: &impl ToTokens) -> String {
    let text = tokens.to_token_stream().to_string();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
