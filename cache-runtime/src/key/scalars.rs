//! Keys of numbers, text and the standard library's small value types.

use std::{
    cmp::{Ordering, Reverse},
    convert::Infallible,
    ffi::{CStr, CString, OsStr, OsString},
    marker::PhantomData,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6},
    num::{NonZero, Saturating, Wrapping},
    ops::{
        Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use super::{CacheKey, KeyWriter};

/// Gives a type the key of an expression: `[generics] <Type> => |value| expression;`.
macro_rules! key_as {
    ($($([$($generics:tt)*])? <$ty:ty> => |$value:pat_param| $parts:expr;)*) => {$(
        impl<$($($generics)*)?> $crate::CacheKey for $ty {
            #[inline]
            fn write_key(&self, key: &mut $crate::KeyWriter) {
                let $value = self;
                $crate::CacheKey::write_key(&$parts, key);
            }
        }
    )*};
}
pub(super) use key_as;

macro_rules! numbers {
    ($($ty:ty as $wide:ty),*) => {$(
        impl CacheKey for $ty {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn write_key(&self, key: &mut KeyWriter) {
                key.raw(&(*self as $wide).to_le_bytes());
            }

            #[inline]
            fn __write_each(items: &[Self], key: &mut KeyWriter) {
                let Some(room) = key.grow(items.len().saturating_mul(size_of::<$wide>())) else {
                    return;
                };
                for (slot, item) in room.as_chunks_mut().0.iter_mut().zip(items) {
                    *slot = (*item as $wide).to_le_bytes();
                }
            }
        }
    )*};
}

impl CacheKey for u8 {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        key.raw(&[*self]);
    }

    #[inline]
    fn __write_each(items: &[Self], key: &mut KeyWriter) {
        key.raw(items);
    }
}

numbers!(
    u16 as u16,
    u32 as u32,
    u64 as u64,
    u128 as u128,
    usize as u64
);
numbers!(
    i8 as i8,
    i16 as i16,
    i32 as i32,
    i64 as i64,
    i128 as i128,
    isize as i64
);
numbers!(f32 as f32, f64 as f64, bool as u8, char as u32);

macro_rules! non_zero {
    ($($ty:ty)*) => { key_as! { $(<NonZero<$ty>> => |n| n.get();)* } };
}

non_zero!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

impl CacheKey for () {
    #[inline]
    fn write_key(&self, _: &mut KeyWriter) {}
}

key_as! {
    <str> => |text| text.as_bytes();
    <String> => |text| text.as_bytes();
    <CStr> => |text| text.to_bytes();
    <CString> => |text| text.to_bytes();
    <OsStr> => |text| text.as_encoded_bytes();
    <OsString> => |text| text.as_os_str();
    <Path> => |path| path.as_os_str();
    <PathBuf> => |path| path.as_os_str();

    <Duration> => |span| (span.as_secs(), span.subsec_nanos());
    <SystemTime> => |time| time.duration_since(UNIX_EPOCH).map_err(|before| before.duration());

    <Ipv4Addr> => |ip| ip.to_bits();
    <Ipv6Addr> => |ip| ip.to_bits();
    <IpAddr> => |ip| match ip { IpAddr::V4(ip) => Ok(ip), IpAddr::V6(ip) => Err(ip) };
    <SocketAddrV4> => |at| (at.ip(), at.port());
    <SocketAddrV6> => |at| (at.ip(), at.port(), at.flowinfo(), at.scope_id());
    <SocketAddr> => |at| match at { SocketAddr::V4(at) => Ok(at), SocketAddr::V6(at) => Err(at) };

    <Ordering> => |order| *order as i8;
    <Infallible> => |_| ();
    [T: ?Sized] <PhantomData<T>> => |_| ();
    [T: CacheKey] <Reverse<T>> => |outer| outer.0;
    [T: CacheKey] <Wrapping<T>> => |outer| outer.0;
    [T: CacheKey] <Saturating<T>> => |outer| outer.0;

    <RangeFull> => |_| ();
    [T: CacheKey] <Range<T>> => |range| (&range.start, &range.end);
    [T: CacheKey] <RangeFrom<T>> => |range| range.start;
    [T: CacheKey] <RangeTo<T>> => |range| range.end;
    [T: CacheKey] <RangeToInclusive<T>> => |range| range.end;
    // The end bound, unlike `end`, shows whether iteration has used the range up.
    [T: CacheKey] <RangeInclusive<T>> => |range| (range.start(), range.end_bound());
    [T: CacheKey] <Bound<T>> => |bound| match bound {
        Bound::Included(end) => Some((true, end)),
        Bound::Excluded(end) => Some((false, end)),
        Bound::Unbounded => None,
    };
}
