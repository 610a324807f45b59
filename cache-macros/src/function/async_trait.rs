//! Recovers an async function from what `#[async_trait]` made of it.
//!
//! An attribute on a trait or an `impl` expands before those on its methods, so these arrive as
//! `fn f(..) -> Pin<Box<dyn Future<Output = T>>> { Box::pin(async move { .. }) }`.

use proc_macro2::{Group, TokenTree};
use syn::parse::Parser;
use syn::{FnArg, Pat, ReceiverKind, Signature};

use super::tokens::{is_block, is_ident, is_punct, regroup, rename};

/// The async block, if the body is nothing but that block in a box.
pub(super) fn unbox(sig: &mut Signature, block: &Group) -> Option<Group> {
    let tokens: Vec<_> = block.stream().into_iter().collect();
    let [path @ .., pin, TokenTree::Group(argument)] = tokens.as_slice() else {
        return None;
    };
    let argument: Vec<_> = argument.stream().into_iter().collect();
    let [keyword, _move, TokenTree::Group(body)] = argument.as_slice() else {
        return None;
    };
    let is_path = path
        .iter()
        .all(|token| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':'));
    (is_path && is_ident(pin, "pin") && is_ident(keyword, "async"))
        .then(|| restore_inputs(sig, body))
}

/// Puts the arguments' patterns back in the signature, where options and keys can see them.
///
/// They went into leading statements: `let mut __self = self;`, `let mut name = name;` and
/// `let pattern = { let __arg1 = __arg1; __arg1 };`. If another attribute has buried those, the
/// arguments stay whole, and are keyed whole.
fn restore_inputs(sig: &mut Signature, body: &Group) -> Group {
    let tokens: Vec<_> = body.stream().into_iter().collect();
    // The arguments follow an `if let` that names the return type.
    let hint = match tokens.first() {
        Some(first) if is_ident(first, "if") => {
            tokens.iter().position(is_block).map_or(0, |end| end + 1)
        }
        _ => 0,
    };
    let mut rest = &tokens[hint..];
    let mut self_was_renamed = false;
    for input in &mut sig.inputs {
        let Some((pattern, source, after)) = declaration(rest) else {
            break;
        };
        match input {
            FnArg::Receiver(receiver) if source == "self" => {
                if let (Pat::Ident(pattern), ReceiverKind::Value | ReceiverKind::Typed(..)) =
                    (pattern, &receiver.kind)
                {
                    receiver.mutability = pattern.mutability;
                }
                self_was_renamed = true;
            }
            FnArg::Typed(input) if matches!(&*input.pat, Pat::Ident(name) if name.ident == source) =>
            {
                let was_wildcard = source.starts_with("__arg")
                    && matches!(&pattern, Pat::Ident(name) if name.ident == source);
                *input.pat = if was_wildcard {
                    syn::parse_quote!(_)
                } else {
                    pattern
                };
            }
            _ => continue,
        }
        rest = after;
    }
    let rest = tokens[..hint].iter().chain(rest).cloned().collect();
    regroup(
        body,
        if self_was_renamed {
            rename(rest, "__self", "self")
        } else {
            rest
        },
    )
}

/// Splits off a leading `let pattern = name;` or `let pattern = { let name = name; name };`.
fn declaration(mut tokens: &[TokenTree]) -> Option<(Pat, String, &[TokenTree])> {
    while is_punct(tokens.first()?, '#') {
        tokens = tokens.get(2..)?;
    }
    let end = tokens.iter().position(|token| is_punct(token, ';'))?;
    let [keyword, pattern @ .., _equals, value] = &tokens[..end] else {
        return None;
    };
    let pattern = Pat::parse_single
        .parse2(pattern.iter().cloned().collect())
        .ok()?;
    let source = match value {
        TokenTree::Group(block) => block.stream().into_iter().last()?.to_string(),
        name => name.to_string(),
    };
    let is_ours = is_ident(keyword, "let") && (!is_block(value) || source.starts_with("__arg"));
    is_ours.then_some((pattern, source, &tokens[end + 1..]))
}
