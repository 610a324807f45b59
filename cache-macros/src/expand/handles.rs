//! Has the runtime judge a call's arguments: is any of them the caller's transaction?

use proc_macro2::TokenStream;
use syn::spanned::Spanned;
use syn::{Expr, Type};

use super::{Runtime, generate};
use crate::function::inputs::{Input, Role, bare_type};

/// An expression of type `Handles`. `in_transaction` is the option of that name.
pub(super) fn judge<'a>(
    inputs: impl Iterator<Item = &'a Input>,
    in_transaction: Option<&Expr>,
    runtime: &Runtime,
) -> TokenStream {
    if let Some(answer) = in_transaction {
        let runtime = runtime.at(answer.span());
        return generate!(at answer.span() => #runtime::__private::Handles::declared(#answer));
    }
    let adds = inputs.filter_map(|input| {
        let Input { name, attrs, .. } = input;
        let is_exclusive =
            matches!(bare_type(&input.ty), Type::Reference(ty) if ty.mutability.is_some());
        let question = match input.role {
            Role::Ignored => return None,
            Role::Receiver => generate!(receiver(&#name)),
            Role::Argument if is_exclusive => generate!(exclusive(&mut *#name)),
            Role::Argument | Role::Part => generate!(argument(&#name)),
        };
        let add = match input.role {
            Role::Receiver => generate!(add_receiver),
            _ => generate!(add),
        };
        Some(generate! {
            #(#attrs)*
            __handles.#add(#runtime::__private::Ask::of(&#name).#question);
        })
    });
    generate!({
        #[allow(unused_mut)]
        let mut __handles = #runtime::__private::Handles::new();
        #(#adds)*
        __handles
    })
}
