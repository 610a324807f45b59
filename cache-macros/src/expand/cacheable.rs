//! The expansion of `#[cacheable]`.

use proc_macro2::{Ident, Span, TokenStream};
use syn::spanned::Spanned;
use syn::{Result, parse_quote};

use super::{
    Runtime, batch, body, borrow, detach, form, generate, handle, handles, ids, key, mentions,
    response, shape, view,
};
use crate::function::Function;
use crate::function::inputs::{Input, Role};
use crate::function::style::Style;
use crate::function::tokens::regroup;
use crate::options::batch::{Batch, Entry};
use crate::options::cacheable::Options;
use crate::options::value::{Length, is_closure};

pub(crate) fn expand(
    function: &Function,
    options: &Options,
    fingerprint: u64,
) -> Result<TokenStream> {
    let runtime = Runtime(options.optional.runtime.as_ref());
    let awaited = body::awaited(function);
    let batch = options.optional.batch.as_ref();
    let adapted = match batch {
        Some(batch) => batch::grouped(&awaited, batch, &runtime),
        None => response::buffered(&awaited),
    };
    let expansion = Expansion {
        function: adapted.as_ref().unwrap_or(&awaited),
        options,
        runtime: &runtime,
    };
    let site = expansion.site(fingerprint);
    let statements = match batch {
        Some(batch) => expansion.batch(batch, &site)?,
        None => expansion.single(&site)?,
    };
    let keyed = key::keyed_inputs(function, &options.optional);
    let conversions = keyed.filter_map(|input| view::conversion(input, &runtime));
    let mut items = function.with_body(generate!(#(#conversions)* #statements));
    if let Some(entry) = &options.optional.entry {
        items.extend(expansion.handle(&awaited, entry)?);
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
        let (runtime, form, policy) = (self.runtime, self.value_form(), self.policy());
        let shape = shape::of(self.function, self.options, runtime);
        let refusal = self.refusal();
        let tagged = self.options.optional.entry.as_ref().map(|_| {
            let tags = self.entry_tags();
            generate!(.tagged(#tags))
        });
        let (ask_when, is_wanted, when) = self.when();
        let call = generate! {
            let __site = #site;
            let __shape = #shape;
            let __form = #form;
            #ask_when
            if #is_wanted !__handles.sees_uncommitted() {
                if let ::core::option::Option::Some(__hit) =
                    #runtime::__private::lookup(__shape, __form, __site, __cache, &__key)
                {
                    return __hit;
                }
            }
            (#runtime::__private::Call::new(__site, __cache, &__key, __clusters, __handles) #tagged #when, #policy #refusal)
        };
        let call = self.keyed(self.function, &self.cache(), &call);
        let mut function = self.function.clone();
        if let Some(check) = self.key_check(self.function, None) {
            let body = &function.body;
            function.body = regroup(body, generate!(#check #[allow(unused_braces)] #body));
        }
        let run = self.run(&function, "__policy", &generate!(__call,))?;
        let handles = self.handles();
        Ok(generate! {
            let (__call, __policy) = {
                let __handles = #handles;
                #call
            };
            #run
        })
    }

    fn batch(&self, batch: &Batch, site: &TokenStream) -> Result<TokenStream> {
        let (runtime, cache, form, policy) =
            (self.runtime, self.cache(), self.value_form(), self.policy());
        let Batch { id, ids, by } = batch;
        let rest = batch::without_ids(self.function, batch, |rest| {
            self.key_check(rest, Some(batch))
        })?;
        let (output, refusal) = (rest.output_with(parse_quote!(_)), self.refusal());
        let new = {
            let runtime = runtime.at(output.span());
            generate!(at output.span() => #runtime::__private::Batch::<#output>::new)
        };
        let (ask_when, is_wanted, when) = self.when();
        let add = generate! {
            #runtime::CacheKey::write_key(#id, &mut __key);
            #ask_when
            if __batch.lacks(#id, __form, __site, __cache, &__key, #is_wanted true) {
                let __call = #runtime::__private::Call::new(__site, __cache, &__key, __clusters, __handles) #when;
                __batch.add(#id, __call, #policy);
            }
        };
        let add = self.keyed(&rest, &generate!(__cache), &add);
        let mut run = self.run(&rest, "__batch", &TokenStream::new())?;
        if by.is_some() {
            run = generate!(#runtime::__private::Rows::flatten(#run, #ids.iter()));
        }
        let handles = self.handles();
        Ok(generate! {
            let __handles = #handles;
            let mut __batch = #new(#ids.len(), __handles) #refusal;
            match (#cache, #site, __batch.shape()) {
                (__cache, __site, __shape) => {
                    let __form = #form;
                    for #id in #ids.iter() #add
                }
            }
            let __missing = __batch.missing();
            #run
        })
    }

    fn handle(&self, function: &Function, entry: &Entry) -> Result<TokenStream> {
        let (tags, cache) = (self.entry_tags(), self.cache());
        let parts = generate!((#tags, #cache.cloned()));
        handle::function(function, entry, &parts, self.runtime)
    }

    /// The tags that an entry carries and its handle evicts.
    fn entry_tags(&self) -> TokenStream {
        let (runtime, name) = (self.runtime, self.function.name());
        let texts = key::as_text(self.function, self.options, runtime);
        let tags = generate! {
            let __tag = #runtime::__private::entry_tag(::core::module_path!(), #name, &__key);
            let mut __key = #runtime::KeyWriter::for_tag();
            #texts
            [__tag, #runtime::__private::portable_entry_tag(#name, __clusters, &__key)]
        };
        self.keyed_by(&generate!(for_tag), self.function, &generate!(()), &tags)
    }

    /// The statement with which a body that reloads in the background computes its keys again there.
    /// Only `key(..)` and `cluster` can read anything but the inputs.
    fn key_check(&self, function: &Function, batch: Option<&Batch>) -> Option<TokenStream> {
        let (options, runtime) = (self.options, self.runtime);
        options.background()?;
        if options.clusters.is_empty() && options.optional.keys.is_empty() {
            return None;
        }
        let id = batch
            .map(|Batch { id, .. }| generate!(#runtime::CacheKey::write_key(#id, &mut __key);));
        let each = batch.map(|Batch { id, ids, .. }| generate!(for #id in #ids.iter()));
        let confirm = generate!(#id #runtime::__private::confirm_key(&__key););
        let check = self.keyed(function, &generate!(()), &confirm);
        Some(
            generate!(if #runtime::__private::is_background_reload() { #each #check #runtime::__private::pause_if_other_key().await; }),
        )
    }

    /// A database handle cannot be part of a key, so only `self` and the skipped inputs are judged.
    fn handles(&self) -> TokenStream {
        let options = &self.options.optional;
        let is_judged = |input: &&Input| {
            input.role == Role::Receiver
                || input.key.as_ref().is_some_and(|key| key.writer.is_none())
                || options.skip.iter().any(|name| input.is_named(name))
        };
        let inputs = self.function.inputs.iter().filter(is_judged);
        handles::judge(inputs, options.in_transaction.as_ref(), self.runtime)
    }

    /// For the option `when`: the statement that evaluates it, the start of a condition that needs it,
    /// and the method call that tells the `Call`.
    fn when(&self) -> (TokenStream, TokenStream, TokenStream) {
        let parts = |when| {
            let ask = generate!(let __is_wanted: bool = #when;);
            (
                ask,
                generate!(__is_wanted &&),
                generate!(.when(__is_wanted)),
            )
        };
        self.options
            .optional
            .when
            .as_ref()
            .map(parts)
            .unwrap_or_default()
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
        self.keyed_by(&generate!(new), function, cache, then)
    }

    /// As `keyed`, with the constructor of the `KeyWriter`.
    fn keyed_by(
        &self,
        constructor: &TokenStream,
        function: &Function,
        cache: &TokenStream,
        then: &TokenStream,
    ) -> TokenStream {
        let (options, runtime) = (self.options, self.runtime);
        let key = key::statements(function, options, runtime);
        let clusters = options.clusters.iter().rfold(generate!(()), |rest, cluster| {
            let borrowed = borrow(&ids::cloned(cluster, function, runtime));
            let runtime = runtime.at(cluster.span());
            generate!(at cluster.span() => (#runtime::__private::write_cluster(#borrowed, &mut __key), #rest))
        });
        // `match` keeps the temporaries that clusters borrow, and drops them before the body runs.
        generate!({
            let mut __key = #runtime::KeyWriter::#constructor();
            match (#cache, &#clusters) {
                (__cache, __clusters) => {
                    #key
                    #then
                }
            }
        })
    }

    /// The output, for which the variable `runner` may run `function`'s body.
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
        let run = body::run(&body, &run, self.runtime);
        Ok(body::wait(function, &run, self.runtime))
    }

    fn refusal(&self) -> Option<TokenStream> {
        let span = self.options.optional.refuses?;
        let refuse = shape::probe(self.function, self.runtime, span, "refuse");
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
        let handle = options.optional.entry.as_ref().map(|entry| {
            let name = entry.name.to_string();
            generate!(.with_handle().handle(#name))
        });
        let blocking = (function.style == Style::Blocking).then(|| generate!(.blocking()));
        let dependencies = mentions::dependencies(function.body.stream());
        let clusters = mentions::of(
            options.clusters.iter().chain(&dependencies),
            function,
            runtime,
        );
        let unconditional = options.clusters.iter();
        let unconditional =
            unconditional.flat_map(|cluster| mentions::unconditional(cluster, function));
        let unconditional = mentions::of(unconditional, function, runtime);
        generate!({
            static __FUNCTION: #runtime::__private::Function =
                #runtime::__private::Function::new(::core::module_path!(), #name, #fingerprint) .clusters(#clusters) .unconditional(#unconditional) #(#constants)* #handle #blocking;
            #runtime::__private::register!(#runtime::__private::Declared::Read(&__FUNCTION));
            #runtime::__private::Site::of(&__FUNCTION, &|| ())
        })
    }

    fn value_form(&self) -> TokenStream {
        form::of_value(self.function, self.options, self.runtime)
    }

    fn policy(&self) -> TokenStream {
        let (options, runtime) = (&self.options.optional, self.runtime);
        let mut policy = match &self.options.ttl {
            Length::Computed(ttl) if is_closure(ttl) => {
                generate!(#runtime::__private::Policy::with_ttl_from(__shape, __form, #ttl))
            }
            Length::Computed(ttl) => {
                generate!(#runtime::__private::Policy::new(__shape, __form, #runtime::__private::Ttl::FromCall(#ttl)))
            }
            ttl => {
                generate!(#runtime::__private::Policy::new(__shape, __form, #runtime::__private::Ttl::Fixed(#ttl)))
            }
        };
        if let Some(unless) = &options.unless {
            policy.extend(generate!(.unless(#unless)));
        }
        if let (Some(option), Some(ttl)) = (self.options.list.given("err_ttl"), &options.err_ttl) {
            let form = form::of_error(self.function, self.options, runtime, option.span());
            policy.extend(generate!(.err_ttl(#form, #ttl)));
        }
        policy
    }
}
