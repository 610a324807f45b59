//! Functions that look alike never share an entry.

use std::any::type_name;

use cache_runtime::cacheable;

use crate::{cached, runs};

macro_rules! name {
    ($($receiver:ident)? => $name:expr) => {
        #[cache_runtime::cacheable(cluster = none, ttl = "1h" $(, skip($receiver))?)]
        async fn name($(&$receiver)?) -> String {
            crate::run();
            $name.to_string()
        }
    };
}

struct Left;
struct Right;
struct Wrapper<T>(T);

impl Left {
    name!(=> type_name::<Self>());
}

impl Right {
    name!(=> type_name::<Self>());
}

impl<T> Wrapper<T> {
    name!(=> type_name::<T>());
}

trait Named {
    name!(self => type_name::<Self>());
}

impl Named for Left {}
impl Named for Right {}

#[test]
fn each_self_type_has_its_own_entries() {
    let (left, right) = (type_name::<Left>(), type_name::<Right>());
    cached(async {
        for _ in 0..2 {
            assert_eq!([Left::name().await, Right::name().await], [left, right]);
            assert_eq!(
                [
                    Wrapper::<Left>::name().await,
                    Wrapper::<Right>::name().await
                ],
                [left, right]
            );
            assert_eq!(
                [Named::name(&Left).await, Named::name(&Right).await],
                [left, right]
            );
        }
        assert_eq!(runs(), 6);
    });
}

#[test]
fn each_type_and_const_argument_has_its_own_entries() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn size<T, const N: usize>() -> usize {
        crate::run();
        size_of::<T>() * N
    }

    cached(async {
        for _ in 0..2 {
            assert_eq!(
                [
                    size::<u8, 1>().await,
                    size::<u16, 1>().await,
                    size::<u8, 3>().await
                ],
                [1, 2, 3]
            );
        }
        assert_eq!(runs(), 3);
    });
}

macro_rules! module {
    ($name:ident) => {
        mod $name {
            #[cache_runtime::cacheable(cluster = none, ttl = "1h")]
            pub async fn path() -> String {
                module_path!().into()
            }
        }
    };
}

module!(first);
module!(second);

#[test]
fn each_module_has_its_own_entries() {
    cached(async { assert_ne!(first::path().await, second::path().await) });
}
