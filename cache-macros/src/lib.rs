//! The attributes and derives of `cache-runtime`, which exports and documents them.
//!
//! An attribute goes through four stages: `options` and `function` read what the user wrote,
//! `check` compares the two, and `expand` writes calls into the runtime. Policy lives there.

mod check;
mod derive {
    pub(crate) mod cluster;
    pub(crate) mod key;
}
mod duration;
mod expand;
mod fingerprint;
mod function;
mod options;

use proc_macro::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, Result, parse_macro_input};

use crate::function::{Function, Item};

/// Caches an async function's result until its TTL passes or one of its clusters is evicted.
#[proc_macro_attribute]
pub fn cacheable(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute("cacheable", item, |item| {
        let (options, behaviour) = (proc_macro2::TokenStream::from(options), item.behaviour());
        let fingerprint = fingerprint::fingerprint(quote!((#options) #behaviour));
        let function = Function::new(item, "cacheable")?;
        let options = syn::parse2(options)?;
        check::cacheable(&function, &options)?;
        expand::cacheable::expand(&function, &options, fingerprint)
    })
}

/// Evicts clusters when an async function has run, before its caller goes on.
#[proc_macro_attribute]
pub fn evicts(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute("evicts", item, |item| {
        let function = Function::new(item, "evicts")?;
        let options = syn::parse(options)?;
        check::evicts(&function)?;
        Ok(expand::evicts::expand(&function, &options))
    })
}

/// Makes a struct the name of a group of entries. Its fields are the group's id.
#[proc_macro_derive(Cluster, attributes(cluster))]
pub fn derive_cluster(input: TokenStream) -> TokenStream {
    derive::cluster::expand(&parse_macro_input!(input as DeriveInput)).into()
}

/// Lets a type be an argument of a cached function, by writing each of its fields into the key.
#[proc_macro_derive(CacheKey, attributes(key))]
pub fn derive_cache_key(input: TokenStream) -> TokenStream {
    derive::key::expand(parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// After a mistake the user's item is emitted as it was, so that its callers add no more errors.
fn attribute(
    name: &str,
    tokens: TokenStream,
    expand: impl FnOnce(Item) -> Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let expansion = match syn::parse(tokens.clone()) {
        Ok(item) => expand(item),
        Err(error) => Err(Error::new(
            error.span(),
            format!("`#[{name}]` is not on a function: expected an `async fn`"),
        )),
    };
    expansion.map_or_else(
        |error| {
            let item = syn::parse(tokens.clone()).map_or_else(|_| tokens.into(), Item::into_plain);
            let error = error.into_compile_error();
            quote!(#error #item).into()
        },
        Into::into,
    )
}
