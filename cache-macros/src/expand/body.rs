//! The user's body, as a future that behaves like the plain function's.

use proc_macro2::{Group, TokenStream};
use syn::spanned::Spanned;
use syn::{Type, parse_quote};

use super::{Runtime, generate};
use crate::function::Function;
use crate::function::inputs::{Input, Role};
use crate::function::style::Style;
use crate::function::tokens::regroup;

/// The function with a body that gives its output, and not a future of it. What the body does before it
/// makes that future then happens at the first poll, and only on a miss.
pub(super) fn awaited(function: &Function) -> Function {
    let Some(future) = function.future.clone() else {
        return function.clone();
    };
    let maker = Function {
        output: future,
        future: None,
        ..function.clone()
    };
    then(&maker, function.output.clone(), &generate!(__output.await))
}

/// The function with another output, which `convert` makes of the body's `__output`.
pub(super) fn then(function: &Function, output: Type, convert: &TokenStream) -> Function {
    let block = block(function, TokenStream::new(), &function.body);
    let statements = generate! {
        #[allow(clippy::async_yields_async)]
        let __output = async move #block.await;
        #convert
    };
    Function {
        output,
        body: regroup(&function.body, statements),
        ..function.clone()
    }
}

/// The output of `future`, for which a synchronous function blocks.
pub(super) fn wait(function: &Function, future: &TokenStream, runtime: &Runtime) -> TokenStream {
    match function.style {
        Style::Blocking => generate!(#runtime::block_on(#future)),
        _ => generate!(#future.await),
    }
}

/// An async block that owns all the inputs.
pub(super) fn owning(function: &Function) -> TokenStream {
    let block = block(
        function,
        function.inputs.iter().map(take).collect(),
        &function.body,
    );
    generate!(async move #block)
}

/// The future that `run` makes of `__body`. It is a block so that its variables are gone before the
/// `await`, and take no room in the function's future.
pub(super) fn run(body: &TokenStream, run: &TokenStream, runtime: &Runtime) -> TokenStream {
    generate!({
        let __body = #body;
        #runtime::__private::Shallow::new(#runtime::__private::Probe::of(&__body), #run)
    })
}

/// The block of a future that runs `body` after `prelude`.
pub(super) fn block(function: &Function, prelude: TokenStream, body: &Group) -> TokenStream {
    let output = function.output_with(parse_quote!(_));
    // This `return` gives the block its type, so `?` and `return` convert as in a function.
    let hint = generate! {at output.span() =>
        if let ::core::option::Option::Some(__output) = ::core::option::Option::None::<#output> {
            #[allow(unreachable_code)]
            return __output;
        }
    };
    // The `let` drops the body's temporaries before its inputs.
    generate!({
        #hint
        #prelude
        let __output: #output = #body;
        #[allow(unreachable_code)]
        __output
    })
}

/// Moves an input into the future, whether the body uses it or not, to be dropped in its turn.
pub(super) fn take(input: &Input) -> TokenStream {
    let name = &input.name;
    match input.role {
        Role::Receiver => generate!(let _ = &#name;),
        _ => bind(input, &generate!(#name)),
    }
}

/// Gives `value` the input's name.
pub(super) fn bind(input: &Input, value: &TokenStream) -> TokenStream {
    let Input {
        name,
        mutability,
        attrs,
        ..
    } = input;
    // An input that only the attribute uses is not unused.
    generate! {
        #(#attrs)*
        #[allow(unused_variables)]
        let #mutability #name = #value;
    }
}
