//! `derive(CacheKey)`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Data, DeriveInput, Error, Field, Fields, Generics, Ident, Path, Result, Type,
    ext::IdentExt, parse_quote, spanned::Spanned,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::function::tokens::mentions;

/// How one field enters the key.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Plain,
    Unordered,
    Serde,
    Display,
    Skip,
}

const FIELD_OPTIONS: &str = "`unordered`, `serde`, `display` or `skip`";

pub(crate) fn expand(input: DeriveInput) -> Result<TokenStream> {
    let mut derive = Derive {
        runtime: runtime_path(&input.attrs)?,
        key: Ident::new("key", Span::mixed_site()),
        name: &input.ident,
        generics: input.generics.clone(),
    };
    let arms = match &input.data {
        Data::Struct(data) => vec![derive.arm(None, &data.fields)?],
        Data::Enum(data) => {
            let arms = data.variants.iter().map(|variant| {
                if let Some(attr) = key_attrs(&variant.attrs).next() {
                    let message = "`#[key(..)]` on a variant: expected it on one of its fields";
                    return Err(Error::new_spanned(attr, message));
                }
                derive.arm(Some(&variant.ident), &variant.fields)
            });
            arms.collect::<Result<_>>()?
        }
        Data::Union(data) => {
            let message = "`union` cannot derive `CacheKey`: expected a struct or an enum, \
                           or implement `CacheKey` by hand";
            return Err(Error::new_spanned(data.union_token, message));
        }
    };

    let Derive {
        runtime,
        key,
        name,
        generics,
    } = derive;
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    // A reference to an empty enum does not count as uninhabited.
    let subject = if arms.is_empty() {
        quote!(*self)
    } else {
        quote!(self)
    };
    let newtype = newtype(&input, &runtime);
    Ok(quote! {
        #newtype

        #[automatically_derived]
        impl #impl_generics #runtime::CacheKey for #name #type_generics #where_clause {
            #[inline]
            #[allow(unused_variables)]
            fn write_key(&self, #key: &mut #runtime::KeyWriter) {
                #key.nested(|#key| match #subject { #(#arms)* })
            }
        }
    })
}

/// Lets a struct of one field be a cluster's id, if that field is `Display`.
fn newtype(input: &DeriveInput, runtime: &Path) -> Option<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return None;
    };
    let fields: Vec<_> = data.fields.members().zip(&data.fields).collect();
    let [(member, Field { ty, .. })] = &fields[..] else {
        return None;
    };
    let (name, mut generics) = (&input.ident, input.generics.clone());
    // Without the `for`, a bound that does not hold would be an error here.
    let bound = parse_quote!(for<'__id> #ty: ::core::fmt::Display);
    generics.make_where_clause().predicates.push(bound);
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    Some(quote! {
        #[automatically_derived]
        impl #impl_generics #runtime::__private::Newtype for #name #type_generics #where_clause {
            fn write_id(&self, formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Display::fmt(&self.#member, formatter)
            }
        }
    })
}

struct Derive<'a> {
    runtime: Path,
    key: Ident,
    name: &'a Ident,
    generics: Generics,
}

