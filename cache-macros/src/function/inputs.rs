//! The variables that a function's arguments bind.

use proc_macro2::{Ident, Span};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Error, FnArg, GenericArgument, Pat, PatIdent, Path, PathArguments, ReceiverKind,
    Result, Signature, Token, Type, parse_quote,
};

use crate::options::source;

/// `self`, an argument, or one name in an argument's pattern.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) name: Ident,
    pub(crate) role: Role,
    pub(crate) mutability: Option<Token![mut]>,
    /// The type of the whole argument.
    pub(crate) ty: Type,
    pub(crate) key: Option<KeyAttribute>,
    /// For each generated statement that names it.
    pub(crate) attrs: Vec<Attribute>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Receiver,
    Argument,
    /// One name in a pattern.
    Part,
    /// A `_`, named only so that it is dropped in its turn. The body cannot read it.
    Ignored,
}

/// `#[key(..)]` on an argument.
#[derive(Clone)]
pub(crate) struct KeyAttribute {
    pub(crate) word: Ident,
    /// The runtime's function that writes the argument, or `None` for `skip`.
    pub(crate) writer: Option<&'static str>,
}

impl Input {
    pub(crate) fn is_named(&self, name: &Ident) -> bool {
        self.role != Role::Ignored && self.name.unraw() == name.unraw()
    }
}

/// The inputs, in the reverse of the order in which they are dropped. Removes `#[key]` from `sig`.
pub(super) fn take(sig: &mut Signature, name_wildcards: bool) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for argument in &mut sig.inputs {
        let mut names = Vec::new();
        let (attrs, ty) = match argument {
            FnArg::Receiver(receiver) => {
                names.push((
                    Ident::new("self", receiver.self_token.span),
                    Role::Receiver,
                    None,
                ));
                let ty = match &receiver.kind {
                    ReceiverKind::Reference(and, lifetime, mutability) => {
                        parse_quote!(#and #lifetime #mutability Self)
                    }
                    ReceiverKind::Typed(_, ty) => (**ty).clone(),
                    _ => parse_quote!(Self),
                };
                (&mut receiver.attrs, ty)
            }
            FnArg::Typed(argument) => {
                let is_whole = matches!(
                    &*argument.pat,
                    Pat::Ident(PatIdent {
                        by_ref: None,
                        subpat: None,
                        ..
                    })
                );
                let role = if is_whole { Role::Argument } else { Role::Part };
                let mut bindings = Bindings(Vec::new());
                bindings.visit_pat_mut(&mut argument.pat);
                if name_wildcards {
                    let mut ignored = Vec::new();
                    name_ignored(&mut argument.pat, inputs.len(), &mut ignored);
                    names.extend(
                        ignored
                            .into_iter()
                            .rev()
                            .map(|name| (name, Role::Ignored, None)),
                    );
                }
                names.extend(
                    bindings
                        .0
                        .into_iter()
                        .map(|(name, mutability)| (name, role, mutability)),
                );
                (&mut argument.attrs, (*argument.ty).clone())
            }
        };
        let key = take_key(attrs)?;
        let mut forwarded: Vec<_> = attrs
            .iter()
            .filter(|attr| attr.path().is_ident("cfg"))
            .cloned()
            .collect();
        if names
            .iter()
            .any(|(name, ..)| name.to_string().starts_with('_'))
        {
            forwarded.push(parse_quote!(#[allow(clippy::used_underscore_binding, clippy::no_effect_underscore_binding)]));
        }
        inputs.extend(names.into_iter().map(|(name, role, mutability)| Input {
            name,
            role,
            mutability,
            ty: ty.clone(),
            key: key.clone(),
            attrs: forwarded.clone(),
        }));
    }
    Ok(inputs)
}

/// Collects a pattern's names, and takes their `mut`, which belongs to the body's own bindings.
struct Bindings(Vec<(Ident, Option<Token![mut]>)>);

impl VisitMut for Bindings {
    fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
        let mutability = if pattern.by_ref.is_none() {
            pattern.mutability.take()
        } else {
            None
        };
        self.0.push((pattern.ident.clone(), mutability));
        visit_mut::visit_pat_ident_mut(self, pattern);
    }

    fn visit_pat_or_mut(&mut self, pattern: &mut syn::PatOr) {
        // Every alternative binds the same names.
        let mut count = None;
        for case in &mut pattern.cases {
            self.visit_pat_mut(case);
            self.0.truncate(*count.get_or_insert(self.0.len()));
        }
    }
}

/// Only in tuples: it may not be possible to move a field out of a struct.
fn name_ignored(pattern: &mut Pat, offset: usize, names: &mut Vec<Ident>) {
    match pattern {
        Pat::Wild(_) => {
            let name = Ident::new(
                &format!("__ignored{}", offset + names.len()),
                Span::mixed_site(),
            );
            *pattern = parse_quote!(#name);
            names.push(name);
        }
        Pat::Tuple(tuple) => tuple
            .elems
            .iter_mut()
            .for_each(|member| name_ignored(member, offset, names)),
        _ => {}
    }
}

fn take_key(attrs: &mut Vec<Attribute>) -> Result<Option<KeyAttribute>> {
    let mut keys = attrs.extract_if(.., |attr| attr.path().is_ident("key"));
    let Some(attr) = keys.next() else {
        return Ok(None);
    };
    if let Some(second) = keys.next() {
        return Err(Error::new_spanned(
            second,
            "`#[key]` is given twice: expected it once on an argument",
        ));
    }
    let unknown = || {
        let found = source(&attr.meta);
        let message = format!(
            "`{found}` is not a way to key an argument: expected `key` with one of `unordered`, `serde`, `display`, `skip`"
        );
        Error::new_spanned(&attr.meta, message)
    };
    let word: Ident = attr.parse_args().map_err(|_| unknown())?;
    let writer = match word.to_string().as_str() {
        "unordered" => Some("unordered"),
        "serde" => Some("with_serde"),
        "display" => Some("with_display"),
        "skip" => None,
        _ => return Err(unknown()),
    };
    Ok(Some(KeyAttribute { word, writer }))
}

/// The type inside parentheses, and the invisible groups of `macro_rules!`.
pub(crate) fn bare_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => bare_type(&inner.elem),
        Type::Paren(inner) => bare_type(&inner.elem),
        _ => ty,
    }
}

/// Whether a type's path ends in `name`.
pub(crate) fn is_named(ty: &Type, name: &str) -> bool {
    matches!(bare_type(ty), Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name))
}

/// The `T` of a type written `Name<T>` or `Name<'a, T>`.
pub(crate) fn last_argument<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    match bare_type(ty) {
        Type::Path(path) if is_named(ty, name) => arguments(&path.path).last(),
        _ => None,
    }
}

/// The types between the angle brackets at the end of a path.
pub(crate) fn arguments(path: &Path) -> impl Iterator<Item = &Type> {
    let generics = match path.segments.last().map(|last| &last.arguments) {
        Some(PathArguments::AngleBracketed(generics)) => Some(&generics.args),
        _ => None,
    };
    (generics.into_iter().flatten()).filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    })
}
