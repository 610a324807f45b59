//! `#[derive(Cluster)]`.

use proc_macro2::{Ident, TokenStream};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Lit, Path, Result, parse_quote};

use crate::expand::{Runtime, generate};
use crate::options::list::{OptionList, for_each_item};
use crate::options::value::literal;

const KNOWN: &[(&str, &str)] = &[
    ("name", "name = \"project\""),
    ("strict", "strict"),
    ("external", "external"),
    ("crate", "crate = my_facade::cache"),
];

#[derive(Default)]
struct Options {
    name: Option<String>,
    strict: bool,
    external: bool,
    runtime: Option<Path>,
}

/// After a mistake the type still becomes a cluster, so that its uses add no errors of their own.
pub(crate) fn expand(input: &DeriveInput) -> TokenStream {
    let mut options = Options::default();
    let error = options.read(&input.attrs).and_then(|()| check(input)).err();
    let mut tokens = implement(input, &options);
    tokens.extend(error.map(Error::into_compile_error));
    tokens
}

impl Options {
    fn read(&mut self, attrs: &[Attribute]) -> Result<()> {
        let mut list = OptionList::new("cluster", KNOWN);
        attrs
            .iter()
            .filter(|attr| attr.path().is_ident("cluster"))
            .try_for_each(|attr| {
                attr.parse_args_with(|input: ParseStream| {
                    for_each_item(input, || self.read_one(&mut list, input))
                })
            })
    }

    fn read_one(&mut self, list: &mut OptionList, input: ParseStream) -> Result<()> {
        let option = list.name(input)?;
        match option.name.to_string().as_str() {
            "name" => {
                let name = option.value()?;
                self.name = Some(match literal(&name) {
                    Some(Lit::Str(name)) if !name.value().trim().is_empty() => name.value(),
                    _ => return Err(option.refuse(&name, "a name in quotes, as in \"project\"")),
                });
            }
            "strict" => self.strict = option.flag()?,
            "external" => self.external = option.flag()?,
            _ => self.runtime = Some(option.path()?),
        }
        Ok(())
    }
}

fn check(input: &DeriveInput) -> Result<()> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        let message = format!(
            "`{name}` is not a struct: expected a cluster such as `struct {name}(u64);`, whose fields are its id"
        );
        return Err(Error::new(name.span(), message));
    };
    match data
        .fields
        .iter()
        .flat_map(|field| &field.attrs)
        .find(|attr| attr.path().is_ident("cluster"))
    {
        Some(attr) => Err(Error::new_spanned(
            attr,
            format!("`#[cluster]` is on a field: expected it on `{name}` itself"),
        )),
        None => Ok(()),
    }
}

fn implement(input: &DeriveInput, options: &Options) -> TokenStream {
    let Options {
        strict, external, ..
    } = options;
    let runtime = Runtime(options.runtime.as_ref());
    let ty = &input.ident;
    let name = options
        .name
        .clone()
        .unwrap_or_else(|| snake_case(&ty.unraw().to_string()));
    // Never zero, with which the key of `all()` begins.
    let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) | 1;

    let (mut ids, mut writes) = (Vec::new(), Vec::new());
    if let Data::Struct(data) = &input.data {
        for (member, field) in data.fields.members().zip(&data.fields) {
            let (span, id_type) = (field.ty.span(), &field.ty);
            let runtime = runtime.at(span);
            let probe = generate!(at span => #runtime::__private::Probe::<#id_type>::new());
            let [display, write] =
                ["display_id", "write_id"].map(|method| Ident::new(method, span));
            ids.push(generate!(at span => &#probe.#display(&self.#member)));
            writes.push(generate!(at span => #probe.#write(&self.#member, __key);));
        }
    }
    let id_count = ids.len();

    let mut generics = input.generics.clone();
    for param in input.generics.type_params().map(|param| &param.ident) {
        generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(#param: ::core::fmt::Display));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let (kind, type_name) = (
        generate!(#runtime::Kind::new(#name, #strict, #external)),
        ty.unraw().to_string(),
    );
    generate! {
        #runtime::__private::register! {
            #runtime::__private::Declared::Type(#runtime::__private::TargetType {
                module: ::core::module_path!(),
                name: #type_name,
                kinds: &[#kind],
                is_cluster: true,
                ids: #id_count,
            })
        }

        #[automatically_derived]
        impl #parameters #runtime::Cluster for #ty #arguments #bounds {
            const KIND: #runtime::Kind = #kind;
        }

        #[automatically_derived]
        impl #parameters #runtime::Target for #ty #arguments #bounds {
            const STRICT: bool = #strict;

            fn add_to(&self, __targets: &mut #runtime::Targets) {
                #runtime::__private::add_cluster(__targets, <Self as #runtime::Cluster>::KIND, &[#(#ids),*]);
            }

            #[inline]
            fn write_key(&self, __key: &mut #runtime::KeyWriter) {
                #runtime::CacheKey::write_key(&#hash, __key);
                #runtime::Target::write_ids(self, __key);
            }

            #[inline]
            fn write_ids(&self, __key: &mut #runtime::KeyWriter) {
                #(#writes)*
            }
        }

        impl #parameters #ty #arguments #bounds {
            /// Every cluster of this kind, as a target.
            #[must_use]
            pub const fn all() -> #runtime::All<Self> {
                #runtime::All::new()
            }
        }
    }
}

/// Other programs know a kind by this name, so the rule never changes.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let before = letters[..index].last().filter(|before| **before != '_');
        let ends_acronym = letters
            .get(index + 1)
            .is_some_and(|after| after.is_lowercase());
        if letter.is_uppercase()
            && before.is_some_and(|before| !before.is_uppercase() || ends_acronym)
        {
            snake.push('_');
        }
        snake.extend(letter.to_lowercase());
    }
    snake
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kind_is_its_type_in_snake_case() {
        let names = [
            "Project",
            "LabelSet",
            "HTTPRoute",
            "UserID",
            "S3Bucket",
            "Old_Style",
            "ÅrsRapport",
        ];
        let kinds = [
            "project",
            "label_set",
            "http_route",
            "user_id",
            "s3_bucket",
            "old_style",
            "års_rapport",
        ];
        assert_eq!(names.map(super::snake_case), kinds);
    }
}
