//! A body that can outlive its call, for `refresh` and `stale`.

use proc_macro2::{Ident, Span, TokenStream};
use syn::visit::{self, Visit};
use syn::{Error, Lifetime, Result, Type, TypeReference};

use super::{Runtime, body, generate};
use crate::function::Function;
use crate::function::inputs::{Input, Role, bare_type, last_argument};
use crate::function::tokens::{regroup, rename};

const SELF: &str = "__self";

/// How an input gets into a `'static` future.
enum Passage {
    Moved,
    /// `&T`: the future owns a copy, and lends it to the body.
    Copied,
    /// `Option<&T>`.
    CopiedIfSome,
}

/// A block that copies the borrowed inputs and gives a `'static` future.
pub(super) fn future(
    function: &Function,
    option: &Ident,
    runtime: &Runtime,
) -> Result<TokenStream> {
    let (mut copies, mut prelude) = (TokenStream::new(), TokenStream::new());
    let mut block = function.body.clone();
    for (index, input) in function
        .inputs
        .iter()
        .enumerate()
        .filter(|(_, input)| input.role != Role::Ignored)
    {
        let Input { name, attrs, .. } = input;
        let copy = Ident::new(&format!("__copy{index}"), Span::mixed_site());
        let (span, runtime) = (name.span(), runtime.at(name.span()));
        // The braces keep the compiler from advising the user to add a `&` to the argument's name.
        let lent = match passage(input, option)? {
            Passage::Moved => {
                copies.extend(
                    generate!(at span => #(#attrs)* #runtime::__private::is_portable({ &#name });),
                );
                prelude.extend(body::take(input));
                continue;
            }
            Passage::Copied => {
                copies.extend(generate!(at span => #(#attrs)* let #copy = #runtime::__private::Copied::of({ #name });));
                generate!(#copy.lend())
            }
            Passage::CopiedIfSome => {
                copies.extend(generate!(at span => #(#attrs)* let #copy = #name.map(#runtime::__private::Copied::of);));
                generate!(#copy.as_ref().map(#runtime::__private::Copied::lend))
            }
        };
        if input.role == Role::Receiver {
            let this = Ident::new(SELF, span);
            prelude.extend(generate!(let #this = #lent;));
            block = regroup(&block, rename(block.stream(), "self", SELF));
        } else {
            prelude.extend(body::bind(input, &lent));
        }
    }
    let block = body::block(function, prelude, &block);
    Ok(generate!({ #copies async move #block }))
}

fn passage(input: &Input, option: &Ident) -> Result<Passage> {
    let is_lent = |ty: &Type| matches!(bare_type(ty), Type::Reference(TypeReference { mutability: None, elem, .. }) if !borrows(elem));
    let fault = match bare_type(&input.ty) {
        ty if !borrows(ty) => return Ok(Passage::Moved),
        Type::Reference(TypeReference {
            mutability: Some(_),
            ..
        }) => "the body would change only the copy",
        _ if input.role == Role::Part => {
            "its pattern hides what it borrows; give the whole argument a name"
        }
        ty if is_lent(ty) => return Ok(Passage::Copied),
        ty if last_argument(ty, "Option").is_some_and(is_lent) => return Ok(Passage::CopiedIfSome),
        _ => "a copy of it would still borrow from the caller",
    };
    let message = format!(
        "`{}` cannot be copied into the task in which `{option}` reloads: expected an owned `Clone` value, \
         or `&T` or `Option<&T>` where `T` is `Clone` or `ToOwned`\n{fault}",
        input.name
    );
    Err(Error::new(input.name.span(), message))
}

/// Whether the type shows a lifetime other than `'static`.
fn borrows(ty: &Type) -> bool {
    struct Borrows(bool);

    impl Visit<'_> for Borrows {
        fn visit_lifetime(&mut self, lifetime: &Lifetime) {
            self.0 |= lifetime.ident != "static";
        }

        fn visit_type_reference(&mut self, reference: &TypeReference) {
            self.0 |= reference.lifetime.is_none();
            visit::visit_type_reference(self, reference);
        }

        // The references that a function takes, or that a bound mentions, are not held.
        fn visit_type_fn_ptr(&mut self, _: &syn::TypeFnPtr) {}
        fn visit_type_impl_trait(&mut self, _: &syn::TypeImplTrait) {}
        fn visit_trait_bound(&mut self, _: &syn::TraitBound) {}
    }

    let mut borrows = Borrows(false);
    borrows.visit_type(ty);
    borrows.0
}
