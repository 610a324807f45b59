#![allow(dead_code, reason = "only `Debug` reads the skipped fields")]

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Debug};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

use crate::value::{Loss, Unstorable, Wire, codec::Binary};

const FILLS: usize = 200;

thread_local! {
    static PRINTED: Cell<usize> = const { Cell::new(0) };
}

trait Cached: Serialize + DeserializeOwned + Debug {}
impl<T: Serialize + DeserializeOwned + Debug> Cached for T {}

/// Its `==` sees nothing, like that of an entity which is equal by id.
#[derive(Serialize, Deserialize, Debug)]
struct Entity<T>(T);

impl<T> PartialEq for Entity<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

fn wire<T: Cached>() -> Wire<Entity<T>> {
    fn print<T: Debug>(value: &T, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        PRINTED.set(PRINTED.get() + 1);
        value.fmt(f)
    }
    Wire::checked::<Binary>().printed_by(Some(print))
}

fn fill<T: Cached>(value: T) -> Result<(), Unstorable> {
    (wire().encode_measured(&Entity(value), 1 << 20, Some(0))).map(drop)
}

/// How many of so many fills print their values.
fn printed_fills<T: Cached>(mut value: impl FnMut() -> T) -> usize {
    PRINTED.set(0);
    (0..FILLS).for_each(|_| fill(value()).unwrap());
    PRINTED.get() / 2
}

/// A loss must be found at once, however many values have come back unchanged before it.
#[track_caller]
fn assert_finds_late_loss<T: Cached>(harmless: impl FnMut() -> T, lossy: T) {
    fastrand::seed(1);
    printed_fills(harmless);
    assert!(matches!(
        fill(lossy),
        Err(Unstorable::Lossy(Loss::Changed(_)))
    ));
}

fn is_small(count: &u8) -> bool {
    *count < 5
}

