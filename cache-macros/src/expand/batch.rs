//! The two halves of a `batch` function: the one that keys an id, and the one that loads the missing.

use proc_macro2::{Delimiter, Group, TokenStream};
use syn::spanned::Spanned;
use syn::{Error, Result, Type, parse_quote};

use super::{Runtime, body, generate};
use crate::function::Function;
use crate::function::inputs::{Input, Role, bare_type};
use crate::options::batch::Batch;

/// With `by`, the function with a body that groups its rows by id.
pub(super) fn grouped(function: &Function, batch: &Batch, runtime: &Runtime) -> Option<Function> {
    let (by, output) = (batch.by.as_ref()?, &function.output);
    let runtime = runtime.at(output.span());
    let rows = generate!(at output.span() => <#output as #runtime::__private::Rows<_>>);
    let convert = generate!(#rows::group(__output, #by));
    Some(body::then(function, parse_quote!(#rows::Grouped), &convert))
}

/// The function without its list of ids. Its body begins by taking the missing ones in their place,
/// and goes on with what `prelude` makes for that function.
pub(super) fn without_ids(
    function: &Function,
    batch: &Batch,
    prelude: impl FnOnce(&Function) -> Option<TokenStream>,
) -> Result<Function> {
    let is_ids = |input: &Input| input.role == Role::Argument && input.is_named(&batch.ids);
    let Some(place) = function.inputs.iter().position(is_ids) else {
        let message = format!(
            "`{}` is not an argument of `{}`: expected the one that lists the ids",
            batch.ids, function.sig.ident
        );
        return Err(Error::new(batch.ids.span(), message));
    };
    if function
        .inputs
        .iter()
        .any(|input| input.is_named(&batch.id))
    {
        let message = format!(
            "`{}` is already an argument: expected another name for each id",
            batch.id
        );
        return Err(Error::new(batch.id.span(), message));
    }
    let mut rest = function.clone();
    let ids = rest.inputs.remove(place);
    if let Some(key) = &ids.key {
        let message = format!(
            "`#[key({})]` has no effect on the ids of a `batch`: expected each id to implement `CacheKey`",
            key.word
        );
        return Err(Error::new(key.word.span(), message));
    }
    let (owned, value) = match bare_type(&ids.ty) {
        Type::Reference(reference) => match bare_type(&reference.elem) {
            Type::Slice(_) => (generate!(::std::vec::Vec<_>), generate!(&__ids[..])),
            list => (generate!(#list), generate!(&__ids)),
        },
        list => (generate!(#list), generate!(__ids)),
    };
    let (bind, body) = (body::bind(&ids, &value), &function.body);
    let prelude = prelude(&rest);
    let statements = generate!(let __ids: #owned = __missing.take(); #bind #prelude #[allow(unused_braces)] #body);
    rest.body = Group::new(Delimiter::Brace, statements);
    rest.body.set_span(body.span());
    Ok(rest)
}
