//! The function that `entry = name` adds beside the cached one.

use proc_macro2::TokenStream;
use syn::{Error, FnArg, GenericParam, Pat, PatIdent, ReceiverKind, Result, parse_quote};

use super::{Runtime, generate};
use crate::function::Function;
use crate::function::style::Style;
use crate::options::batch::Entry;

/// `keyed` is an expression for the entry's tags and the chosen cache.
pub(super) fn function(
    function: &Function,
    entry: &Entry,
    keyed: &TokenStream,
    runtime: &Runtime,
) -> Result<TokenStream> {
    if function.style == Style::Boxed {
        let message = "`entry` adds a function, which a trait has no place for: expected it on a free function or an inherent method";
        return Err(Error::new(entry.name.span(), message));
    }
    let mut sig = function.sig.clone();
    let mut arguments = Vec::new();
    for argument in &mut sig.inputs {
        match argument {
            FnArg::Receiver(receiver) => {
                if !matches!(receiver.kind, ReceiverKind::Reference(..)) {
                    receiver.mutability = None;
                }
                let this = &receiver.self_token;
                arguments.push(generate!(#this));
            }
            FnArg::Typed(argument) => {
                let Pat::Ident(PatIdent {
                    by_ref: None,
                    subpat: None,
                    mutability,
                    ident,
                    ..
                }) = &mut *argument.pat
                else {
                    let message = "`entry` cannot pass this argument on: expected a name in place of the pattern";
                    return Err(Error::new_spanned(&argument.pat, message));
                };
                *mutability = None;
                let cfgs = argument.attrs.iter().filter(|a| a.path().is_ident("cfg"));
                arguments.push(generate!(#(#cfgs)* #ident));
            }
        }
    }
    let generics = sig.generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(param) => Some(&param.ident),
        GenericParam::Const(param) => Some(&param.ident),
        GenericParam::Lifetime(_) => None,
    });
    let (cached, output) = (&function.sig.ident, &function.output);
    let owner = (entry.is_associated || sig.receiver().is_some()).then(|| generate!(Self::));
    let call = generate!(#owner #cached::<#(#generics),*>(#(#arguments),*));

    // These tokens are of this crate's edition, in which `impl Trait` captures every lifetime.
    let handle = generate!(#runtime::EntryHandle<impl ::core::future::Future<Output = #output>>);
    (sig.ident, sig.asyncness, sig.output) = (entry.name.clone(), None, parse_quote!(-> #handle));
    let doc = format!(
        " A handle to the entry of one call of `{}`.",
        function.name()
    );
    let (vis, attrs) = (&function.vis, function.attrs.iter());
    let attrs = attrs.filter(|attr| ["cfg", "allow"].iter().any(|a| attr.path().is_ident(a)));
    Ok(generate! {
        #[doc = #doc]
        #(#attrs)*
        #vis #sig {
            let (__tags, __cache) = #keyed;
            #runtime::EntryHandle::new(__tags, __cache, #call)
        }
    })
}