impl Derive<'_> {
    /// The match arm that writes a struct or one variant.
    fn arm(&mut self, variant: Option<&Ident>, fields: &Fields) -> Result<TokenStream> {
        let mut keyed = Vec::new();
        for (member, field) in fields.members().zip(fields) {
            match mode(field)? {
                Mode::Skip => {}
                mode => keyed.push((member, field, mode)),
            }
        }
        // Builds that run side by side must not read one field or variant as another. So nothing
        // depends on the order of declaration, and a hash of the names comes first.
        let name_of = |field: &Field| field.ident.as_ref().map(|name| name.unraw().to_string());
        keyed.sort_by_key(|(_, field, _)| name_of(field));
        let variant_name = variant.map(|name| name.unraw().to_string());
        let field_names = keyed.iter().filter_map(|(_, field, _)| name_of(field));
        let names: Vec<_> = variant_name.into_iter().chain(field_names).collect();
        let tag = (!names.is_empty()).then(|| {
            let (runtime, key, hash) = (
                &self.runtime,
                &self.key,
                xxh3_64(names.join(",").as_bytes()),
            );
            quote!(#runtime::CacheKey::write_key(&#hash, #key);)
        });

        let (mut bindings, mut writes) = (Vec::new(), Vec::new());
        for (index, (member, field, mode)) in keyed.into_iter().enumerate() {
            let span = Span::mixed_site().located_at(field.ty.span());
            let binding = format_ident!("__field{index}", span = span);
            writes.push(self.write(&binding, field, mode));
            bindings.push(quote!(#member: #binding));
        }
        let variant = variant.map(|name| quote!(::#name));
        Ok(quote!(Self #variant { #(#bindings,)* .. } => { #tag #(#writes)* }))
    }

    /// The statement that writes one field. Adds the bounds that it needs.
    fn write(&mut self, binding: &Ident, field: &Field, mode: Mode) -> TokenStream {
        let (runtime, ty) = (self.runtime.clone(), &field.ty);
        let (function, bound) = match mode {
            Mode::Unordered => (
                quote!(__private::unordered),
                quote!(#runtime::__private::Unordered),
            ),
            Mode::Serde => (
                quote!(__private::with_serde),
                quote!(#runtime::__private::SerdeKey),
            ),
            Mode::Display => (
                quote!(__private::with_display),
                quote!(::core::fmt::Display),
            ),
            Mode::Plain | Mode::Skip => (quote!(CacheKey::write_key), quote!(#runtime::CacheKey)),
        };
        let tokens = ty.to_token_stream();
        let parameters: Vec<_> = self
            .generics
            .type_params()
            .map(|parameter| parameter.ident.clone())
            .filter(|parameter| mentions(tokens.clone(), parameter))
            .collect();
        // Bounding the field's type suits `T::Id` and `PhantomData<T>`, but the compiler cannot
        // prove such a bound on a type that contains itself.
        let this = Ident::new("Self", Span::call_site());
        let recursive = mentions(tokens.clone(), self.name) || mentions(tokens, &this);
        let predicates = &mut self.generics.make_where_clause().predicates;
        if recursive {
            let bound = if mode == Mode::Unordered {
                quote!(#runtime::CacheKey)
            } else {
                bound
            };
            for parameter in parameters {
                predicates.push(parse_quote!(#parameter: #bound));
            }
        } else if !parameters.is_empty() {
            // Bounds on both `&'a T` and `&'b T` would be ambiguous.
            let ty = if let Type::Reference(reference) = ty {
                &reference.elem
            } else {
                ty
            };
            predicates.push(parse_quote!(#ty: #bound));
        }
        let key = &self.key;
        quote_spanned!(ty.span()=> #runtime::#function(#binding, #key);)
    }
}

fn key_attrs(attrs: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attrs.iter().filter(|attr| attr.path().is_ident("key"))
}

fn runtime_path(attrs: &[Attribute]) -> Result<Path> {
    let mut path = parse_quote!(::cache_runtime);
    for attr in key_attrs(attrs) {
        attr.parse_nested_meta(|meta| {
            if !meta.path.is_ident("crate") {
                let word = meta.path.to_token_stream();
                return Err(meta.error(format!(
                    "unknown option `{word}` on a type: expected `crate = path` \
                     ({FIELD_OPTIONS} goes on a field)"
                )));
            }
            let value = meta.value()?;
            path = match value.parse::<Option<syn::LitStr>>()? {
                Some(quoted) => quoted.parse()?,
                None => value.parse()?,
            };
            Ok(())
        })?;
    }
    Ok(path)
}

fn mode(field: &Field) -> Result<Mode> {
    let mut mode = Mode::Plain;
    for attr in key_attrs(&field.attrs) {
        attr.parse_nested_meta(|meta| {
            let word = meta.path.to_token_stream().to_string();
            let chosen = match word.as_str() {
                "unordered" => Mode::Unordered,
                "serde" => Mode::Serde,
                "display" => Mode::Display,
                "skip" => Mode::Skip,
                _ => {
                    return Err(
                        meta.error(format!("unknown option `{word}`: expected {FIELD_OPTIONS}"))
                    );
                }
            };
            if mode != Mode::Plain {
                let message =
                    format!("`{word}` is a second option: expected one of {FIELD_OPTIONS}");
                return Err(meta.error(message));
            }
            mode = chosen;
            Ok(())
        })?;
    }
    Ok(mode)
}
