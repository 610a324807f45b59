//! `batch(id in ids)` and `entry = name`.

use proc_macro2::Ident;
use syn::parse::ParseStream;
use syn::{Error, Expr, Path, Result, Token};

use super::list::Named;

pub(crate) struct Batch {
    /// What the other options call one id.
    pub(crate) id: Ident,
    /// The argument that holds them.
    pub(crate) ids: Ident,
    /// For a body that returns rows, what gives the id of one.
    pub(crate) by: Option<Expr>,
}

impl Batch {
    pub(crate) fn read(option: &Named) -> Result<Self> {
        let expected = |span| {
            let message = "`batch` takes one list of ids: expected a name for each, `in`, and the argument, as in `batch(id in ids)` or `batch(id in ids, by = |row| row.id)`";
            Error::new(span, message)
        };
        let item = |input: ParseStream| {
            let (id, _, ids) = (input.parse()?, input.parse::<Token![in]>()?, input.parse()?);
            let mut by = None;
            if input.peek(Token![,]) && input.peek3(Token![=]) {
                let (_, name, _): (Token![,], Ident, Token![=]) =
                    (input.parse()?, input.parse()?, input.parse()?);
                if name != "by" {
                    return Err(Error::new(name.span(), "expected `by`"));
                }
                by = Some(input.parse()?);
            }
            Ok(Self { id, ids, by })
        };
        let list = option.list(item).map_err(|error| expected(error.span()))?;
        let only = <[Self; 1]>::try_from(list).map_err(|_| expected(option.name.span()));
        only.map(|[batch]| batch)
    }
}

pub(crate) struct Entry {
    pub(crate) name: Ident,
    /// `Self::name`, by which a function without `self` says that it is in an `impl`.
    pub(crate) is_associated: bool,
}

impl Entry {
    pub(crate) fn read(option: &Named) -> Result<Self> {
        let path: Path = option.value()?;
        let parts: Vec<_> = path.segments.iter().map(|part| &part.ident).collect();
        let (name, is_associated) = match parts[..] {
            [name] => (name.clone(), false),
            [this, name] if this == "Self" => (name.clone(), true),
            _ => return Err(option.refuse(&path, "a name for the handle's function")),
        };
        Ok(Self {
            name,
            is_associated,
        })
    }
}
