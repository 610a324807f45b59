//! The expansion of `#[evicts]`.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse_quote;
use syn::spanned::Spanned;

use super::{Runtime, body, borrow, generate, handles, ids, mentions};
use crate::function::Function;
use crate::function::inputs::{Input, Role};
use crate::function::style::Style;
use crate::function::tokens;
use crate::options::evicts::Options;

pub(crate) fn expand(function: &Function, options: &Options) -> TokenStream {
    let runtime = Runtime(options.runtime.as_ref());
    let function = &body::awaited(function);
    let declared = function.output_with(parse_quote!(()));
    let targets = options.targets.iter().map(|target| {
        let (span, borrowed) = (target.span(), borrow(&ids::cloned(target, function, &runtime)));
        let runtime = runtime.at(span);
        generate!(at span => #runtime::__private::Probe::<#declared>::new().add_target(#borrowed, &mut __targets);)
    });
    // A clone, because the body may take the `self` that holds the cache.
    let cache = match options.cache.as_ref().map(borrow) {
        Some(cache) => {
            generate!(::core::option::Option::Some(<#runtime::Cache as ::core::clone::Clone>::clone(#cache)))
        }
        None => generate!(::core::option::Option::None),
    };
    let failed = match options.on_ok {
        Some(span) => generate!(at span => __probe.is_err()),
        None => generate!(__probe.failed()),
    };
    let (mutation, from_output) = (
        mutation(function, options, &runtime),
        from_output(options, &runtime),
    );
    let (kept, body) = body(function, options);
    let in_transaction = options.in_transaction.as_ref();
    let handles = handles::judge(function.inputs.iter(), in_transaction, &runtime);
    let require_done = generate!(at function.output.span() => __probe.success().require_done(););
    // The output is probed from the body, which also knows the type behind `impl Trait`.
    let run = generate!({
        let __probe = #runtime::__private::Probe::output(&__body);
        #require_done
        #runtime::__private::Write::new(#mutation, __handles, __cache.as_ref(), __targets, #failed, __probe.refusal())
            .run(__body, #from_output)
    });
    let run = body::run(&body, &run, &runtime);
    let write = generate!({
        let mut __targets = #runtime::Targets::new();
        #(#targets)*
        let __cache = #cache;
        let __handles = #handles;
        #run
    });
    let refills = &options.refills;
    let output = body::wait(function, &write, &runtime);
    function.with_body(if refills.is_empty() {
        output
    } else {
        let wait = (function.style != Style::Blocking).then(|| generate!(.await));
        let refill = generate!(#runtime::__private::refill(async { #(let _ = #refills #wait;)* }));
        let refill = body::wait(function, &refill, &runtime);
        generate! {
            #kept
            let __output = #output;
            if #runtime::__private::Probe::of(&__output).ok(&__output).is_some() {
                #refill;
            }
            __output
        }
    })
}

fn mutation(function: &Function, options: &Options, runtime: &Runtime) -> TokenStream {
    let name = function.name();
    let blocking = (function.style == Style::Blocking).then(|| generate!(.blocking()));
    let on_ok = options.on_ok.map(|_| generate!(.on_ok()));
    let again_after = options
        .again_after
        .as_ref()
        .map(|delay| generate!(.again_after(#delay)));
    let targets_output = (!options.from_output.is_empty()).then(|| generate!(.targets_output()));
    let targets = mentions::of(
        options.targets.iter().chain(&options.from_output),
        function,
        runtime,
    );
    generate!({
        static __MUTATION: #runtime::__private::Mutation =
            #runtime::__private::Mutation::new(::core::module_path!(), #name).targets(#targets) #blocking #on_ok #again_after #targets_output;
        #runtime::__private::register!(#runtime::__private::Declared::Write(&__MUTATION));
        &__MUTATION
    })
}

fn from_output(options: &Options, runtime: &Runtime) -> TokenStream {
    if options.from_output.is_empty() {
        return generate!(|_, _| ());
    }
    let adds = options.from_output.iter().map(|closure| {
        let runtime = runtime.at(closure.span());
        generate!(at closure.span() => #runtime::__private::add_from_output(__ok, __targets, #closure);)
    });
    generate!(move |__output, __targets| {
        let __ok = match __output {
            ::core::option::Option::Some(__output) => #runtime::__private::Probe::of(__output).ok(__output),
            ::core::option::Option::None => ::core::option::Option::None,
        };
        #(#adds)*
    })
}

/// The statements that keep the inputs which `refill` needs, and the body, which only borrows those.
fn body(function: &Function, options: &Options) -> (TokenStream, TokenStream) {
    if options.refills.is_empty() {
        return (TokenStream::new(), body::owning(function));
    }
    let is_kept = |input: &&Input| {
        options
            .refills
            .iter()
            .any(|call| tokens::mentions(call.to_token_stream(), &input.name))
    };
    let (kept, moved): (Vec<_>, Vec<_>) = function
        .inputs
        .iter()
        .filter(|input| input.role != Role::Receiver)
        .partition(is_kept);
    let block = body::block(
        function,
        moved.into_iter().map(body::take).collect(),
        &function.body,
    );
    (
        kept.into_iter().map(body::take).collect(),
        generate!(async #block),
    )
}
