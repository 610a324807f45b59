//! The statements that write a call's inputs into `__key`.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::Type;
use syn::spanned::Spanned;

use super::{Runtime, borrow, generate};
use crate::function::Function;
use crate::function::inputs::{Input, Role, bare_type};
use crate::options::cacheable::Optional;
use crate::options::source;

pub(super) fn statements(
    function: &Function,
    options: &Optional,
    runtime: &Runtime,
) -> TokenStream {
    each_part(function, options, runtime, |_, write| write)
}

/// As `statements`, but a part that implements `Display` is written as its text.
pub(super) fn as_text(function: &Function, options: &Optional, runtime: &Runtime) -> TokenStream {
    each_part(function, options, runtime, |part, write| {
        generate! {
            let __is_written = match #part {
                __part => #runtime::__private::Probe::of(&__part).write_text(&__part, &mut __key),
            };
            if !__is_written { #write }
        }
    })
}

/// `adapt` gets a reference to each part of the key, and the statements that write that part.
fn each_part(
    function: &Function,
    options: &Optional,
    runtime: &Runtime,
    adapt: impl Fn(TokenStream, TokenStream) -> TokenStream,
) -> TokenStream {
    let is_keyed = |input: &&Input| {
        input.role != Role::Ignored && !options.skip.iter().any(|name| input.is_named(name))
    };
    let inputs = function.inputs.iter().filter(is_keyed).filter_map(|input| {
        let (attrs, write) = (&input.attrs, write_input(input, runtime)?);
        let write = adapt(borrow(&input.name), write);
        Some(generate!(#(#attrs)* { #write }))
    });
    let extras = options.keys.iter().map(|expr| {
        let write = write_with_advice(
            expr,
            "",
            "derive `CacheKey` for the type, or key its `.to_string()`",
            runtime,
        );
        let write = adapt(borrow(expr), write);
        generate!({ #write })
    });
    inputs.chain(extras).collect()
}

fn write_input(input: &Input, runtime: &Runtime) -> Option<TokenStream> {
    let name = &input.name;
    let value = borrow(name);
    Some(match &input.key {
        Some(key) => {
            let writer = Ident::new(key.writer?, key.word.span());
            let runtime = runtime.at(name.span());
            generate!(at name.span() => #runtime::__private::#writer(#value, &mut __key);)
        }
        None if is_builtin(&input.ty) => {
            generate!(#runtime::CacheKey::write_key(#value, &mut __key);)
        }
        None => {
            let advice = match input.role {
                Role::Receiver => {
                    "if the result depends on some fields only, write `skip(self), key(self.field)`"
                }
                _ => {
                    "derive `CacheKey` for the type, or mark the argument `#[key(serde)]` or `#[key(display)]`"
                }
            };
            write_with_advice(
                name,
                &format!(", or `skip({name})` if the result does not depend on it"),
                advice,
                runtime,
            )
        }
    })
}

/// Writes `value` through a trait of its own, since only that lets the compiler's error name the
/// argument and not just its type.
fn write_with_advice(
    value: &impl ToTokens,
    alternative: &str,
    advice: &str,
    runtime: &Runtime,
) -> TokenStream {
    let name = source(value).replace('{', "{{").replace('}', "}}");
    let message = format!(
        "`{name}` cannot be part of the key: expected `{{Self}}` to implement `CacheKey`{alternative}"
    );
    let borrowed = borrow(value);
    let write = generate!(at value.span() => __Keyed::__write(#borrowed, &mut __key););
    generate! {
        #[diagnostic::on_unimplemented(message = #message, label = "not a `CacheKey`", note = #advice)]
        trait __Keyed {
            fn __write(&self, key: &mut #runtime::KeyWriter);
        }
        #[diagnostic::do_not_recommend]
        impl<__T: #runtime::CacheKey + ?::core::marker::Sized> __Keyed for __T {
            #[inline]
            fn __write(&self, key: &mut #runtime::KeyWriter) {
                #runtime::CacheKey::write_key(self, key);
            }
        }
        #write
    }
}

/// The commonest arguments cannot fail to be keys, so they compile without that trait.
fn is_builtin(ty: &Type) -> bool {
    const NAMES: [&str; 16] = [
        "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize",
        "bool", "char", "str", "String",
    ];
    match bare_type(ty) {
        Type::Reference(reference) => is_builtin(&reference.elem),
        Type::Path(ty) => ty
            .path
            .get_ident()
            .is_some_and(|name| NAMES.iter().any(|builtin| name == builtin)),
        _ => false,
    }
}
