//! Asking an argument whether a transaction is open.

use std::any::type_name;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::name::Role;
use super::{Handle, memo};

/// A connection, or a type around one, that can say whether a transaction is open.
///
/// The attributes ask it on each call, as an argument or as `self`. With no transaction open, a read
/// is cached and a write just evicts. In a transaction, a read runs its body and stores nothing, and
/// a write's eviction outlasts the commit.
///
/// The Cargo features `sqlx`, `sqlx-08`, `diesel`, `diesel-async` and `sea-orm` make the attributes ask
/// those libraries' connections. Implement this for a wrapper of your own:
///
/// ```
/// use cache_runtime::DatabaseHandle;
/// # struct Pool; struct Transaction;
///
/// enum Db<'a> {
///     Pool(&'a Pool),
///     Transaction(&'a mut Transaction),
/// }
///
/// impl DatabaseHandle for Db<'_> {
///     fn in_transaction(&self) -> bool {
///         matches!(self, Self::Transaction(_))
///     }
/// }
/// ```
pub trait DatabaseHandle {
    /// Whether statements on this handle wait for a commit that its holder will make.
    fn in_transaction(&self) -> bool;
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: DatabaseHandle + ?Sized> DatabaseHandle for $pointer {
            fn in_transaction(&self) -> bool {
                T::in_transaction(self)
            }
        }
    )*};
}

pointers!(&T, &mut T, Box<T>, Rc<T>, Arc<T>);

/// Finds the way to judge an argument of type `T`. Method lookup tries each `LEVEL` in turn, through
/// `Deref`, and takes the first whose bounds hold.
pub struct Ask<T, const LEVEL: u8 = 0>(PhantomData<fn() -> T>);

const OWN: u8 = 0;
const SQLX: u8 = 1;
const SQLX_08: u8 = 2;
const DIESEL: u8 = 3;
const DIESEL_ASYNC: u8 = 4;
const OPTIONAL: u8 = 5;
const BY_NAME: u8 = 6;

macro_rules! levels {
    ($($level:ident then $next:ident),*) => {$(
        impl<T> Deref for Ask<T, $level> {
            type Target = Ask<T, $next>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &Ask(PhantomData)
            }
        }
    )*};
}

levels!(
    OWN then SQLX, SQLX then SQLX_08, SQLX_08 then DIESEL, DIESEL then DIESEL_ASYNC,
    DIESEL_ASYNC then OPTIONAL, OPTIONAL then BY_NAME
);

impl<T> Ask<T> {
    #[inline]
    pub const fn of(_: &T) -> Self {
        Self(PhantomData)
    }
}

impl<T: DatabaseHandle> Ask<T, OWN> {
    #[inline]
    pub fn receiver(&self, handle: &T) -> Handle {
        self.argument(handle)
    }

    #[inline]
    pub fn argument(&self, handle: &T) -> Handle {
        Handle::answered(handle.in_transaction())
    }
}

impl<T: DatabaseHandle + ?Sized> Ask<&mut T, OWN> {
    /// For an argument that is written `&mut`, which some libraries need in order to answer.
    #[inline]
    pub fn exclusive(&self, handle: &mut T) -> Handle {
        Handle::answered(handle.in_transaction())
    }
}

impl<T: DatabaseHandle> Ask<Option<T>, OWN> {
    #[inline]
    pub fn argument(&self, handle: &Option<T>) -> Handle {
        (handle.as_ref()).map_or(Handle::Unrelated, |some| {
            Handle::answered(some.in_transaction())
        })
    }
}

impl<T> Ask<Option<T>, OPTIONAL> {
    #[inline]
    pub fn argument(&self, handle: &Option<T>) -> Handle {
        match handle {
            Some(_) => memo::judge(type_name::<T>(), Role::Argument),
            None => Handle::Unrelated,
        }
    }
}

impl<T> Ask<T, BY_NAME> {
    #[inline]
    pub fn receiver(&self, _: &T) -> Handle {
        memo::judge(type_name::<T>(), Role::Receiver)
    }

    #[inline]
    pub fn argument(&self, _: &T) -> Handle {
        memo::judge(type_name::<T>(), Role::Argument)
    }

    #[inline]
    pub fn exclusive<U: ?Sized>(&self, _: &mut U) -> Handle {
        memo::judge(type_name::<T>(), Role::Argument)
    }
}

macro_rules! sqlx {
    ($feature:literal, $sqlx:ident, $level:ident) => {
        #[cfg(feature = $feature)]
        impl<DB: $sqlx::Database> DatabaseHandle for $sqlx::pool::PoolConnection<DB> {
            fn in_transaction(&self) -> bool {
                $sqlx::Connection::is_in_transaction(&**self)
            }
        }

        #[cfg(feature = $feature)]
        impl<C: $sqlx::Connection> Ask<&mut C, $level> {
            #[inline]
            pub fn argument(&self, connection: &&mut C) -> Handle {
                Handle::answered(C::is_in_transaction(connection))
            }

            #[inline]
            pub fn exclusive(&self, connection: &mut C) -> Handle {
                Handle::answered(connection.is_in_transaction())
            }
        }
    };
}

sqlx!("sqlx", sqlx, SQLX);
sqlx!("sqlx-08", sqlx_08, SQLX_08);

macro_rules! diesel {
    ($feature:literal, $connection:path, $manager:path, $level:ident) => {
        #[cfg(feature = $feature)]
        impl<C: $connection> Ask<&mut C, $level> {
            pub fn exclusive(&self, connection: &mut C) -> Handle {
                let status =
                    <C::TransactionManager as $manager>::transaction_manager_status_mut(connection);
                Handle::answered(!matches!(status.transaction_depth(), Ok(None)))
            }
        }
    };
}

diesel!(
    "diesel",
    diesel::Connection,
    diesel::connection::TransactionManager<C>,
    DIESEL
);
diesel!(
    "diesel-async",
    diesel_async::AsyncConnection,
    diesel_async::TransactionManager<C>,
    DIESEL_ASYNC
);

#[cfg(feature = "sea-orm")]
impl DatabaseHandle for sea_orm::DatabaseExecutor<'_> {
    fn in_transaction(&self) -> bool {
        !matches!(self, Self::Connection(_))
    }
}
