//! The targets and options of `#[evicts]`.

use proc_macro2::{Ident, Span};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Path, Result, Token};

use super::list::{Named, OptionList, for_each_item};
use super::source;
use super::value::{Length, bare, push_targets};

const KNOWN: &[(&str, &str)] = &[
    ("on", "on = ok"),
    ("again_after", "again_after = \"2s\""),
    ("refill", "refill = self.detail(id)"),
    ("in_transaction", "in_transaction = false"),
    ("cache", "cache = self.cache"),
    ("crate", "crate = my_facade::cache"),
];

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) targets: Vec<Expr>,
    /// The `|ok| ..` closures.
    pub(crate) from_output: Vec<Expr>,
    /// Where `on = ok` stands.
    pub(crate) on_ok: Option<Span>,
    pub(crate) again_after: Option<Length>,
    pub(crate) refills: Vec<Expr>,
    pub(crate) in_transaction: Option<Expr>,
    pub(crate) cache: Option<Expr>,
    pub(crate) runtime: Option<Path>,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut list = OptionList::new("evicts", KNOWN);
        let mut options = Self::default();
        for_each_item(input, || {
            if input.peek(Ident::peek_any) && input.peek2(Token![=]) {
                refuse_named_target(input)?;
                options.read(&list.name(input)?)
            } else {
                options.add_target(input.parse()?)
            }
        })?;
        if options.targets.is_empty() && options.from_output.is_empty() {
            let message =
                "`#[evicts]` has no target: expected a cluster, as in `#[evicts(Project(id))]`";
            return Err(Error::new(Span::call_site(), message));
        }
        Ok(options)
    }
}

impl Options {
    fn add_target(&mut self, target: Expr) -> Result<()> {
        match bare(&target) {
            Expr::Closure(closure) if closure.inputs.len() == 1 => self.from_output.push(target),
            Expr::Closure(_) => {
                let message = format!(
                    "`{}` is not a target: expected a closure of one argument, as in `|ok| Project(ok.id)`",
                    source(&target)
                );
                return Err(Error::new_spanned(target, message));
            }
            _ => push_targets(&target, &mut self.targets)?,
        }
        Ok(())
    }

    fn read(&mut self, option: &Named) -> Result<()> {
        match option.name.to_string().as_str() {
            "on" => {
                self.on_ok = (option.choice(["ok", "always"])? == "ok").then(|| option.name.span())
            }
            "again_after" => self.again_after = Some(option.length()?),
            "refill" => self.refills = refills(option)?,
            "in_transaction" => self.in_transaction = Some(option.value()?),
            "cache" => self.cache = Some(option.value()?),
            _ => self.runtime = Some(option.path()?),
        }
        Ok(())
    }
}

/// `cluster = ..` is a habit from `#[cacheable]`.
fn refuse_named_target(input: ParseStream) -> Result<()> {
    match Ident::parse_any(&input.fork())? {
        name if name == "cluster" => {
            let message = "`cluster` is not an option of `#[evicts]`: expected a cluster alone, as in `#[evicts(Project(id))]`";
            Err(Error::new(name.span(), message))
        }
        _ => Ok(()),
    }
}

fn refills(option: &Named) -> Result<Vec<Expr>> {
    let calls = match bare(&option.value()?) {
        Expr::Tuple(calls) => calls.elems.iter().cloned().collect(),
        call => vec![call.clone()],
    };
    match calls
        .iter()
        .find(|call| !matches!(bare(call), Expr::Call(_) | Expr::MethodCall(_)))
    {
        Some(other) => Err(option.refuse(
            other,
            "a call of a cached function without `.await`, as in `self.detail(id)`",
        )),
        None => Ok(calls),
    }
}
