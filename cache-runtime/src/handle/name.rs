//! Judging an argument by the name of its type, as `std::any::type_name` gives it.
//!
//! The names are compared by crate and type, without the modules between them, which change from
//! one version of a library to the next.

use super::Handle;

const TRANSACTIONS: [(&str, &str); 6] = [
    ("sqlx_core", "Transaction"),
    ("sea_orm", "DatabaseTransaction"),
    ("sea_orm", "RestrictedTransaction"),
    ("tokio_postgres", "Transaction"),
    ("deadpool_postgres", "Transaction"),
    ("axum_sqlx_tx", "Tx"),
];
const POOLS: [(&str, &str); 3] = [
    ("sqlx_core", "Pool"),
    ("sea_orm", "DatabaseConnection"),
    ("sea_orm", "RestrictedConnection"),
];
/// Crates that pool connections to anything, so that only their type argument tells to what.
const POOLERS: [&str; 4] = ["bb8", "deadpool", "mobc", "r2d2"];
/// Types that stand for their type argument.
const OWNERS: [&str; 6] = ["Option", "Box", "Pin", "State", "Extension", "Data"];
/// The same, for types through which the caller keeps its access.
const SHARERS: [&str; 6] = ["Arc", "Rc", "Mutex", "RwLock", "RefCell", "MutexGuard"];
/// A name that ends in one of these suggests a handle by itself.
const HANDLE_WORDS: [&str; 6] = [
    "Connection",
    "Conn",
    "Transaction",
    "Txn",
    "Tx",
    "UnitOfWork",
];
/// A name that ends in one of these does so only if a database's name is all that comes before.
const VAGUE_WORDS: [&str; 6] = ["Pool", "Executor", "Handle", "Session", "Context", ""];
const DATABASES: [&str; 8] = [
    "Db", "DB", "Database", "Sql", "Pg", "Postgres", "MySql", "Sqlite",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Argument,
    /// `self` is mostly a service, whose name says nothing about a transaction.
    Receiver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Passed {
    Owned,
    Shared,
    Exclusive,
}

/// A type, with the references and wrappers around it taken off.
struct BareType<'a> {
    passed: Passed,
    /// Whether it is a `dyn Trait` directly behind a reference.
    is_borrowed_dyn: bool,
    krate: &'a str,
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn judge(type_name: &str, role: Role) -> Handle {
    let bare = BareType::of(type_name);
    let is_owned = bare.passed == Passed::Owned;
    if holds_transaction(type_name) {
        let is_lent = type_name.contains('&') || bare.krate == "axum_sqlx_tx";
        return match is_owned && !is_lent {
            true => Handle::OwnedTransaction,
            false => Handle::Transaction,
        };
    }
    let is_pooler = POOLERS.contains(&bare.krate);
    let is_diesel = bare.krate.starts_with("diesel") || (is_pooler && bare.mentions("diesel"));
    let pools_database = is_pooler && (is_diesel || bare.mentions("postgres"));
    if POOLS.contains(&(bare.krate, bare.name)) || (pools_database && bare.name == "Pool") {
        // An `Option` may be `None`, and then says nothing about how the function writes.
        return match type_name.starts_with("core::option") {
            true => Handle::Unrelated,
            false => Handle::Autocommit,
        };
    }
    let is_connection = (is_diesel || bare.krate.starts_with("sqlx"))
        && (bare.name.ends_with("Connection") || bare.name == "Object");
    let is_either = bare.krate == "sea_orm"
        && matches!(
            bare.name,
            "DatabaseExecutor" | "ConnectionTrait" | "TransactionTrait"
        );
    match role {
        _ if is_either || (is_connection && !is_owned) => Handle::Connection,
        Role::Receiver => Handle::Unrelated,
        Role::Argument => guess(&bare),
    }
}

/// Judges a type of no listed library by what its name suggests.
fn guess(bare: &BareType<'_>) -> Handle {
    let is_vague_handle = |word: &&str| {
        let rest = bare.name.strip_suffix(word);
        rest.is_some_and(|rest| DATABASES.contains(&rest))
    };
    let is_suggestive = HANDLE_WORDS.iter().any(|word| bare.name.ends_with(word))
        || VAGUE_WORDS.iter().any(is_vague_handle)
        || bare.name == "Executor";
    // An enum of a pool and a transaction cannot be told from a struct, but it borrows.
    let can_hold_transaction = bare.passed == Passed::Exclusive
        || (bare.is_borrowed_dyn && !DATABASES.contains(&bare.name))
        || bare.arguments.starts_with('\'');
    match bare.passed {
        _ if !is_suggestive || bare.krate == "redis" => Handle::Unrelated,
        Passed::Shared | Passed::Exclusive if bare.name.ends_with("Transaction") => {
            Handle::Transaction
        }
        Passed::Exclusive if bare.name.ends_with("Connection") => Handle::Connection,
        Passed::Owned if bare.name.ends_with("Transaction") => Handle::OwnedTransaction,
        _ if can_hold_transaction => Handle::Suspect,
        _ => Handle::Unclear,
    }
}

/// Whether a listed transaction is the type, or any of its type arguments.
fn holds_transaction(type_name: &str) -> bool {
    let is_in_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':');
    // A callback that takes a transaction does not hold one.
    let (held, _) = type_name.split_once("::Fn").unwrap_or((type_name, ""));
    held.split(|c| !is_in_path(c))
        .any(|path| TRANSACTIONS.contains(&crate_and_name(path)))
}

