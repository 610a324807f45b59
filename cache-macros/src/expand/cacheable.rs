//! The expansion of `#[cacheable]`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, Result, Type, parse_quote};

use super::{Runtime, batch, body, borrow, detach, generate, handle, key, mentions, name_at};
use crate::function::inputs::bare_type;
use crate::function::{Function, transaction};
use crate::options::batch::{Batch, Entry};
use crate::options::cacheable::Options;
use crate::options::value::{Length, is_closure};

pub(crate) fn expand(
    function: &Function,
    options: &Options,
    fingerprint: u64,
) -> Result<TokenStream> {
    let runtime = Runtime(options.optional.runtime.as_ref());
    let expansion = Expansion {
        function,
        options,
        runtime: &runtime,
    };
    let site = expansion.site(fingerprint);
    let mut items = function.with_body(match &options.optional.batch {
        Some(batch) => expansion.batch(batch, &site)?,
        None => expansion.single(&site)?,
    });
    if let Some(entry) = &options.optional.entry {
        items.extend(expansion.handle(entry)?);
    }
    Ok(items)
}

struct Expansion<'a> {
    function: &'a Function,
    options: &'a Options,
    runtime: &'a Runtime<'a>,
}

impl Expansion<'_> {
    fn single(&self, site: &TokenStream) -> Result<TokenStream> {
        let (runtime, shape, form, policy) =
            (self.runtime, self.shape(), self.value_form(), self.policy());
        let refusal = self.refusal();
        let call = generate! {
            let __site = #site;
            let __shape = #shape;
            let __form = #form;
            if let ::core::option::Option::Some(__hit) =
                #runtime::__private::lookup(__shape, __form, __site, __cache, &__key)
            {
                return __hit;
            }
            (#runtime::__private::Call::new(__site, __cache, &__key, __clusters), #policy #refusal)
        };
        let call = self.keyed(self.function, &self.cache(), &call);
        let run = self.run(self.function, "__policy", &generate!(__call,))?;
        Ok(generate! {
            let (__call, __policy) = #call;
            #run.await
        })
    }

    fn batch(&self, batch: &Batch, site: &TokenStream) -> Result<TokenStream> {
        let (runtime, cache, form, policy) =
            (self.runtime, self.cache(), self.value_form(), self.policy());
        let (rest, Batch { id, ids }) = (batch::without_ids(self.function, batch)?, batch);
        let (output, refusal) = (&rest.output, self.refusal());
        let new = {
            let runtime = runtime.at(output.span());
            generate!(at output.span() => #runtime::__private::Batch::<#output>::new)
        };
        let add = generate! {
            #runtime::CacheKey::write_key(#id, &mut __key);
            if __batch.lacks(#id, __form, __site, __cache, &__key) {
                let __call = #runtime::__private::Call::new(__site, __cache, &__key, __clusters);
                __batch.add(#id, __call, #policy);
            }
        };
        let add = self.keyed(&rest, &generate!(__cache), &add);
        let run = self.run(&rest, "__batch", &TokenStream::new())?;
        Ok(generate! {
            let mut __batch = #new(#ids.len()) #refusal;
            match (#cache, #site, __batch.shape()) {
                (__cache, __site, __shape) => {
                    let __form = #form;
                    for #id in #ids.iter() #add
                }
            }
            let __missing = __batch.missing();
            #run.await
        })
    }

    fn handle(&self, entry: &Entry) -> Result<TokenStream> {
        let (runtime, name) = (self.runtime, self.function.name());
        let parts = generate! {
            static __NAME: #runtime::__private::Function =
                #runtime::__private::Function::new(::core::module_path!(), #name, 0);
            (#runtime::__private::entry_tag(&__NAME, &__key), __cache.cloned())
        };
        let parts = self.keyed(self.function, &self.cache(), &parts);
        handle::function(self.function, entry, &parts, runtime)
    }

    fn cache(&self) -> TokenStream {
        let runtime = self.runtime;
        match self.options.optional.cache.as_ref().map(borrow) {
            Some(cache) => generate!(::core::option::Option::Some::<&#runtime::Cache>(#cache)),
            None => generate!(::core::option::Option::None::<&#runtime::Cache>),
        }
    }

    /// A block in which `then` has `__cache`, `__clusters` and the `__key` of `function`'s inputs.
    fn keyed(&self, function: &Function, cache: &TokenStream, then: &TokenStream) -> TokenStream {
        let (options, runtime) = (self.options, self.runtime);
        let key = key::statements(function, &options.optional, runtime);
        let clusters = options.clusters.iter().rfold(generate!(()), |rest, cluster| {
            let (runtime, borrowed) = (runtime.at(cluster.span()), borrow(cluster));
            generate!(at cluster.span() => (#runtime::__private::write_cluster(#borrowed, &mut __key), #rest))
        });
        // `match` keeps the temporaries that clusters borrow, and drops them before the body runs.
        generate!({
            let mut __key = #runtime::KeyWriter::new();
            match (#cache, &#clusters) {
                (__cache, __clusters) => {
                    #key
                    #then
                }
            }
        })
    }

    /// The future in which the variable `runner` runs `function`'s body.
    fn run(&self, function: &Function, runner: &str, call: &TokenStream) -> Result<TokenStream> {
        let (body, span, method) = match self.options.background() {
            Some(option) => {
                let body = detach::future(function, option, self.runtime)?;
                (body, option.span(), "run_detachable")
            }
            None => (body::owning(function), Span::call_site(), "run"),
        };
        let [runner, method] =
            [runner, method].map(|name| Ident::new(name, Span::mixed_site().located_at(span)));
        let run = generate!(at span => #runner.#method(#call __body));
        Ok(body::run(&body, &run, self.runtime))
    }

    fn refusal(&self) -> Option<TokenStream> {
        let refuse = self.probe_output(self.options.optional.refuses?, "refuse");
        Some(generate!(.refuse_with(#refuse)))
    }

    fn site(&self, fingerprint: u64) -> TokenStream {
        let Self {
            function,
            options,
            runtime,
        } = self;
        let name = function.name();
        let constants = options
            .optional
            .constants
            .iter()
            .map(|(name, value)| generate!(.#name(#value)));
        let in_transaction = transaction::setter(options.optional.in_transaction, &function.sig);
        let handle = options.optional.entry.as_ref().map(|entry| {
            let name = entry.name.to_string();
            generate!(.with_handle().handle(#name))
        });
        let dependencies = mentions::dependencies(function.body.stream());
        let clusters = mentions::of(
            options.clusters.iter().chain(&dependencies),
            function,
            runtime,
        );
        generate!({
            static __FUNCTION: #runtime::__private::Function =
                #runtime::__private::Function::new(::core::module_path!(), #name, #fingerprint) .clusters(#clusters) #(#constants)* #in_transaction #handle;
            #runtime::__private::register!(#runtime::__private::Declared::Read(&__FUNCTION));
            #runtime::__private::Site::of(&__FUNCTION, &|| ())
        })
    }

    fn shape(&self) -> TokenStream {
        let Self {
            function,
            options,
            runtime,
        } = self;
        let needs_result = options
            .list
            .given("err_ttl")
            .or(options.list.given("stale_if_error"));
        match needs_result {
            None if matches!(bare_type(&function.output), Type::ImplTrait(_)) => {
                generate!(#runtime::__private::Plain::new())
            }
            _ if function.has_opaque_output() => {
                self.probe_output(Span::call_site(), "outer_shape")
            }
            Some(option) => self.probe_output(option.span(), "fallible_shape"),
            None => self.probe_output(Span::call_site(), "shape"),
        }
    }

    fn probe_output(&self, span: Span, question: &str) -> TokenStream {
        let (runtime, output) = (
            self.runtime.at(span),
            self.function.output_with(parse_quote!(_)),
        );
        let question = name_at(question, span);
        generate!(at span => #runtime::__private::Probe::<#output>::new().#question())
    }

    fn value_form(&self) -> TokenStream {
        self.form(
            "value",
            self.function.output.span(),
            self.options.optional.weight.as_ref(),
        )
    }

    /// How the output's `part` is kept. A missing trait is reported at `span`.
    fn form(&self, part: &str, span: Span, weight: Option<&Expr>) -> TokenStream {
        let (options, runtime) = (&self.options.optional, self.runtime.at(span));
        let part = name_at(part, span);
        let probe = generate!(at span => #runtime::__private::Probe::#part(__shape));
        let method = |name| name_at(name, span);
        if options.local {
            let local = method(if weight.is_some() {
                "local_weighed"
            } else {
                "local"
            });
            return generate!(at span => #probe.#local(#weight));
        }
        let shared = method(if options.trust_serde {
            "trusted"
        } else {
            "checked"
        });
        let codec = self.codec();
        // The type behind `impl Trait` is not inferred yet, so a probe cannot tell if it is `Clone`.
        let copier = match self.function.has_opaque_output() {
            true => generate!(::core::option::Option::None),
            false => generate!(#probe.copier()),
        };
        let weight = weight.map(|weight| generate!(.weight(#weight)));
        generate!(at span => #probe.#shared::<#codec>(#copier) #weight)
    }

    fn codec(&self) -> TokenStream {
        let (name, span) = match &self.options.optional.codec {
            None => ("Binary", Span::call_site()),
            Some(codec) => match codec.to_token_stream().to_string().as_str() {
                "json" | "Json" => ("Json", codec.span()),
                "bincode" | "Bincode" => ("Bincode", codec.span()),
                _ => return codec.to_token_stream(),
            },
        };
        let (runtime, name) = (self.runtime.at(span), name_at(name, span));
        generate!(at span => #runtime::codec::#name)
    }

    fn policy(&self) -> TokenStream {
        let (options, runtime) = (&self.options.optional, self.runtime);
        let mut policy = match &self.options.ttl {
            Length::Computed(ttl) if is_closure(ttl) => {
                generate!(#runtime::__private::Policy::with_ttl_from(__shape, __form, #ttl))
            }
            ttl => {
                generate!(#runtime::__private::Policy::new(__shape, __form, #runtime::__private::Ttl::Fixed(#ttl)))
            }
        };
        if let Some(unless) = &options.unless {
            policy.extend(generate!(.unless(#unless)));
        }
        if let (Some(option), Some(ttl)) = (self.options.list.given("err_ttl"), &options.err_ttl) {
            let form = self.form("error", option.span(), None);
            policy.extend(generate!(.err_ttl(#form, #ttl)));
        }
        policy
    }
}
