//! A hash of a function's tokens, which keeps the entries of different builds apart.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use xxhash_rust::xxh3::Xxh3;

/// Hashes tokens one by one, because the compiler's rendering of a whole stream varies with
/// its version and with the source's layout.
pub(crate) fn fingerprint(tokens: TokenStream) -> u64 {
    let mut hasher = Xxh3::new();
    feed(&mut hasher, tokens);
    hasher.digest()
}

fn feed(hasher: &mut Xxh3, tokens: TokenStream) {
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Punct(punct)
                if punct.as_char() == '#' && tokens.next_if(is_doc).is_some() => {}
            TokenTree::Group(group) => {
                hasher.update(match group.delimiter() {
                    Delimiter::Parenthesis => b"(",
                    Delimiter::Brace => b"{",
                    Delimiter::Bracket => b"[",
                    Delimiter::None => b"\x01",
                });
                feed(hasher, group.stream());
                hasher.update(b")");
            }
            leaf => {
                hasher.update(leaf.to_string().as_bytes());
                hasher.update(b"\xff");
            }
        }
    }
}

fn is_doc(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket
        && matches!(group.stream().into_iter().next(), Some(TokenTree::Ident(name)) if name == "doc"))
}

#[cfg(test)]
mod tests {
    fn of(source: &str) -> u64 {
        super::fingerprint(source.parse().unwrap())
    }

    #[test]
    fn layout_and_comments_do_not_change_a_fingerprint() {
        assert_eq!(
            of("fn f(a: u8) { struct S; a+1 }"),
            of("fn f( a : u8 )\n{\n /// Docs.\n struct S; // note\n a + 1\n}")
        );
    }

    #[test]
    fn any_change_of_a_token_changes_a_fingerprint() {
        let sources = [
            "f(a) b", "f(a b)", "f[a b]", "f(ab)", "f(1)", "f(\"1\")", "f(2)",
        ];
        let distinct: std::collections::HashSet<_> = sources.map(of).into();
        assert_eq!(distinct.len(), sources.len());
    }
}
