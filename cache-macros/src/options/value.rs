//! The kinds of value that options take.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, Expr, ExprLit, Lit, Path, Result, Type};

use super::list::Named;
use super::source;
use crate::duration;

/// A length of time.
pub(crate) enum Length {
    Millis(u64),
    /// An expression of type `Duration`.
    Computed(Expr),
}

impl ToTokens for Length {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Millis(millis) => {
                tokens.extend(quote!(::core::time::Duration::from_millis(#millis)))
            }
            Self::Computed(expr) => expr.to_tokens(tokens),
        }
    }
}

impl Named<'_> {
    pub(crate) fn length(&self) -> Result<Length> {
        match self.length_or_closure()? {
            Length::Computed(expr) if is_closure(&expr) => {
                Err(self.refuse(&expr, "a duration, as in \"30s\""))
            }
            length => Ok(length),
        }
    }

    pub(crate) fn length_or_closure(&self) -> Result<Length> {
        let expr: Expr = self.value()?;
        let (digits, unit) = match literal(&expr) {
            None => return Ok(Length::Computed(expr)),
            Some(Lit::Str(text)) => {
                return duration::millis(&text.value())
                    .map(Length::Millis)
                    .map_err(|fault| {
                        Error::new(text.span(), format!("`{:?}` {fault}", text.value()))
                    });
            }
            Some(Lit::Int(number)) => (number.base10_digits(), number.suffix()),
            Some(Lit::Float(number)) => (number.base10_digits(), number.suffix()),
            Some(_) => return Err(self.refuse(&expr, "a duration with a unit, as in \"5m\"")),
        };
        let name = &self.name;
        let message = if duration::millis(&format!("1{unit}")).is_ok() {
            format!(
                "`{digits}{unit}` lacks quotes: expected a string, as in `{name} = \"{digits}{unit}\"`"
            )
        } else {
            format!(
                "`{}` lacks a unit: expected a duration with a unit, as in `{name} = \"{digits}s\"`",
                source(&expr)
            )
        };
        Err(Error::new_spanned(expr, message))
    }

    pub(crate) fn boolean(&self) -> Result<bool> {
        let expr = self.value()?;
        match literal(&expr) {
            Some(Lit::Bool(boolean)) => Ok(boolean.value),
            _ => Err(self.refuse(&expr, "`true` or `false`")),
        }
    }

    /// Reads `= word`, which must be one of `words`.
    pub(crate) fn choice(&self, words: [&'static str; 2]) -> Result<&'static str> {
        let expr = self.value()?;
        let chosen = words.into_iter().find(|word| is_word(&expr, word));
        chosen.ok_or_else(|| self.refuse(&expr, &format!("`{}` or `{}`", words[0], words[1])))
    }

    /// Reads a closure of one argument, or the path of a function.
    pub(crate) fn callback(&self) -> Result<Expr> {
        let expr = self.value()?;
        match bare(&expr) {
            Expr::Closure(closure) if closure.inputs.len() == 1 => Ok(expr),
            Expr::Path(_) => Ok(expr),
            _ => Err(self.refuse(
                &expr,
                &format!("a closure of one argument, as in `{}`", self.example),
            )),
        }
    }

    /// Reads a whole number, or a constant.
    pub(crate) fn count(&self) -> Result<Expr> {
        let expr = self.value()?;
        match literal(&expr) {
            None | Some(Lit::Int(_)) => Ok(expr),
            Some(_) => {
                Err(self.refuse(&expr, &format!("a whole number, as in `{}`", self.example)))
            }
        }
    }

    pub(crate) fn codec(&self) -> Result<Type> {
        if self.input.peek2(syn::Lit) {
            return Err(self.refuse(
                &self.value::<Lit>()?,
                "`json`, `bincode` or a codec's type, without quotes",
            ));
        }
        self.value()
    }

    /// Reads a path, with or without the quotes that serde's options have.
    pub(crate) fn path(&self) -> Result<Path> {
        let expr = self.value()?;
        match (bare(&expr), literal(&expr)) {
            (Expr::Path(path), _) if path.qself.is_none() => Ok(path.path.clone()),
            (_, Some(Lit::Str(text))) => text.parse(),
            _ => Err(self.refuse(&expr, "a path")),
        }
    }

    /// Reads `= "80%"`.
    pub(crate) fn percentage(&self) -> Result<f64> {
        let expr = self.value()?;
        let percent = match literal(&expr) {
            Some(Lit::Str(text)) => text
                .value()
                .trim()
                .strip_suffix('%')
                .and_then(|n| n.trim().parse::<f64>().ok()),
            _ => None,
        };
        percent
            .filter(|percent| *percent > 0.0 && *percent < 100.0)
            .ok_or_else(|| {
                self.refuse(
                    &expr,
                    "a share of the TTL above 0% and below 100%, as in \"80%\"",
                )
            })
    }
}

/// The expression inside the invisible groups that `macro_rules!` wraps around its fragments.
pub(crate) fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => bare(&group.expr),
        _ => expr,
    }
}

pub(crate) fn literal(expr: &Expr) -> Option<&Lit> {
    match bare(expr) {
        Expr::Lit(ExprLit { lit, .. }) => Some(lit),
        _ => None,
    }
}

pub(crate) fn is_closure(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Closure(_))
}

pub(crate) fn is_word(expr: &Expr, word: &str) -> bool {
    matches!(bare(expr), Expr::Path(path) if path.path.is_ident(word))
}

/// Splits tuples into their members, so that an error points at one, and refuses literals.
pub(crate) fn push_targets(expr: &Expr, targets: &mut Vec<Expr>) -> Result<()> {
    match bare(expr) {
        Expr::Tuple(tuple) => tuple
            .elems
            .iter()
            .try_for_each(|member| push_targets(member, targets)),
        Expr::Paren(inner) => push_targets(&inner.expr, targets),
        Expr::Lit(_) => Err(Error::new_spanned(
            expr,
            format!(
                "`{}` is a literal: expected a cluster, as in `Project(id)`\n\
                 declare one with `#[derive(Cluster)] struct Project(u64);`",
                source(expr)
            ),
        )),
        _ => {
            targets.push(expr.clone());
            Ok(())
        }
    }
}
