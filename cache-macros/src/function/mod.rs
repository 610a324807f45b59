//! The annotated function, taken apart.
//!
//! Its body is never parsed, so a half-typed one still expands and an editor can complete it.

mod async_trait;
pub(crate) mod inputs;
pub(crate) mod style;
pub(crate) mod tokens;

use proc_macro2::{Delimiter, Group, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Error, FnArg, Result, ReturnType, Signature, Token, Type, Visibility};

use self::inputs::Input;
use self::style::Style;
use self::tokens::regroup;

/// A function as it was written.
pub(crate) struct Item {
    attrs: Vec<Attribute>,
    vis: Visibility,
    sig: Signature,
    /// Absent in a trait's required method.
    block: Option<Group>,
}

impl Parse for Item {
    fn parse(input: ParseStream) -> Result<Self> {
        let (attrs, vis, sig) = (
            input.call(Attribute::parse_outer)?,
            input.parse()?,
            input.parse()?,
        );
        let block = match input.parse::<Option<Token![;]>>()? {
            Some(_) => None,
            None => Some(input.step(|cursor| match cursor.group(Delimiter::Brace) {
                Some((inside, span, rest)) => {
                    let mut block = Group::new(Delimiter::Brace, inside.token_stream());
                    block.set_span(span.join());
                    Ok((block, rest))
                }
                None => Err(cursor.error("expected the function's body")),
            })?),
        };
        Ok(Self {
            attrs,
            vis,
            sig,
            block,
        })
    }
}

impl Item {
    /// The function without the attributes that only this macro understands.
    pub(crate) fn into_plain(mut self) -> TokenStream {
        for input in &mut self.sig.inputs {
            let (FnArg::Receiver(syn::Receiver { attrs, .. })
            | FnArg::Typed(syn::PatType { attrs, .. })) = input;
            attrs.retain(|attr| !attr.path().is_ident("key"));
        }
        let Self {
            attrs,
            vis,
            sig,
            block,
        } = self;
        let block = block.map_or_else(|| quote!(;), ToTokens::into_token_stream);
        quote!(#(#attrs)* #vis #sig #block)
    }

    /// What decides the function's results: not its documentation, lints or visibility.
    pub(crate) fn behaviour(&self) -> TokenStream {
        let Self { sig, block, .. } = self;
        quote!(#sig #block)
    }
}

/// A function with a body.
#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) vis: Visibility,
    pub(crate) sig: Signature,
    pub(crate) inputs: Vec<Input>,
    /// The type that a call gives, once it is awaited if it is a future.
    pub(crate) output: Type,
    pub(crate) body: Group,
    pub(crate) style: Style,
    /// The type of the body's value, if that is a future of the output.
    pub(crate) future: Option<Type>,
}

impl Function {
    pub(crate) fn new(item: Item, attribute: &str) -> Result<Self> {
        let Item {
            mut attrs,
            vis,
            mut sig,
            block,
        } = item;
        let name = sig.ident.clone();
        let Some(block) = block else {
            let message = format!(
                "`{name}` has no body: expected a function with one\n\
                 put `#[{attribute}]` on each implementation of this method"
            );
            return Err(Error::new(name.span(), message));
        };
        let block = hoist_inner_attributes(&block, &mut attrs)?;

        if let Some(keyword) = &sig.constness {
            let message = format!("`{name}` is `const`: expected a function that runs at run time");
            return Err(Error::new(keyword.span, message));
        }
        let returned = match &sig.output {
            ReturnType::Type(_, returned) => (**returned).clone(),
            ReturnType::Default => syn::parse_quote_spanned!(name.span()=> ()),
        };
        let (style, output) = match sig.asyncness {
            Some(_) => (Style::Async, returned.clone()),
            None => style::of_future(&returned).unwrap_or((Style::Blocking, returned.clone())),
        };
        let unboxed = (style == Style::Boxed)
            .then(|| async_trait::unbox(&mut sig, &block))
            .flatten();
        let makes_future = matches!(style, Style::Future | Style::Boxed) && unboxed.is_none();
        // `#[instrument]` would log an argument that we had given a name.
        let is_instrumented = attrs.iter().any(|attr| {
            attr.path()
                .segments
                .iter()
                .any(|part| part.ident == "instrument")
        });
        let inputs = inputs::take(&mut sig, !is_instrumented)?;
        Ok(Self {
            attrs,
            vis,
            sig,
            inputs,
            output,
            body: unboxed.unwrap_or(block),
            style,
            future: makes_future.then_some(returned),
        })
    }

    pub(crate) fn name(&self) -> String {
        syn::ext::IdentExt::unraw(&self.sig.ident).to_string()
    }

    /// The output type, with `stand_in` for each `impl Trait`, which a body cannot name.
    pub(crate) fn output_with(&self, stand_in: Type) -> Type {
        let mut output = self.output.clone();
        Opaque {
            stand_in,
            found: false,
        }
        .visit_type_mut(&mut output);
        output
    }

    pub(crate) fn has_opaque_output(&self) -> bool {
        let mut opaque = Opaque {
            stand_in: syn::parse_quote!(_),
            found: false,
        };
        opaque.visit_type_mut(&mut self.output.clone());
        opaque.found
    }

    /// The function, with `statements` in place of its body.
    pub(crate) fn with_body(&self, statements: TokenStream) -> TokenStream {
        let Self {
            attrs, vis, sig, ..
        } = self;
        let statements = match self.style {
            Style::Async | Style::Blocking => statements,
            Style::Future => quote!(async move { #statements }),
            // The shape that `#[async_trait]` made, which further attributes look for in turn.
            Style::Boxed => quote!(::std::boxed::Box::pin(async move { #statements })),
        };
        let mut block = Group::new(Delimiter::Brace, statements);
        block.set_span(self.body.span());
        // The `async` block is ours, so its author can do nothing about this lint.
        let allow =
            matches!(self.style, Style::Future).then(|| quote!(#[allow(clippy::manual_async_fn)]));
        quote!(#(#attrs)* #allow #vis #sig #block)
    }
}

/// Moves `#![allow(..)]` and the like out to the function, whose body becomes an inner block.
fn hoist_inner_attributes(block: &Group, attrs: &mut Vec<Attribute>) -> Result<Group> {
    let split = |input: ParseStream| {
        Ok((
            input.call(Attribute::parse_inner)?,
            input.parse::<TokenStream>()?,
        ))
    };
    let (inner, rest) = syn::parse::Parser::parse2(split, block.stream())?;
    attrs.extend(inner.into_iter().map(|attr| Attribute {
        style: syn::AttrStyle::Outer,
        ..attr
    }));
    Ok(regroup(block, rest))
}

struct Opaque {
    stand_in: Type,
    found: bool,
}

impl VisitMut for Opaque {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        if let Type::ImplTrait(_) = ty {
            *ty = self.stand_in.clone();
            self.found = true;
        } else {
            visit_mut::visit_type_mut(self, ty);
        }
    }
}
