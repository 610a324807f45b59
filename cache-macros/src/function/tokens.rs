//! Reading and editing a body without parsing it.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};

/// `group`, with other contents.
pub(crate) fn regroup(group: &Group, contents: TokenStream) -> Group {
    let mut new = Group::new(group.delimiter(), contents);
    new.set_span(group.span());
    new
}

/// Renames the variable `from`, which may be `self`. Paths such as `self::helper`, imports and
/// nested functions have a `self` of their own, and keep it.
pub(crate) fn rename(tokens: TokenStream, from: &str, to: &str) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut renamed = TokenStream::new();
    let mut rest = tokens.as_slice();
    while let [token, after @ ..] = rest {
        let item = nested_item(rest);
        if item > 0 {
            renamed.extend(rest[..item].iter().cloned());
            rest = &rest[item..];
            continue;
        }
        let begins_path =
            matches!(after, [first, second, ..] if is_punct(first, ':') && is_punct(second, ':'));
        renamed.extend([match token {
            TokenTree::Ident(name) if name == from && !begins_path => {
                Ident::new(to, name.span()).into()
            }
            TokenTree::Group(group) => regroup(group, rename(group.stream(), from, to)).into(),
            other => other.clone(),
        }]);
        rest = after;
    }
    renamed
}

/// How many of the leading tokens are a function or an import.
fn nested_item(tokens: &[TokenTree]) -> usize {
    let end = match tokens {
        [keyword, TokenTree::Ident(_), ..] if is_ident(keyword, "fn") => tokens
            .iter()
            .position(|token| is_block(token) || is_punct(token, ';')),
        [keyword, ..] if is_ident(keyword, "use") => {
            tokens.iter().position(|token| is_punct(token, ';'))
        }
        _ => None,
    };
    end.map_or(0, |end| end + 1)
}

pub(crate) fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}

pub(super) fn is_ident(token: &TokenTree, name: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == name)
}

pub(super) fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

pub(super) fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}