macro_rules! values {
    ($($item:item)*) => { $(#[derive(Serialize, Deserialize, Debug)] $item)* };
}

#[test]
fn of_values_that_serialize_all_of_themselves_only_a_sample_is_printed() {
    values! {
        #[serde(rename_all = "camelCase")]
        struct Order { order_id: u64, note: Option<String>, lines: Vec<Arc<Line>>, state: State }
        struct Line { at: (char, [u8; 2]), prices: BTreeMap<String, f64>, tags: HashSet<u8> }
        enum State { Open, Paid(u32), Sent { by: String, days: u8 } }
    }
    fastrand::seed(1);
    let mut rng = fastrand::Rng::with_seed(2);
    let printed = printed_fills(|| {
        let marks: Vec<char> = "a{}[](),: \"'\\한\n".chars().collect();
        let [a, b, c] = [(); 3].map(|()| marks[rng.usize(..marks.len())]);
        let text = || String::from_iter([a, b, c]);
        let line = |count| Line {
            at: (a, [1, 2]),
            prices: (0..count).map(|n| (format!("{n}{b}"), -0.5)).collect(),
            tags: (0..count).collect(),
        };
        Order {
            order_id: rng.u64(..),
            note: rng.bool().then(text),
            lines: (0..rng.u8(..4)).map(line).map(Arc::new).collect(),
            state: match rng.u8(..3) {
                0 => State::Open,
                1 => State::Paid(1),
                _ => State::Sent {
                    by: text(),
                    days: 2,
                },
            },
        }
    });
    assert!((3..FILLS / 10).contains(&printed), "{printed}");
}

#[test]
fn a_skipped_field_that_fits_in_padding_is_found_wherever_it_is() {
    values! {
        struct Row { id: u64, kind: u8, #[serde(skip)] is_dirty: bool }
        enum Event { Empty, Changed { id: u64, kind: u8, #[serde(skip)] is_dirty: bool } }
    }
    let row = |is_dirty| Row {
        id: 1,
        kind: 2,
        is_dirty,
    };
    assert_finds_late_loss(|| row(false), row(true));
    assert_finds_late_loss(|| None, Some(row(true)));
    assert_finds_late_loss(Vec::new, vec![row(true)]);
    let (id, kind, is_dirty) = (1, 2, true);
    assert_finds_late_loss(|| Event::Empty, Event::Changed { id, kind, is_dirty });
}

#[test]
fn an_adapter_that_loses_only_some_values_is_found() {
    fn rounded<S: Serializer>(price: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(price.round())
    }
    fn sorted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        Vec::deserialize(deserializer).map(|mut ids: Vec<u8>| {
            ids.sort();
            ids
        })
    }
    values! {
        struct Rounded { #[serde(serialize_with = "rounded")] price: f64 }
        struct Sorted { #[serde(deserialize_with = "sorted")] ids: Vec<u8> }
        struct Sparse { #[serde(default, skip_serializing_if = "is_small")] count: u8 }
        #[derive(Clone)]
        #[serde(into = "Seconds", from = "Seconds")]
        struct Millis(u32);
        struct Seconds(u32);
    }
    impl From<Millis> for Seconds {
        fn from(millis: Millis) -> Self {
            Self(millis.0 / 1000)
        }
    }
    impl From<Seconds> for Millis {
        fn from(seconds: Seconds) -> Self {
            Self(seconds.0 * 1000)
        }
    }
    assert_finds_late_loss(|| Rounded { price: 1.0 }, Rounded { price: 1.5 });
    assert_finds_late_loss(|| Sorted { ids: vec![1, 2] }, Sorted { ids: vec![2, 1] });
    assert_finds_late_loss(|| Sparse { count: 9 }, Sparse { count: 1 });
    assert_finds_late_loss(|| Box::new(Millis(1000)), Box::new(Millis(1500)));
}

#[test]
fn what_the_codec_loses_is_found() {
    // A `()` keeps a type from being positional, in which form this value comes back.
    assert_finds_late_loss(|| (Some(Some(1_u8)), ()), (Some(None), ()));
}

#[test]
fn a_conversion_to_a_type_of_the_same_name_is_found() {
    mod wire {
        use super::*;
        values! { pub struct Price { pub amount: f64 } }
    }
    values! {
        #[derive(Clone)]
        #[serde(into = "wire::Price", from = "wire::Price")]
        struct Price { amount: f64 }
    }
    impl From<Price> for wire::Price {
        fn from(Price { amount }: Price) -> Self {
            let amount = amount.round();
            Self { amount }
        }
    }
    impl From<wire::Price> for Price {
        fn from(wire::Price { amount }: wire::Price) -> Self {
            Self { amount }
        }
    }
    assert_finds_late_loss(|| Price { amount: 1.0 }, Price { amount: 1.5 });
}

#[test]
fn attributes_that_keep_the_number_of_fields_or_the_name_hide_no_loss() {
    values! {
        #[serde(tag = "type")]
        struct Tagged { id: u64, kind: u8, #[serde(skip)] is_dirty: bool }
        struct Sparse(u8, #[serde(default, skip_serializing_if = "is_small")] u8);
        enum Status { Active, #[serde(rename(serialize = "Active"))] Hidden }
    }
    let tagged = |is_dirty| Tagged {
        id: 1,
        kind: 2,
        is_dirty,
    };
    assert_finds_late_loss(|| tagged(false), tagged(true));
    assert_finds_late_loss(|| Sparse(1, 9), Sparse(1, 1));
    // The `()` makes the codec write names.
    assert_finds_late_loss(|| (Status::Active, ()), (Status::Hidden, ()));
}

#[test]
fn a_copy_that_is_to_replace_its_original_is_always_printed() {
    fastrand::seed(1);
    assert!(printed_fills(|| 1_i16) < FILLS / 10);
    PRINTED.set(0);
    let wire = wire().always_printing(true);
    wire.encode_measured(&Entity(1_i16), 100, Some(0)).unwrap();
    assert_eq!(PRINTED.get(), 2);
}
