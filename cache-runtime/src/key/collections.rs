//! Keys of pointers, tuples and collections.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, LinkedList, VecDeque},
    ops::Deref,
    pin::Pin,
    rc::Rc,
    sync::Arc,
};

use super::{CacheKey, KeyWriter, scalars::key_as};

/// A collection that `#[key(unordered)]` applies to.
#[diagnostic::on_unimplemented(
    message = "`unordered` does not apply to `{Self}`: expected a `Vec`, slice, array or set of \
               cache keys",
    label = "marked `#[key(unordered)]`"
)]
pub trait Unordered {
    /// Writes the items so that their order does not matter. Duplicates do.
    fn write_unordered(&self, key: &mut KeyWriter);
}

macro_rules! pointers {
    ($([$($bound:tt)*] $ty:ty),*) => {$(
        key_as! { [T: CacheKey + ?Sized $($bound)*] <$ty> => |pointer| &**pointer; }

        impl<T: Unordered + ?Sized $($bound)*> Unordered for $ty {
            fn write_unordered(&self, key: &mut KeyWriter) {
                T::write_unordered(self, key);
            }
        }
    )*};
}

pointers!([] &mut T, [] Box<T>, [] Rc<T>, [] Arc<T>, [+ ToOwned] Cow<'_, T>);

impl<T: CacheKey + ?Sized> CacheKey for &T {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        T::write_key(self, key);
    }
}

impl<T: Unordered + ?Sized> Unordered for &T {
    fn write_unordered(&self, key: &mut KeyWriter) {
        T::write_unordered(self, key);
    }
}

impl<T: CacheKey> CacheKey for Option<T> {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        self.is_some().write_key(key);
        if let Some(value) = self {
            value.write_key(key);
        }
    }
}

impl<T: Unordered> Unordered for Option<T> {
    fn write_unordered(&self, key: &mut KeyWriter) {
        self.is_some().write_key(key);
        if let Some(items) = self {
            items.write_unordered(key);
        }
    }
}

impl<T: CacheKey, E: CacheKey> CacheKey for Result<T, E> {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        self.is_err().write_key(key);
        match self {
            Ok(value) => value.write_key(key),
            Err(error) => error.write_key(key),
        }
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: CacheKey, $($rest: CacheKey),*> CacheKey for ($first, $($rest,)*) {
            #[inline]
            #[allow(non_snake_case)]
            fn write_key(&self, key: &mut KeyWriter) {
                let ($first, $($rest,)*) = self;
                $first.write_key(key);
                $($rest.write_key(key);)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);

impl<T: CacheKey> CacheKey for [T] {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        key.count(self.len());
        T::__write_each(self, key);
    }
}

impl<T: CacheKey> CacheKey for VecDeque<T> {
    fn write_key(&self, key: &mut KeyWriter) {
        let (front, back) = self.as_slices();
        key.count(self.len());
        T::__write_each(front, key);
        T::__write_each(back, key);
    }
}

impl<T: CacheKey> CacheKey for LinkedList<T> {
    fn write_key(&self, key: &mut KeyWriter) {
        key.count(self.len());
        key.each(self, T::write_key);
    }
}

key_as! {
    [T: CacheKey] <Vec<T>> => |items| items.as_slice();
    [T: CacheKey, const N: usize] <[T; N]> => |items| items.as_slice();
    [P: Deref<Target: CacheKey>] <Pin<P>> => |pointer| &**pointer;
    <bytes::Bytes> => |bytes| &**bytes;
}

macro_rules! sorted {
    ($trait:ident::$method:ident for $([$($generics:tt)*] $ty:ty),* $(,)?) => {$(
        impl<T: CacheKey, $($generics)*> $trait for $ty {
            fn $method(&self, key: &mut KeyWriter) {
                key.sorted(self.iter(), |item, key| item.write_key(key));
            }
        }
    )*};
}

// The B-trees are sorted again, by encoding, so that they equal their hashed twins.
sorted! {
    CacheKey::write_key for
    [] BTreeSet<T>, [S] HashSet<T, S>, [V: CacheKey] BTreeMap<T, V>, [V: CacheKey, S] HashMap<T, V, S>,
}
sorted! {
    Unordered::write_unordered for
    [] [T], [] Vec<T>, [const N: usize] [T; N], [] VecDeque<T>, [] LinkedList<T>,
    [] BTreeSet<T>, [S] HashSet<T, S>, [V: CacheKey] BTreeMap<T, V>, [V: CacheKey, S] HashMap<T, V, S>,
}
