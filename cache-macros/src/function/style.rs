//! How a function delivers its output: at once, or through a future.

use syn::{GenericArgument, Path, PathArguments, Type, TypeParamBound};

use super::inputs::{bare_type, last_argument};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Async,
    /// It returns `impl Future`.
    Future,
    /// It returns a boxed future, as those do that `#[async_trait]` has rewritten.
    Boxed,
    Blocking,
}

/// The style and the output of a function that is not `async`, if its return type is a future.
pub(super) fn of_future(returned: &Type) -> Option<(Style, Type)> {
    if let Type::ImplTrait(future) = bare_type(returned) {
        return Some((Style::Future, output_of(&future.bounds)?));
    }
    let aliased = ["BoxFuture", "LocalBoxFuture"].map(|name| last_argument(returned, name));
    if let Some(output) = aliased.into_iter().flatten().next() {
        return Some((Style::Boxed, output.clone()));
    }
    match bare_type(last_argument(last_argument(returned, "Pin")?, "Box")?) {
        Type::TraitObject(future) => Some((Style::Boxed, output_of(&future.bounds)?)),
        _ => None,
    }
}

/// The `T` of `Future<Output = T>`.
fn output_of<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<Type> {
    let future = traits(bounds)
        .find_map(|path| (path.segments.last()).filter(|last| last.ident == "Future"))?;
    match &future.arguments {
        PathArguments::AngleBracketed(generics) => match generics.args.first()? {
            GenericArgument::AssocType(output) => Some(output.ty.clone()),
            _ => None,
        },
        _ => None,
    }
}

/// The traits among some bounds.
pub(crate) fn traits<'a>(
    bounds: impl IntoIterator<Item = &'a TypeParamBound>,
) -> impl Iterator<Item = &'a Path> {
    bounds.into_iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(&bound.path),
        _ => None,
    })
}
