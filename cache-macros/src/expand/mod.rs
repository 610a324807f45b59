//! The generated code. The runtime's `expansion` module shows what it looks like.

mod batch;
mod body;
pub(crate) mod cacheable;
mod detach;
pub(crate) mod evicts;
mod form;
mod handle;
mod handles;
mod ids;
mod key;
mod mentions;
mod response;
mod shape;
mod view;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::Path;

/// Like `quote!`, but the variables that it declares are invisible to the user's code, and errors
/// in it are shown at the given span.
macro_rules! generate {
    (at $span:expr => $($tokens:tt)*) => {
        quote::quote_spanned!(proc_macro2::Span::mixed_site().located_at($span)=> $($tokens)*)
    };
    ($($tokens:tt)*) => {
        quote::quote_spanned!(proc_macro2::Span::mixed_site()=> $($tokens)*)
    };
}
pub(crate) use generate;

/// A generated name, an error about which is shown at `span`.
pub(crate) fn name_at(name: &str, span: Span) -> Ident {
    Ident::new(name, Span::mixed_site().located_at(span))
}

/// The path of the runtime crate.
pub(crate) struct Runtime<'a>(pub(crate) Option<&'a Path>);

impl Runtime<'_> {
    /// The path, placed so that an error about one of its items is shown at `span`.
    pub(crate) fn at(&self, span: Span) -> TokenStream {
        match self.0 {
            None => generate!(at span => ::cache_runtime),
            Some(path) => {
                let place = |mut token: TokenTree| {
                    token.set_span(token.span().located_at(span));
                    token
                };
                path.to_token_stream().into_iter().map(place).collect()
            }
        }
    }
}

impl ToTokens for Runtime<'_> {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(
            self.0
                .map_or_else(|| quote!(::cache_runtime), ToTokens::to_token_stream),
        );
    }
}

/// `&(value)`, spanning just what the user wrote, so that an error about its type underlines that.
pub(crate) fn borrow(value: &impl ToTokens) -> TokenStream {
    let mut spans = value
        .to_token_stream()
        .into_iter()
        .map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    let value = match spans.last() {
        Some(last) => quote_spanned!(last=> (#value)),
        None => value.to_token_stream(),
    };
    quote_spanned!(first=> &#value)
}
