//! Keys of generic arguments, such as `impl AsRef<str>`. The body can see only what their bounds show,
//! so that is their key.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Ident, Path, Type, WherePredicate};

use super::{Runtime, generate};
use crate::function::Function;
use crate::function::inputs::{Input, Role, arguments, bare_type, last_argument};
use crate::function::style::traits;
use crate::function::tokens::mentions;

/// Bounds that give a body nothing to compute its result from. `Debug` is there for logs.
const MARKERS: [&str; 7] = ["Send", "Sync", "Sized", "Unpin", "Clone", "Copy", "Debug"];

/// The statements that write `__part`, a reference to a `ty`, if its bounds show all there is to it.
pub(super) fn write(ty: &Type, function: &Function, runtime: &Runtime) -> Option<TokenStream> {
    let write_key = generate!(#runtime::CacheKey::write_key);
    let item = match bare_type(ty) {
        Type::Reference(reference) => {
            let write = write(&reference.elem, function, runtime)?;
            return Some(generate!({ let __part = &**__part; #write }));
        }
        Type::Slice(slice) => Some(&*slice.elem),
        _ => last_argument(ty, "Vec").or(last_argument(ty, "Option")),
    };
    if let Some(item) = item {
        let write = write(item, function, runtime)?;
        return Some(generate! {
            #write_key(&::core::iter::ExactSizeIterator::len(&__part.iter()), &mut __key);
            __part.iter().for_each(|__part| { #write });
        });
    }
    let bounds = bounds(ty, function)?;
    let is_clone = bounds.iter().any(|path| is_among(path, &["Clone", "Copy"]));
    let views = bounds.iter().filter(|path| !is_among(path, &MARKERS));
    let writes = views.map(|path| {
        let view = match (name(path)?.to_string().as_str(), arguments(path).next()) {
            ("AsRef", Some(to)) => generate!(::core::convert::AsRef::<#to>::as_ref(__part)),
            ("Borrow", Some(to)) => generate!(::core::borrow::Borrow::<#to>::borrow(__part)),
            ("Into", Some(to)) if is_clone => {
                generate!(&::core::convert::Into::<#to>::into(::core::clone::Clone::clone(__part)))
            }
            ("ToString", None) => generate!(&::std::string::ToString::to_string(__part)),
            ("Display", None) => {
                return Some(generate!(#runtime::__private::with_display(__part, &mut __key);));
            }
            _ => return None,
        };
        Some(generate!(#write_key(#view, &mut __key);))
    });
    writes
        .collect::<Option<TokenStream>>()
        .filter(|writes| !writes.is_empty())
}

/// The statement that converts an `impl Into<T>` argument, which cannot be keyed without being consumed.
pub(super) fn conversion(input: &Input, runtime: &Runtime) -> Option<TokenStream> {
    let (Type::ImplTrait(ty), Role::Argument, None) =
        (bare_type(&input.ty), input.role, &input.key)
    else {
        return None;
    };
    let others = traits(&ty.bounds).filter(|path| !is_among(path, &["Send", "Sync", "Debug"]));
    let [into] = others.collect::<Vec<_>>()[..] else {
        return None;
    };
    let to = arguments(into)
        .next()
        .filter(|_| is_among(into, &["Into"]))?;
    let Input { name, attrs, .. } = input;
    Some(generate! {
        #(#attrs)*
        let #name = #runtime::__private::converted::<#to>(::core::convert::Into::into(#name));
    })
}

/// All that is known of an `impl Trait`, or of one of the function's own type parameters.
fn bounds<'a>(ty: &'a Type, function: &'a Function) -> Option<Vec<&'a Path>> {
    let generics = &function.sig.generics;
    let name = match bare_type(ty) {
        Type::ImplTrait(ty) => return Some(traits(&ty.bounds).collect()),
        Type::Path(ty) => ty.path.get_ident()?,
        _ => return None,
    };
    let parameter = generics.type_params().find(|param| param.ident == *name)?;
    let mut bounds: Vec<_> = traits(&parameter.bounds).collect();
    // The body could learn more of the value through a bound on another type, or could return it.
    let mut elsewhere = function.output.to_token_stream();
    let others = generics.type_params().filter(|param| param.ident != *name);
    elsewhere.extend(others.map(ToTokens::to_token_stream));
    for predicate in generics.where_clause.iter().flat_map(|all| &all.predicates) {
        match predicate {
            WherePredicate::Type(own) if is_just(&own.bounded_ty, name) => {
                bounds.extend(traits(&own.bounds));
            }
            other => other.to_tokens(&mut elsewhere),
        }
    }
    (!mentions(elsewhere, name)).then_some(bounds)
}

fn is_just(ty: &Type, name: &Ident) -> bool {
    matches!(bare_type(ty), Type::Path(ty) if ty.path.is_ident(name))
}

fn name(path: &Path) -> Option<&Ident> {
    path.segments.last().map(|last| &last.ident)
}

fn is_among(path: &Path, names: &[&str]) -> bool {
    name(path).is_some_and(|name| names.iter().any(|other| name == other))
}
