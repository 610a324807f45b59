//! The statements that write a call's inputs into `__key`.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::Type;
use syn::spanned::Spanned;

use super::{Runtime, borrow, generate, view};
use crate::function::Function;
use crate::function::inputs::{Input, Role, bare_type};
use crate::options::cacheable::{Optional, Options};
use crate::options::source;

pub(super) fn statements(function: &Function, options: &Options, runtime: &Runtime) -> TokenStream {
    each_part(function, options, runtime, |_, write| write)
}

/// As `statements`, but a part that implements `Display` is written as its text.
pub(super) fn as_text(function: &Function, options: &Options, runtime: &Runtime) -> TokenStream {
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
    options: &Options,
    runtime: &Runtime,
    adapt: impl Fn(TokenStream, TokenStream) -> TokenStream,
) -> TokenStream {
    let writer = Writer {
        function,
        runtime,
        needs_portable: options.first_given(&["entry", "shared", "replicas"]),
    };
    let inputs = keyed_inputs(function, &options.optional).filter_map(|input| {
        let (attrs, write) = (&input.attrs, writer.input(input)?);
        let write = adapt(borrow(&input.name), write);
        Some(generate!(#(#attrs)* { #write }))
    });
    let extras = options.optional.keys.iter().map(|expr| {
        let write = writer.with_advice(expr, &[DERIVE, "or key its `.to_string()`"]);
        let write = adapt(borrow(expr), write);
        generate!({ #write })
    });
    inputs.chain(extras).collect()
}

/// The inputs that `skip` does not name.
pub(super) fn keyed_inputs<'a>(
    function: &'a Function,
    options: &'a Optional,
) -> impl Iterator<Item = &'a Input> {
    function.inputs.iter().filter(|input| {
        input.role != Role::Ignored && !options.skip.iter().any(|name| input.is_named(name))
    })
}

const DERIVE: &str = "add `#[derive(CacheKey)]` to the type";

struct Writer<'a> {
    function: &'a Function,
    runtime: &'a Runtime<'a>,
    /// The option, if any, that needs a key which other processes understand.
    needs_portable: Option<&'a Ident>,
}

impl Writer<'_> {
    fn input(&self, input: &Input) -> Option<TokenStream> {
        let (name, runtime) = (&input.name, self.runtime);
        let value = borrow(name);
        if let Some(key) = &input.key {
            let writer = Ident::new(key.writer?, key.word.span());
            let runtime = runtime.at(name.span());
            return Some(
                generate!(at name.span() => #runtime::__private::#writer(#value, &mut __key);),
            );
        }
        if is_builtin(&input.ty) {
            return Some(generate!(#runtime::CacheKey::write_key(#value, &mut __key);));
        }
        let view = view::write(&input.ty, self.function, runtime);
        if let Some(write) = view.filter(|_| input.role == Role::Argument) {
            return Some(generate!(let __part = #value; #write));
        }
        let other_fix = match input.role {
            Role::Receiver => {
                "or key the fields that the result depends on, as in `skip(self), key(self.tenant)`"
            }
            _ => "or mark the argument `#[key(serde)]` or `#[key(display)]`",
        };
        let skip = format!(
            "write `skip({name})` alone only if it cannot change the result, as a connection pool cannot"
        );
        Some(self.with_advice(name, &[DERIVE, other_fix, &skip]))
    }

    /// Writes `value` through a trait of its own, since only that lets the compiler's error name the
    /// argument and not just its type.
    fn with_advice(&self, value: &impl ToTokens, notes: &[&str]) -> TokenStream {
        let (runtime, span) = (self.runtime, value.span());
        let name = source(value).replace('{', "{{").replace('}', "}}");
        let (part, alternative) = match self.needs_portable {
            Some(option) => (
                generate!(at span => __part),
                format!("which `{option}` needs"),
            ),
            None => {
                let runtime = runtime.at(span);
                (
                    generate!(at span => &*#runtime::__private::Probe::of(&__part).keyed(__part)),
                    "or `Hash`, `Eq` and `Clone`".into(),
                )
            }
        };
        let message = format!(
            "`{name}` cannot be part of the key: expected `{{Self}}` to implement `CacheKey`, {alternative}"
        );
        let borrowed = borrow(value);
        let write =
            generate!(at span => match #borrowed { __part => __Keyed::__write(#part, &mut __key) });
        generate! {
            #[diagnostic::on_unimplemented(message = #message, label = "not a `CacheKey`", #(note = #notes),*)]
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
}

/// The commonest arguments cannot fail to be keys, so they compile without that trait.
pub(super) fn is_builtin(ty: &Type) -> bool {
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
