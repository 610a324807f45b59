//! Reads from a body's tokens whether all that it awaits is one call of `transaction`.
//!
//! The runtime cannot tell: a statement outside the transaction may be answered so quickly that the
//! body never waits for it.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Macros that await without saying so.
const AWAITING: [&str; 4] = ["join", "select", "select_biased", "try_join"];

pub(crate) fn is_one_transaction(body: TokenStream) -> bool {
    let (mut transactions, mut others) = (0, 0);
    count(body, &mut transactions, &mut others);
    (transactions, others) == (1, 0)
}

fn count(tokens: TokenStream, transactions: &mut u32, others: &mut u32) {
    use TokenTree::{Group, Ident, Punct};
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut rest = tokens.as_slice();
    while let [first, tail @ ..] = rest {
        rest = tail;
        match (first, tail) {
            (Ident(name), [Group(arguments), Punct(_), Ident(word), tail @ ..])
                if name == "transaction"
                    && arguments.delimiter() == Delimiter::Parenthesis
                    && word == "await" =>
            {
                *transactions += 1;
                rest = tail;
            }
            (Ident(name), [Punct(mark), ..]) if mark.as_char() == '!' => {
                *others += u32::from(AWAITING.iter().any(|known| name == known));
            }
            (Ident(word), _) => *others += u32::from(word == "await"),
            (Group(group), _) => count(group.stream(), transactions, others),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_other_await_makes_it_more_than_one_transaction() {
        for (body, expected) in [
            ("transaction(db, async |tx| run(tx).await).await", true),
            (
                "check(id)?; { outbox.transaction(db, f).await?; } Ok(())",
                true,
            ),
            (
                "if early { write(db).await?; } transaction(db, f).await",
                false,
            ),
            ("transaction(db, f).await?; transaction(db, g).await", false),
            ("join!(a(), b()); transaction(db, f).await", false),
            ("helper(db).await", false),
        ] {
            assert_eq!(
                super::is_one_transaction(body.parse().unwrap()),
                expected,
                "{body}"
            );
        }
    }
}
