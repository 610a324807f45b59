//! The options of `#[cacheable]`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Path, Result, Type};

use super::batch::{Batch, Entry};
use super::list::{Named, OptionList, for_each_item};
use super::value::{Length, is_word, push_targets};

const KNOWN: &[(&str, &str)] = &[
    ("cluster", "cluster = Project(id)"),
    ("ttl", "ttl = \"5m\""),
    ("skip", "skip(self)"),
    ("key", "key(self.locale)"),
    ("when", "when = page == 1"),
    ("unless", "unless = |value| value.is_empty()"),
    ("none_ttl", "none_ttl = \"30s\""),
    (
        "err_ttl",
        "err_ttl = |error| error.is_not_found().then_some(Duration::from_secs(30))",
    ),
    ("early", "early = false"),
    ("refresh", "refresh = \"80%\""),
    ("stale", "stale = \"30s\""),
    ("stale_if_error", "stale_if_error = \"10m\""),
    ("soft_timeout", "soft_timeout = \"100ms\""),
    ("outlive_caller", "outlive_caller"),
    ("offline", "offline = \"1m\""),
    ("wait", "wait = \"5s\""),
    ("max_waiters", "max_waiters = 1000"),
    ("overload", "overload = fail"),
    ("local", "local"),
    ("shared", "shared"),
    ("capacity", "capacity = 100"),
    ("weight", "weight = |value| value.len()"),
    ("trust_serde", "trust_serde"),
    ("codec", "codec = json"),
    ("version", "version = 2"),
    ("sample", "sample = false"),
    ("in_transaction", "in_transaction = false"),
    ("entry", "entry = detail_entry"),
    ("batch", "batch(id in ids)"),
    ("replicas", "replicas = 3"),
    ("cache", "cache = self.cache"),
    ("crate", "crate = my_facade::cache"),
];

pub(crate) struct Options {
    pub(crate) clusters: Vec<Expr>,
    pub(crate) ttl: Length,
    pub(crate) optional: Optional,
    pub(crate) list: OptionList,
}

#[derive(Default)]
pub(crate) struct Optional {
    pub(crate) skip: Vec<Ident>,
    pub(crate) keys: Vec<Expr>,
    /// Each constant, with the name that it has both as an option and in the runtime.
    pub(crate) constants: Vec<(Ident, TokenStream)>,
    pub(crate) when: Option<Expr>,
    pub(crate) unless: Option<Expr>,
    pub(crate) err_ttl: Option<Expr>,
    pub(crate) weight: Option<Expr>,
    /// Where `overload = fail` stands.
    pub(crate) refuses: Option<Span>,
    pub(crate) local: bool,
    pub(crate) trust_serde: bool,
    pub(crate) codec: Option<Type>,
    pub(crate) in_transaction: Option<Expr>,
    pub(crate) batch: Option<Batch>,
    pub(crate) entry: Option<Entry>,
    pub(crate) cache: Option<Expr>,
    pub(crate) runtime: Option<Path>,
}

impl Options {
    /// The option, if any, that makes the body run in the background.
    pub(crate) fn background(&self) -> Option<&Ident> {
        let options = ["refresh", "stale", "soft_timeout", "outlive_caller"];
        self.first_given(&options)
    }

