//! Mistakes that show only when the options are read beside the function.

use proc_macro2::Ident;
use syn::{Error, Result};

use crate::function::Function;
use crate::function::inputs::Role;
use crate::function::style::Style;
use crate::options::cacheable::Options;
use crate::options::list::{nearest, quoted};

pub(crate) fn cacheable(function: &Function, options: &Options) -> Result<()> {
    if function.style == Style::Blocking {
        blocking(function, options)?;
    }
    let skip = &options.optional.skip;
    skip.iter()
        .enumerate()
        .try_for_each(|(index, name)| skipped(function, name, &skip[..index]))
}

pub(crate) fn evicts(function: &Function) -> Result<()> {
    match function.inputs.iter().find_map(|input| input.key.as_ref()) {
        Some(key) => Err(Error::new(
            key.word.span(),
            format!(
                "`#[key({})]` has no effect under `#[evicts]`: expected it on an argument of a `#[cacheable]` function",
                key.word
            ),
        )),
        None => Ok(()),
    }
}

/// Refuses the options that need a task, a future or Redis.
fn blocking(function: &Function, options: &Options) -> Result<()> {
    let faults = [
        (options.background(), "a load in the background is a task"),
        (
            options.first_given(&["entry"]),
            "a handle holds the call's future",
        ),
        (
            options.first_given(&["shared", "replicas"]),
            "a synchronous read never waits for Redis, so its entries stay in the process",
        ),
    ];
    let Some((option, reason)) = faults
        .into_iter()
        .find_map(|(option, reason)| Some((option?, reason)))
    else {
        return Ok(());
    };
    let name = &function.sig.ident;
    let message =
        format!("`{name}` is not async: expected `async fn {name}` with `{option}`\n{reason}");
    Err(Error::new(option.span(), message))
}

fn skipped(function: &Function, name: &Ident, earlier: &[Ident]) -> Result<()> {
    let fault = match function.inputs.iter().find(|input| input.is_named(name)) {
        None => format!(
            "is not an argument of `{}`: expected {}",
            function.sig.ident,
            arguments_like(function, name)
        ),
        Some(_) if earlier.contains(name) => "is skipped twice: expected it once".into(),
        Some(input) => match &input.key {
            Some(key) => format!(
                "is skipped but has `#[key({})]`: expected only one of them",
                key.word
            ),
            None => return Ok(()),
        },
    };
    Err(Error::new(name.span(), format!("`{name}` {fault}")))
}

fn arguments_like(function: &Function, name: &Ident) -> String {
    let inputs = function
        .inputs
        .iter()
        .filter(|input| input.role != Role::Ignored);
    let names: Vec<_> = inputs.map(|input| input.name.to_string()).collect();
    let names = || names.iter().map(String::as_str);
    match (nearest(&name.to_string(), names()), names().count()) {
        (Some(nearest), _) => format!("the argument `{nearest}`"),
        (None, 0) => "no `skip`, as it has no arguments".into(),
        (None, 1) => format!("the argument {}", quoted(names())),
        (None, _) => format!("one of the arguments {}", quoted(names())),
    }
}
