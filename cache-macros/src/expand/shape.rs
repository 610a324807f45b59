//! The expression that finds out where the value is in a function's output.

use proc_macro2::{Span, TokenStream};
use syn::{Type, parse_quote};

use super::{Runtime, generate, name_at};
use crate::function::Function;
use crate::function::inputs::{arguments, bare_type, is_named};
use crate::options::cacheable::Options;

/// It looks into a `Result` and an `Option`, and then into the wrappers that handlers return.
pub(super) fn of(function: &Function, options: &Options, runtime: &Runtime) -> TokenStream {
    let ask = |span, question| probe(function, runtime, span, question);
    let shape = match options.first_given(&["err_ttl", "stale_if_error"]) {
        None if matches!(bare_type(&function.output), Type::ImplTrait(_)) => {
            return generate!(#runtime::__private::Plain::new());
        }
        _ if function.has_opaque_output() => return ask(Span::call_site(), "outer_shape"),
        Some(needs_result) => ask(needs_result.span(), "fallible_shape"),
        None => ask(Span::call_site(), "shape"),
    };
    // A `local` value gains nothing from being unwrapped, and its `weight` may name the wrapper.
    let question = match is_json(&function.output) && !options.optional.local {
        true => generate!(json_shape),
        false => generate!(response_shape),
    };
    generate!({
        let __shape = #shape;
        #runtime::__private::Probe::value(__shape).#question(__shape)
    })
}

/// Asks a question about the output's type. An error about it is shown at `span`.
pub(super) fn probe(
    function: &Function,
    runtime: &Runtime,
    span: Span,
    question: &str,
) -> TokenStream {
    let (runtime, output) = (runtime.at(span), function.output_with(parse_quote!(_)));
    let question = name_at(question, span);
    generate!(at span => #runtime::__private::Probe::<#output>::new().#question())
}

/// Whether the value, inside any `Result` and `Option`, is written `Json<..>`.
fn is_json(output: &Type) -> bool {
    let Type::Path(ty) = bare_type(output) else {
        return false;
    };
    let is_outer = |last: &syn::PathSegment| {
        last.ident == "Option" || last.ident.to_string().ends_with("Result")
    };
    is_named(output, "Json")
        || (ty.path.segments.last().is_some_and(is_outer)
            && arguments(&ty.path).next().is_some_and(is_json))
}
