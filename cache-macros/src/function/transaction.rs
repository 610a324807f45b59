//! Guesses from a signature whether a function runs in its caller's transaction.

use proc_macro2::{Ident, TokenStream};
use syn::{FnArg, GenericParam, Signature, Type, TypeParamBound, WherePredicate};

use super::inputs::{bare_type, optional};

/// The call that tells the runtime of a transaction, if the option or else the signature shows one.
pub(crate) fn setter(option: Option<bool>, sig: &Signature) -> Option<TokenStream> {
    option
        .unwrap_or_else(|| borrowed(sig).next().is_some())
        .then(|| quote::quote!(.in_transaction()))
}

/// The same for a write. A wrong guess may cost it misses, but must not cancel its eviction.
pub(crate) fn write_setter(option: Option<bool>, sig: &Signature) -> Option<TokenStream> {
    match option {
        Some(false) => Some(quote::quote!(.commits_itself())),
        None if !borrows_from_sqlx(sig) => setter(None, sig),
        _ => Some(quote::quote!(.undoable())),
    }
}

fn borrows_from_sqlx(sig: &Signature) -> bool {
    borrowed(sig).any(|(name, passed)| {
        let names: &[&str] = match passed {
            Passed::Exclusive => &["Transaction", "PgTransaction", "PgConnection"],
            Passed::Bound => &["Executor", "PgExecutor"],
            Passed::Owned | Passed::Shared => &[],
        };
        names.iter().any(|known| name == known)
    })
}

/// The names of the types and bounds that suggest a transaction which the caller will commit.
fn borrowed(sig: &Signature) -> impl Iterator<Item = (&Ident, Passed)> {
    let declared = sig.generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(param) => Some(&param.bounds),
        _ => None,
    });
    let constrained = sig
        .generics
        .where_clause
        .iter()
        .flat_map(|clause| &clause.predicates)
        .filter_map(|predicate| match predicate {
            WherePredicate::Type(predicate) => Some(&predicate.bounds),
            _ => None,
        });
    let in_arguments = argument_types(sig).filter_map(|ty| {
        let (name, passed) = named(ty, Passed::Owned)?;
        let suggests = match passed {
            Passed::Bound => ends_with(name, "Executor"),
            Passed::Owned => false,
            Passed::Shared => ends_with(name, "Transaction"),
            Passed::Exclusive => ends_with(name, "Transaction") || ends_with(name, "Connection"),
        };
        suggests.then_some((name, passed))
    });
    let in_bounds = executor(declared.chain(constrained).flatten());
    in_arguments.chain(in_bounds.map(|name| (name, Passed::Bound)))
}

/// The name of an argument's type, if it is certainly a transaction.
pub(crate) fn certain(sig: &Signature) -> Option<&Ident> {
    argument_types(sig)
        .filter_map(|ty| named(ty, Passed::Owned))
        .find(|(name, passed)| match passed {
            // An owned `PaymentTransaction` is more likely a record than a handle.
            Passed::Owned => *name == "Transaction",
            _ => ends_with(name, "Transaction"),
        })
        .map(|(name, _)| name)
}

#[derive(Clone, Copy)]
enum Passed {
    Owned,
    Shared,
    Exclusive,
    /// As `impl Executor` or `dyn Executor`, behind a reference or not.
    Bound,
}

/// The type's name, seen through references and `Option`.
fn named(ty: &Type, passed: Passed) -> Option<(&Ident, Passed)> {
    let of_bounds = |bounds| match executor(bounds) {
        Some(name) => Some((name, Passed::Bound)),
        None => trait_names(bounds).next().map(|name| (name, passed)),
    };
    match bare_type(ty) {
        Type::Reference(inner) if inner.mutability.is_some() => {
            named(&inner.elem, Passed::Exclusive)
        }
        Type::Reference(inner) => named(&inner.elem, Passed::Shared),
        Type::ImplTrait(ty) => of_bounds(&ty.bounds),
        Type::TraitObject(ty) => of_bounds(&ty.bounds),
        Type::Path(path) => match optional(ty) {
            Some(inner) => named(inner, passed),
            None => Some((&path.path.segments.last()?.ident, passed)),
        },
        _ => None,
    }
}

fn executor<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<&'a Ident> {
    trait_names(bounds).find(|name| ends_with(name, "Executor"))
}

fn trait_names<'a>(
    bounds: impl IntoIterator<Item = &'a TypeParamBound>,
) -> impl Iterator<Item = &'a Ident> {
    bounds.into_iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(&bound.path.segments.last()?.ident),
        _ => None,
    })
}

fn argument_types(sig: &Signature) -> impl Iterator<Item = &Type> {
    sig.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(input) => Some(&*input.ty),
        FnArg::Receiver(_) => None,
    })
}

fn ends_with(name: &Ident, suffix: &str) -> bool {
    name.to_string().ends_with(suffix)
}

#[cfg(test)]
mod tests {
    fn borrows(signature: &str) -> bool {
        super::setter(None, &syn::parse_str(signature).unwrap()).is_some()
    }

    #[test]
    fn only_the_names_of_sqlx_let_a_rollback_cancel_an_eviction() {
        for (signature, expected) in [
            ("fn f(t: &PaymentTransaction, db: &mut PgConnection)", true),
            ("fn f(tx: &mut sqlx::Transaction<'_, Postgres>)", true),
            ("fn f(db: impl PgExecutor<'_>)", true),
            ("fn f<E: Executor<'static>>(db: E)", true),
            ("fn f(t: &PaymentTransaction)", false),
            ("fn f(t: &Transaction)", false),
            ("fn f(socket: &mut ClientConnection)", false),
            ("fn f(runner: impl TaskExecutor)", false),
        ] {
            let sig = syn::parse_str(signature).unwrap();
            assert_eq!(super::borrows_from_sqlx(&sig), expected, "{signature}");
        }
    }

    #[test]
    fn a_borrowed_transaction_connection_or_executor_is_the_callers() {
        for signature in [
            "fn f(tx: &mut sqlx::Transaction<'_, Postgres>)",
            "fn f(id: u64, tx: &DatabaseTransaction)",
            "fn f(conn: &mut PgConnection)",
            "fn f(conn: Option<&mut PgConnection>)",
            "fn f(conn: &mut impl AsyncConnection)",
            "fn f(db: impl Send + PgExecutor<'_>)",
            "fn f(db: &mut (dyn Executor + Send))",
            "fn f<E: sqlx::Executor<'static>>(db: E)",
            "fn f<E>(db: &mut E) where for<'e> &'e mut E: Executor<'e>",
        ] {
            assert!(borrows(signature), "{signature}");
        }
    }

    #[test]
    fn pools_shared_connections_and_owned_transactions_are_not() {
        for signature in [
            "fn f(&mut self, pool: &PgPool)",
            "fn f(db: &DatabaseConnection)",
            "fn f(tx: Transaction<'_>)",
            "fn f(id: &TransactionId, all: &[Transaction])",
            "fn f(runner: &TaskExecutor)",
        ] {
            assert!(!borrows(signature), "{signature}");
        }
    }
}
