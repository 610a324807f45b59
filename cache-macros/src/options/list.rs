//! The comma-separated list inside an attribute, and the errors that all such lists share.

use proc_macro2::Ident;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Result, Token};

/// The options that an attribute knows, and those that it has met so far.
pub(crate) struct OptionList {
    attribute: &'static str,
    /// Each option's name, and an example of its use.
    known: &'static [(&'static str, &'static str)],
    seen: Vec<Ident>,
}

impl OptionList {
    pub(crate) fn new(
        attribute: &'static str,
        known: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self {
            attribute,
            known,
            seen: Vec::new(),
        }
    }

    /// Reads the name of an option, which must be known and not given before.
    pub(crate) fn name<'a>(&mut self, input: ParseStream<'a>) -> Result<Named<'a>> {
        if !input.peek(Ident::peek_any) {
            let found: proc_macro2::TokenTree = input.parse()?;
            let message = format!(
                "`{found}` is not an option of `#[{}]`: expected an option with its name, as in `{}`",
                self.attribute, self.known[0].1
            );
            return Err(Error::new(found.span(), message));
        }
        let name = Ident::parse_any(input)?;
        let Some((_, example)) = self.known.iter().find(|(known, _)| name == known) else {
            return Err(self.unknown(&name));
        };
        if self.seen.contains(&name) {
            return Err(Error::new(
                name.span(),
                format!("`{name}` is given twice: expected it once, as in `{example}`"),
            ));
        }
        self.seen.push(name.clone());
        Ok(Named {
            name,
            example,
            input,
        })
    }

    /// The option's name as the user wrote it, if it was given.
    pub(crate) fn given(&self, name: &str) -> Option<&Ident> {
        self.seen.iter().find(|seen| *seen == name)
    }

    /// Refuses `second` beside `first`.
    pub(crate) fn exclude(&self, first: &str, second: &str, reason: &str) -> Result<()> {
        match (self.given(first), self.given(second)) {
            (Some(_), Some(name)) => Err(Error::new(
                name.span(),
                format!("`{second}` contradicts `{first}`: expected only one of them\n{reason}"),
            )),
            _ => Ok(()),
        }
    }

    fn unknown(&self, name: &Ident) -> Error {
        let names = || self.known.iter().map(|(name, _)| *name);
        let expected = match nearest(&name.to_string(), names()) {
            Some(nearest) => format!("`{nearest}`"),
            None => format!("one of {}", quoted(names())),
        };
        Error::new(
            name.span(),
            format!(
                "`{name}` is not an option of `#[{}]`: expected {expected}",
                self.attribute
            ),
        )
    }
}

/// An option whose name has been read, and whose value comes next.
pub(crate) struct Named<'a> {
    pub(crate) name: Ident,
    pub(super) example: &'static str,
    pub(super) input: ParseStream<'a>,
}

impl Named<'_> {
    /// Reads `= value`.
    pub(crate) fn value<T: Parse>(&self) -> Result<T> {
        let has_value = self.input.parse::<Option<Token![=]>>()?.is_some() && !at_end(self.input);
        if !has_value {
            return Err(self.misused("lacks a value"));
        }
        self.input.parse()
    }

    /// Reads `(first, second)`.
    pub(crate) fn list<T>(&self, item: fn(ParseStream) -> Result<T>) -> Result<Vec<T>> {
        if !self.input.peek(syn::token::Paren) {
            return Err(self.misused("takes a list in parentheses"));
        }
        let content;
        syn::parenthesized!(content in self.input);
        Ok(content
            .parse_terminated(item, Token![,])?
            .into_iter()
            .collect())
    }

    /// Reads an option that is on because it is named.
    pub(crate) fn flag(&self) -> Result<bool> {
        if at_end(self.input) {
            Ok(true)
        } else {
            Err(self.misused("takes no value"))
        }
    }

    /// An error at a value that this option does not take.
    pub(crate) fn refuse(&self, value: &impl quote::ToTokens, expected: &str) -> Error {
        let message = format!(
            "`{}` is not a value of `{}`: expected {expected}",
            super::source(value),
            self.name
        );
        Error::new_spanned(value, message)
    }

    fn misused(&self, fault: &str) -> Error {
        Error::new(
            self.name.span(),
            format!("`{}` {fault}: expected `{}`", self.name, self.example),
        )
    }
}

/// Calls `item` at the start of each item of a comma-separated list.
pub(crate) fn for_each_item(
    input: ParseStream,
    mut item: impl FnMut() -> Result<()>,
) -> Result<()> {
    while !input.is_empty() {
        item()?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(())
}

fn at_end(input: ParseStream) -> bool {
    input.is_empty() || input.peek(Token![,])
}

/// The candidate of which `word` is likely a misspelling.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .map(|candidate| (strsim::osa_distance(&word, candidate), candidate))
        .filter(|(distance, _)| *distance <= word.len().div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

pub(crate) fn quoted<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words
        .map(|word| format!("`{word}`"))
        .collect::<Vec<_>>()
        .join(", ")
}