fn crate_and_name(path: &str) -> (&str, &str) {
    let krate = path.split("::").next().unwrap_or_default();
    (krate, path.rsplit("::").next().unwrap_or_default())
}

impl<'a> BareType<'a> {
    fn of(mut text: &'a str) -> Self {
        let (mut passed, mut is_borrowed) = (Passed::Owned, false);
        loop {
            if let Some(rest) = text.strip_prefix("&mut ") {
                (text, passed, is_borrowed) = (rest, Passed::Exclusive, true);
                continue;
            }
            if let Some(rest) = text.strip_prefix('&') {
                (text, passed, is_borrowed) = (rest, Passed::Shared, true);
                continue;
            }
            let object = text.trim_start_matches('(').strip_prefix("dyn ");
            let named = object.unwrap_or(text);
            let end = named
                .find(['<', '>', ',', ' ', '(', ')'])
                .unwrap_or(named.len());
            let (krate, name) = crate_and_name(&named[..end]);
            let arguments = named[end..].strip_prefix('<').unwrap_or_default();
            if arguments.is_empty() || !(OWNERS.contains(&name) || SHARERS.contains(&name)) {
                return Self {
                    passed,
                    is_borrowed_dyn: is_borrowed && object.is_some(),
                    krate,
                    name,
                    arguments,
                };
            }
            if SHARERS.contains(&name) && passed == Passed::Owned {
                passed = Passed::Shared;
            }
            (text, is_borrowed) = (arguments.trim_start_matches("'_, "), false);
        }
    }

    fn mentions(&self, word: &str) -> bool {
        self.arguments.contains(word)
    }
}

#[cfg(test)]
mod tests {
    use super::Handle::*;
    use super::*;

    const TX: &str = "sea_orm::database::transaction::DatabaseTransaction";

    #[test]
    fn each_name_has_its_verdict() {
        for (name, verdict) in [
            (
                "&sqlx_core::pool::Pool<sqlx_postgres::Postgres>",
                Autocommit,
            ),
            (
                "axum::State<alloc::Arc<sea_orm::DatabaseConnection>>",
                Autocommit,
            ),
            ("&bb8::Pool<bb8_postgres::Manager<NoTls>>", Autocommit),
            ("&bb8::Pool<bb8_redis::Manager>", Unrelated),
            (
                "core::option::Option<&sea_orm::DatabaseConnection>",
                Unrelated,
            ),
            (TX, OwnedTransaction),
            (&format!("&{TX}"), Transaction),
            (&format!("core::option::Option<&{TX}>"), Transaction),
            (
                &format!("alloc::sync::Arc<tokio::Mutex<{TX}>>"),
                Transaction,
            ),
            (&format!("(u64, &{TX})"), Transaction),
            (&format!("&dyn core::ops::Fn(&{TX})"), Unrelated),
            ("&mut sqlx_postgres::connection::PgConnection", Connection),
            (
                "&mut deadpool::Object<diesel_async::Manager<C>>",
                Connection,
            ),
            (
                "&dyn sea_orm::ConnectionTrait + core::marker::Send",
                Connection,
            ),
            ("&tokio_postgres::client::Client", Unrelated),
            ("&mut app::DbPool<'_>", Suspect),
            ("&app::DatabaseExecutor<'_>", Suspect),
            ("&mut dyn app::UnitOfWork", Suspect),
            ("&mut app::Connection", Connection),
            ("&app::AppTransaction", Transaction),
            ("&app::DbPool", Unclear),
            ("&dyn app::Database", Unclear),
            ("alloc::sync::Arc<dyn app::DbExecutor>", Unclear),
            ("&mut app::ThreadPool", Unrelated),
            ("&mut app::RequestContext", Unrelated),
            ("&mut redis::aio::MultiplexedConnection", Unrelated),
            ("&app::TransactionId", Unrelated),
            ("&[app::Transaction]", Unrelated),
            ("u64", Unrelated),
        ] {
            assert_eq!(judge(name, Role::Argument), verdict, "{name}");
        }
    }

    #[test]
    fn only_a_listed_type_counts_as_a_receiver() {
        assert_eq!(judge("&mut app::DbPool<'_>", Role::Receiver), Unrelated);
        let generic = format!("&app::Repository<'_, {TX}>");
        assert_eq!(judge(&generic, Role::Receiver), Transaction);
    }

    #[test]
    fn any_text_gets_a_verdict_and_a_wrapped_transaction_is_never_missed() {
        let mut rng = fastrand::Rng::with_seed(5);
        let parts = [
            "&", "&mut ", "dyn ", "Arc<", "Option<", ">", ", ", "(", "'_", "é::", "Tx",
        ];
        for _ in 0..5_000 {
            let text: String = (0..rng.usize(..6))
                .filter_map(|_| rng.choice(parts))
                .collect();
            judge(&text, Role::Argument);
            let verdict = judge(&format!("{text}<{TX}>"), Role::Argument);
            assert!(matches!(verdict, Transaction | OwnedTransaction), "{text}");
        }
    }
}