    pub(crate) fn first_given(&self, names: &[&str]) -> Option<&Ident> {
        names.iter().find_map(|name| self.list.given(name))
    }
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut list = OptionList::new("cacheable", KNOWN);
        let (mut clusters, mut ttl, mut early, mut optional) =
            (None, None, false, Optional::default());
        for_each_item(input, || {
            let option = list.name(input)?;
            match option.name.to_string().as_str() {
                "cluster" => clusters = Some(parse_clusters(&option)?),
                "ttl" => ttl = Some(option.length_or_closure()?),
                "early" => {
                    early = option.boolean()?;
                    optional.constants.push((option.name, quote!(#early)));
                }
                _ => optional.read(&option)?,
            }
            Ok(())
        })?;

        for serde_option in ["codec", "trust_serde", "shared"] {
            list.exclude("local", serde_option, "a `local` value is never encoded")?;
        }
        list.exclude("local", "replicas", "a `local` value is not in Redis")?;
        list.exclude("batch", "err_ttl", "an error belongs to no one id")?;
        list.exclude(
            "batch",
            "entry",
            "a call has many entries; give each id a cluster",
        )?;
        for single in ["soft_timeout", "outlive_caller"] {
            list.exclude("batch", single, "a batch loads in its caller's task")?;
        }
        for background in ["refresh", "stale"].into_iter().filter(|_| early) {
            list.exclude(
                background,
                "early",
                "reloading in the background replaces the early reload",
            )?;
        }
        let missing = |message| Error::new(Span::call_site(), message);
        let clusters = clusters.ok_or_else(|| {
            missing(
                "`cluster` is missing: expected a cluster, as in `cluster = Project(id)`\n\
                 if only the TTL is to end the entry, write `cluster = none`",
            )
        })?;
        let ttl = ttl.ok_or_else(|| {
            missing("`ttl` is missing: expected a duration with a unit, as in `ttl = \"5m\"`")
        })?;
        Ok(Self {
            clusters,
            ttl,
            optional,
            list,
        })
    }
}

impl Optional {
    fn read(&mut self, option: &Named) -> Result<()> {
        let name = &option.name;
        let mut constant =
            |value: &dyn ToTokens| self.constants.push((name.clone(), value.to_token_stream()));
        match name.to_string().as_str() {
            "none_ttl" | "stale" | "stale_if_error" | "soft_timeout" | "offline" | "wait" => {
                constant(&option.length()?)
            }
            "capacity" | "max_waiters" | "replicas" | "version" => constant(&option.count()?),
            "sample" => constant(&option.boolean()?),
            "refresh" => constant(&(option.percentage()? / 100.0)),
            "skip" => self.skip = option.list(skipped)?,
            "key" => self.keys = option.list(Expr::parse)?,
            "when" => self.when = Some(option.value()?),
            "unless" => self.unless = Some(option.callback()?),
            "err_ttl" => self.err_ttl = Some(option.callback()?),
            "weight" => self.weight = Some(option.callback()?),
            "overload" => {
                self.refuses = (option.choice(["fail", "run"])? == "fail").then(|| name.span())
            }
            "local" => self.local = option.flag()?,
            "shared" | "outlive_caller" => {
                option.flag()?;
                constant(&TokenStream::new());
            }
            "trust_serde" => self.trust_serde = option.flag()?,
            "codec" => self.codec = Some(option.codec()?),
            "in_transaction" => self.in_transaction = Some(option.value()?),
            "batch" => self.batch = Some(Batch::read(option)?),
            "entry" => self.entry = Some(Entry::read(option)?),
            "cache" => self.cache = Some(option.value()?),
            "crate" => self.runtime = Some(option.path()?),
            other => unreachable!("`{other}` is among the known options"),
        }
        Ok(())
    }
}

fn parse_clusters(option: &Named) -> Result<Vec<Expr>> {
    let expr = option.value()?;
    let mut clusters = Vec::new();
    if !is_word(&expr, "none") {
        push_targets(&expr, &mut clusters)?;
        if clusters.is_empty() || is_word(&expr, "None") {
            return Err(option.refuse(&expr, "a cluster, or `none`"));
        }
    }
    Ok(clusters)
}

fn skipped(input: ParseStream) -> Result<Ident> {
    let fork = input.fork();
    if Ident::parse_any(&fork).is_ok() && (fork.is_empty() || fork.peek(syn::Token![,])) {
        return Ident::parse_any(input);
    }
    let expr: Expr = input.parse()?;
    let message = format!(
        "`{}` is not an argument: expected the bare name of one\n\
         to key a part of an argument, skip the whole and add that part, as in `skip(self), key(self.locale)`",
        super::source(&expr)
    );
    Err(Error::new_spanned(expr, message))
}
