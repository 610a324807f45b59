//! Handlers that return `impl IntoResponse`, which are cached as `cache_tower::CachedResponse`.

use syn::spanned::Spanned;
use syn::{GenericArgument, PathArguments, Type, parse_quote};

use super::{body, generate};
use crate::function::Function;
use crate::function::inputs::bare_type;
use crate::function::style::traits;

/// The function with a body that makes that type of its output, or of its `Ok` value.
pub(super) fn buffered(function: &Function) -> Option<Function> {
    let span = function.output.span();
    let cached = generate!(at span => ::cache_tower::CachedResponse);
    let mut output = bare_type(&function.output).clone();
    let (response, convert) = match first_argument(&mut output) {
        Some(ok) => {
            let convert = generate! {
                match ::core::result::Result::map(__output, #cached::new) {
                    ::core::result::Result::Ok(__response) => ::core::result::Result::Ok(__response.await),
                    ::core::result::Result::Err(__error) => ::core::result::Result::Err(__error),
                }
            };
            (ok, convert)
        }
        None => (&mut output, generate!(#cached::new(__output).await)),
    };
    let Type::ImplTrait(opaque) = bare_type(response) else {
        return None;
    };
    traits(&opaque.bounds)
        .filter_map(|path| path.segments.last())
        .find(|last| last.ident == "IntoResponse")?;
    *response = parse_quote!(#cached);
    Some(body::then(function, output, &convert))
}

fn first_argument(ty: &mut Type) -> Option<&mut Type> {
    let Type::Path(ty) = ty else { return None };
    match &mut ty.path.segments.last_mut()?.arguments {
        PathArguments::AngleBracketed(generics) => match generics.args.first_mut()? {
            GenericArgument::Type(first) => Some(first),
            _ => None,
        },
        _ => None,
    }
}
