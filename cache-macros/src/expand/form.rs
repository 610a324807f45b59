//! The expression that finds out how a value can be kept: as a clone, as bytes, or both.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{GenericArgument, PathArguments, Type};

use super::{Runtime, generate, name_at};
use crate::function::Function;
use crate::function::inputs::bare_type;
use crate::options::cacheable::Options;

pub(super) fn of_value(function: &Function, options: &Options, runtime: &Runtime) -> TokenStream {
    let (output, weight) = (&function.output, options.optional.weight.as_ref());
    let part = Part {
        name: "value",
        span: output.span(),
        is_local: options.optional.local || shows_reference(output),
        is_weighed: weight.is_some(),
    };
    let form = part.form(function, options, runtime);
    let weight = weight.map(|weight| generate!(.weight(#weight)));
    generate!(#form #weight)
}

/// For `err_ttl`, which stands at `span`.
pub(super) fn of_error(
    function: &Function,
    options: &Options,
    runtime: &Runtime,
    span: Span,
) -> TokenStream {
    let part = Part {
        name: "error",
        span,
        is_local: options.optional.local,
        is_weighed: false,
    };
    part.form(function, options, runtime)
}

/// The value or the error in a function's output.
struct Part {
    name: &'static str,
    /// Where a missing trait is reported.
    span: Span,
    is_local: bool,
    is_weighed: bool,
}

impl Part {
    fn form(&self, function: &Function, options: &Options, runtime: &Runtime) -> TokenStream {
        let (span, codec) = (self.span, codec(options, runtime));
        let (runtime, part) = (runtime.at(span), name_at(self.name, span));
        let probe = generate!(at span => #runtime::__private::Probe::#part(__shape));
        // The type behind `impl Trait` is not inferred yet, so a probe cannot tell what it implements.
        let is_opaque = function.has_opaque_output();
        let ask = |question| match (is_opaque, name_at(question, span)) {
            (true, _) => generate!(::core::option::Option::None),
            (false, question) => generate!(at span => #probe.#question()),
        };
        let (copier, printer) = (ask("copier"), ask("printer"));
        let is_given = |name| options.list.given(name).is_some();
        let needs_wire = ["shared", "codec", "replicas"].into_iter().any(is_given);
        if options.optional.trust_serde {
            generate!(at span => #probe.trusted_form::<#codec>(#copier))
        } else if self.is_local && !needs_wire {
            let surveyed = (!self.is_weighed).then(|| generate!(.surveyed_by(#probe.surveyor())));
            generate!(at span => #probe.local_form() #surveyed)
        } else if needs_wire || is_opaque {
            generate!(at span => #probe.checked_form::<#codec>(#copier).printed_by(#printer))
        } else {
            generate! {at span =>
                #probe.any_form(#probe.wire::<#codec>()).surveyed_by(#probe.surveyor()).printed_by(#printer)
            }
        }
    }
}

fn codec(options: &Options, runtime: &Runtime) -> TokenStream {
    let (name, span) = match &options.optional.codec {
        None => ("Binary", Span::call_site()),
        Some(codec) => match codec.to_token_stream().to_string().as_str() {
            "json" | "Json" => ("Json", codec.span()),
            "bincode" | "Bincode" => ("Bincode", codec.span()),
            _ => return codec.to_token_stream(),
        },
    };
    let (runtime, name) = (runtime.at(span), name_at(name, span));
    generate!(at span => #runtime::codec::#name)
}

/// Whether the value visibly holds a reference, such as `&'static str`. No such value can be decoded,
/// but a probe overlooks lifetimes and would take it for one that can.
fn shows_reference(ty: &Type) -> bool {
    match bare_type(ty) {
        Type::Reference(_) => true,
        Type::Tuple(tuple) => tuple.elems.iter().any(shows_reference),
        Type::Array(array) => shows_reference(&array.elem),
        Type::Slice(slice) => shows_reference(&slice.elem),
        Type::Path(path) => path.path.segments.last().is_some_and(|last| {
            let PathArguments::AngleBracketed(generics) = &last.arguments else {
                return false;
            };
            let name = last.ident.to_string();
            // Another type's second argument may be an error, and its first a mere marker.
            let held = match name.as_str() {
                "HashMap" | "BTreeMap" => 2,
                "Option" | "Result" | "Vec" | "Box" | "Arc" | "HashSet" | "BTreeSet" => 1,
                _ => 0,
            };
            let is_reference =
                |argument: &_| matches!(argument, GenericArgument::Type(ty) if shows_reference(ty));
            generics.args.iter().take(held).any(is_reference)
        }),
        _ => false,
    }
}
