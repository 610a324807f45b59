use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt::Debug,
    net::IpAddr,
    sync::Arc,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Loss, POSITIONAL, SEALED, TRACED, Top, Unstorable, Wire,
    codec::{Binary, Codec},
    shape::Shape,
};

trait Cached: Serialize + DeserializeOwned + PartialEq + Debug {}
impl<T: Serialize + DeserializeOwned + PartialEq + Debug> Cached for T {}

fn wire<T: Cached>() -> Wire<T> {
    Wire::checked::<Binary>()
}

fn encode<T: Cached>(value: &T) -> Result<Vec<u8>, Unstorable> {
    wire().encode(value, 1 << 24)
}

#[track_caller]
fn assert_comes_back<T: Cached>(value: T) {
    assert_eq!(wire().decode(&encode(&value).unwrap()), Some(value));
}

macro_rules! values {
    ($($item:item)*) => { $(#[derive(Serialize, Deserialize, PartialEq, Debug)] $item)* };
}

/// The fingerprint of `V`, in a build that declares these items.
macro_rules! build {
    ($($item:item)*) => {{
        values!($($item)*);
        assert!(Shape::of(wire::<V>().probe).complete);
        wire::<V>().fingerprint()
    }};
}

values! {
    struct Row { id: u64, name: String, tags: Vec<Option<i16>> }
    enum Expr { Leaf, Not(Box<Expr>) }
}

fn row() -> Row {
    Row {
        id: 300,
        name: "a".into(),
        tags: vec![None, Some(-1)],
    }
}

#[test]
fn values_have_these_bytes_on_every_platform() {
    assert_eq!(
        encode(&row()).unwrap(),
        b"\0\x83\xa2id\xcd\x01\x2c\xa4name\xa1a\xa4tags\x92\xc0\xff"
    );
    assert_eq!(
        encode(&json!({"a": 1})).unwrap(),
        b"\x01\x27\xf5\xaa\x9b\x61\xdd\x8b\x04\x81\xa1a\x01"
    );
    assert_eq!(wire::<Vec<Expr>>().fingerprint(), 1_982_478_949_539_853_209);
}

/// The bytes that the cache stores, which must bring the value back.
#[track_caller]
fn stored<T: Cached>(value: &T) -> Vec<u8> {
    let heap = wire().surveyor.measure(value).unwrap().heap;
    let (bytes, _) = wire().encode_measured(value, 1 << 24, heap).unwrap();
    assert_eq!(wire().decode(&bytes).as_ref(), Some(value));
    bytes
}

#[test]
fn only_a_type_that_is_traced_and_bounded_is_positional() {
    values! {
        struct Twice(Row, Row, IpAddr);
        struct Sparse { #[serde(default, skip_serializing_if = "Option::is_none")] a: Option<u8>, b: u8 }
        enum Merged { #[serde(alias = "B")] A, C }
    }
    assert_eq!(stored(&row()), b"\x03\xac\x02\x01a\x02\0\x01\x01");
    let twice = Twice(row(), row(), IpAddr::from([127, 0, 0, 1]));
    assert_eq!(stored(&twice)[0], POSITIONAL);
    assert_eq!(stored(&Sparse { a: None, b: 1 })[0], TRACED);
    assert_eq!(stored(&Merged::C)[0], TRACED);
    assert_eq!(stored(&Expr::Leaf)[0], TRACED);
    assert_eq!(stored(&vec![()])[0], TRACED);
    assert_eq!(stored(&json!(1))[0], SEALED);
    // Neither endless nesting nor an endless list is read.
    let deep = [vec![POSITIONAL], vec![1; 1_000_000]].concat();
    assert_eq!(wire::<Expr>().decode(&deep), None);
    let long = [&[POSITIONAL][..], &[0xff; 8], &[1]].concat();
    assert_eq!(wire::<Vec<()>>().decode(&long), None);
    assert_eq!(wire::<Vec<u64>>().decode(&long), None);
    assert_eq!(wire::<HashMap<u8, u8>>().decode(&long), None);
    assert_eq!(stored(&HashMap::from([(1, 2)]))[0], POSITIONAL);
    assert_eq!(stored(&BTreeMap::from([(1, 2)]))[0], POSITIONAL);
}

#[test]
fn a_map_that_believes_any_length_is_never_given_a_misread_one() {
    static LONGEST: AtomicUsize = AtomicUsize::new(0);
    struct Trusting;
    impl<'de> Visitor<'de> for Trusting {
        type Value = BTreeMap<u8, u8>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a map")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            LONGEST.fetch_max(map.size_hint().unwrap_or(0), Relaxed);
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    fn trusting<'de, D: serde::Deserializer<'de>>(from: D) -> Result<BTreeMap<u8, u8>, D::Error> {
        from.deserialize_map(Trusting)
    }
    values! {
        struct Event {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            parent: Option<u8>,
            #[serde(deserialize_with = "trusting")]
            counts: BTreeMap<u8, u8>,
            millis: u64,
        }
    }
    // Read by position, the empty map would pass for `parent`, and `millis` for the map's length.
    stored(&Event {
        parent: None,
        counts: BTreeMap::new(),
        millis: 1_800_000_000_000,
    });
    assert!(LONGEST.load(Relaxed) < 10);
}

#[test]
fn a_list_of_items_that_swallow_errors_ends_with_its_bytes() {
    static READS: AtomicUsize = AtomicUsize::new(0);
    fn or_zero<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
        READS.fetch_add(1, Relaxed);
        Ok(u32::deserialize(from).unwrap_or(0))
    }
    values! {
        struct Score(#[serde(deserialize_with = "or_zero")] u32);
        struct Event {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            parent: Option<u8>,
            scores: Vec<Score>,
            id: u64,
        }
    }
    assert!(Shape::of(wire::<Event>().probe).is_positional);
    // Read by position, the empty list passes for `parent`, and `id` for the list's length.
    stored(&Event {
        parent: None,
        scores: Vec::new(),
        id: 1_000_000,
    });
    assert!(READS.load(Relaxed) < 100);
}

#[test]
fn a_build_that_has_made_a_name_an_alias_reads_no_positional_bytes_of_the_one_before() {
    #[track_caller]
    fn assert_is_missed<Old: Cached, New: Cached>(old: &Old) {
        assert_eq!(stored(old)[0], POSITIONAL);
        assert_eq!(wire::<New>().decode(&stored(old)), None);
    }
    values! {
        struct User { is_admin: bool, is_beta: bool, quota: Option<u32> }
        struct MergedUser { #[serde(alias = "is_beta")] is_admin: bool, quota: Option<u32> }
        enum Status { Active, Beta, Closed, Unknown }
        enum MergedStatus { #[serde(alias = "Beta")] Active, Closed, #[serde(other)] Unknown }
    }
    assert_is_missed::<_, MergedUser>(&User {
        is_admin: false,
        is_beta: true,
        quota: None,
    });
    assert_is_missed::<_, MergedStatus>(&Status::Beta);
    // Its `Deserialize` is written by hand, and takes no numbers for fields.
    assert_eq!(stored(&Duration::from_secs(1))[0], POSITIONAL);
}

#[test]
fn a_rejected_copy_may_panic_when_it_is_dropped() {
    values! {
        struct Lease { id: u64, #[serde(skip)] owner: Option<u8> }
    }
    impl Drop for Lease {
        fn drop(&mut self) {
            assert!(self.owner.is_some());
        }
    }
    let lease = Lease {
        id: 1,
        owner: Some(2),
    };
    assert_eq!(encode(&lease), Err(Loss::Changed(None).into()));
}

#[test]
fn a_lax_equality_does_not_let_misread_positional_bytes_through() {
    #[derive(Serialize, Deserialize, Debug)]
    struct Entity {
        #[serde(serialize_with = "unsigned")]
        age: i32,
    }
    fn unsigned<S: serde::Serializer>(age: &i32, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(age.unsigned_abs())
    }
    impl PartialEq for Entity {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }
    let bytes = stored(&Entity { age: 40 });
    assert_eq!(wire::<Entity>().decode(&bytes).unwrap().age, 40);
}

#[test]
fn a_skipped_variant_does_not_turn_into_the_next_one() {
    #[derive(Serialize, Deserialize)]
    enum Role {
        #[serde(skip)]
        _Unset,
        Viewer,
        Admin,
    }
    impl PartialEq for Role {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }
    impl std::fmt::Debug for Role {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a role")
        }
    }
    let wire = wire::<Role>().printed_by(Some(std::fmt::Debug::fmt));
    let (bytes, _) = wire.encode_measured(&Role::Viewer, 100, Some(0)).unwrap();
    assert!(matches!(wire.decode(&bytes), Some(Role::Viewer)));
}

#[test]
fn random_rows_come_back_from_positional_bytes_unless_those_are_cut() {
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let row = Row {
            id: rng.u64(..) >> rng.u32(..64),
            name: (0..rng.usize(..9)).map(|_| rng.char(..)).collect(),
            tags: (0..rng.usize(..9))
                .map(|_| rng.bool().then(|| rng.i16(..)))
                .collect(),
        };
        let bytes = stored(&row);
        assert_eq!(
            wire::<Row>().decode(&bytes[..rng.usize(..bytes.len())]),
            None
        );
    }
}

#[test]
fn every_serde_attribute_comes_back() {
    values! {
        #[serde(untagged)]
        enum Untagged { Unit, Address(IpAddr), Pair { left: u8, right: f32 } }
        #[serde(tag = "type")]
        enum Tagged { Empty, Full { at: IpAddr, ids: HashSet<u32> } }
        struct All {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            note: Option<String>,
            tagged: Vec<Tagged>,
            #[serde(flatten)]
            rest: HashMap<String, Untagged>,
        }
    }
    let at = IpAddr::from([127, 0, 0, 1]);
    let rest = [
        Untagged::Unit,
        Untagged::Address(at),
        Untagged::Pair {
            left: 1,
            right: 0.1,
        },
    ];
    assert_comes_back(All {
        note: None,
        tagged: vec![
            Tagged::Empty,
            Tagged::Full {
                at,
                ids: (0..50).collect(),
            },
        ],
        rest: ["a", "b", "c"]
            .map(String::from)
            .into_iter()
            .zip(rest)
            .collect(),
    });
    assert_comes_back(json!({"a": [1, -1, 0.5, null, u64::MAX, {}, []]}));
    assert_comes_back((u128::MAX, i128::MIN, i64::MIN, -200, 70_000, 'é', ()));
    for len in [0, 15, 16, 32, 256, 65_536] {
        let map: BTreeMap<_, _> = (0..len).map(|n| (n, ())).collect();
        assert_comes_back(("x".repeat(len), vec![true; len], map));
    }
}

#[test]
fn a_value_that_would_come_back_changed_is_not_encoded() {
    values! {
        struct Skips { #[serde(skip)] secret: u8 }
        #[serde(untagged)]
        enum Alike { A(u8), B(u8) }
    }
    assert_eq!(
        encode(&Skips { secret: 1 }),
        Err(Loss::Changed(None).into())
    );
    assert_eq!(encode(&Alike::B(1)), Err(Loss::Changed(None).into()));
    assert_eq!(encode(&f64::NAN), Err(Loss::Changed(None).into()));
    assert_eq!(encode(&Some(None::<u8>)), Err(Loss::Changed(None).into()));
}

#[test]
fn trusting_serde_does_not_mean_trusting_the_codec() {
    let wire = Wire::<Option<Option<f64>>>::trusted::<Binary>();
    assert_eq!(
        wire.encode(&Some(None), 99),
        Err(Loss::Changed(None).into())
    );
    let nan = wire.encode(&Some(Some(f64::NAN)), 99).unwrap();
    assert!(
        wire.decode(&nan)
            .flatten()
            .flatten()
            .is_some_and(f64::is_nan)
    );
}

#[test]
fn a_value_past_the_limits_is_refused() {
    assert!(wire().encode(&"x".repeat(9), 10).is_ok());
    assert_eq!(
        wire().encode(&"x".repeat(10), 10),
        Err(Unstorable::TooLarge)
    );
    let nest = |depth| (0..depth).fold(Expr::Leaf, |inner, _| Expr::Not(Box::new(inner)));
    assert_comes_back(nest(128));
    assert_eq!(
        encode(&nest(129)),
        Err(Loss::Undecodable("at most 128 levels".into()).into())
    );
    let deep = nest(100_000);
    assert_eq!(encode(&deep), Err(Loss::Unwritable.into()));
    assert!(wire().surveyor.measure(&deep).unwrap().heap > Some(1 << 29));
    std::mem::forget(deep); // Dropping it would overflow the stack.
}

/// `level` opens one `Expr::Not`, and `huge` claims a list or text of billions.
fn assert_refuses_damage<C: Codec>(level: &[u8], huge: &[u8]) {
    let wire = Wire::<Row>::checked::<C>();
    let good = wire.encode(&row(), 99).unwrap();
    for end in 0..good.len() {
        assert_eq!(wire.decode(&good[..end]), None);
    }
    assert_eq!(wire.decode(&[&good[..], b"1"].concat()), None);
    assert!(C::decode::<Expr>(&level.repeat(1_000_000)).is_err());
    assert!(C::decode::<String>(huge).is_err());
    assert!(C::decode::<Vec<u64>>(huge).is_err());
    assert!(C::decode::<Vec<()>>(huge).is_err());

    let mut rng = fastrand::Rng::with_seed(3);
    let mut refused = 0;
    for _ in 0..5_000 {
        let mut bytes = good.clone();
        for _ in 0..3 {
            bytes[rng.usize(..good.len())] = rng.u8(..);
        }
        refused += usize::from(wire.decode(&bytes).is_none());
    }
    assert!(refused > 2_500);
}

#[test]
fn damaged_bytes_are_refused() {
    assert_refuses_damage::<Binary>(b"\x81\xa3Not", b"\xdd\xff\xff\xff\xff");
    #[cfg(feature = "bincode")]
    assert_refuses_damage::<super::codec::Bincode>(b"\x01", b"\xfd\0\0\0\0\0\0\0\x10");
    #[cfg(feature = "json")]
    assert_refuses_damage::<super::codec::Json>(b"{\"Not\":", b"[");
}

#[test]
fn any_change_of_shape_changes_the_fingerprint() {
    let base = build! { struct V { a: u32, b: Vec<E> } enum E { X, Y(u8, Option<Box<V>>) } };
    let same = build! { struct V { a: u32, b: Vec<E> } enum E { X, Y(u8, Option<Box<V>>) } };
    assert_eq!(base, same);
    let builds = [
        base,
        build! { struct V { a: u32, b: Vec<E>, c: Option<u8> } enum E { X, Y(u8, Option<Box<V>>) } },
        build! { struct V { b: Vec<E> } enum E { X, Y(u8, Option<Box<V>>) } },
        build! { struct V { z: u32, b: Vec<E> } enum E { X, Y(u8, Option<Box<V>>) } },
        build! { struct V { a: i32, b: Vec<E> } enum E { X, Y(u8, Option<Box<V>>) } },
        build! { struct V { b: Vec<E>, a: u32 } enum E { X, Y(u8, Option<Box<V>>) } },
        build! { struct V { a: u32, b: Vec<E> } enum E { Y(u8, Option<Box<V>>), X } },
        build! { struct V { a: u32, b: Vec<E> } enum E { X, Y(i8, Option<Box<V>>) } },
        build! { struct V { a: u32, b: Vec<E> } enum E { X, Y(u8, Option<Box<E>>) } },
        build! { struct V { a: u32, b: Vec<E> } enum E { X { n: u8 }, Y(u8, Option<Box<V>>) } },
        build! { struct V { a: u32, b: Vec<E>, #[serde(skip)] c: u64 } enum E { X, Y(u8, Option<Box<V>>) } },
    ];
    assert_eq!(HashSet::from(builds).len(), builds.len());
    #[cfg(feature = "json")]
    assert_ne!(
        wire::<u8>().fingerprint(),
        Wire::<u8>::checked::<super::codec::Json>().fingerprint()
    );
}

#[test]
fn a_type_that_rejects_made_up_data_hides_nothing_after_it() {
    use std::net::SocketAddr;
    assert_ne!(
        build! { struct V { at: SocketAddr, n: u8 } },
        build! { struct V { at: SocketAddr, n: i8 } }
    );
    assert_ne!(
        build! { struct V(HashMap<IpAddr, (Row, u8)>); },
        build! { struct V(HashMap<IpAddr, (Row, i8)>); }
    );
    assert!(!Shape::of(wire::<(SocketAddr, u8)>().probe).complete);
}

#[test]
fn a_build_with_other_fields_never_reads_an_untraceable_value() {
    macro_rules! hidden {
        ($module:ident { $($fields:tt)* }) => {
            #[allow(dead_code, reason = "not every build uses both types")]
            mod $module {
                use super::*;
                values! {
                    #[serde(tag = "type")]
                    pub enum Tagged { A { $($fields)* } }
                    pub struct Flat { #[serde(flatten)] inner: Inner }
                    struct Inner { $($fields)* }
                }
            }
        };
    }
    hidden!(old { a: u8 });
    hidden!(added { a: u8, b: Option<u8> });
    hidden!(retyped { a: f64 });
    hidden!(sparse { a: u8, #[serde(skip_serializing_if = "Option::is_none")] b: Option<u8> });

    fn assert_apart<A: Cached, B: Cached>() {
        let source = json!({"type": "A", "a": 1});
        let (a, b) = (
            A::deserialize(&source).unwrap(),
            B::deserialize(&source).unwrap(),
        );
        assert_eq!(wire::<B>().decode(&encode(&a).unwrap()), None);
        assert_eq!(wire::<A>().decode(&encode(&b).unwrap()), None);
    }
    assert_apart::<old::Tagged, added::Tagged>();
    assert_apart::<old::Tagged, retyped::Tagged>();
    assert_apart::<old::Tagged, sparse::Tagged>();
    assert_apart::<old::Flat, added::Flat>();
    assert_apart::<old::Flat, retyped::Flat>();
}

#[test]
fn only_an_outermost_none_or_err_is_reported() {
    fn top<T: Cached>(value: T) -> Top {
        wire().surveyor.measure(&value).unwrap().top
    }
    assert_eq!(top(None::<u8>), Top::None);
    assert_eq!(top(Arc::new(Err::<u8, u8>(1))), Top::Err);
    assert_eq!(top(Ok::<Option<u8>, u8>(None)), Top::Value);
    assert_eq!(top(vec![Err::<u8, u8>(1)]), Top::Value);
}

#[test]
fn the_size_counts_what_a_value_holds_on_the_heap() {
    fn heap<T: Cached>(value: T) -> usize {
        wire().surveyor.measure(&value).unwrap().heap.unwrap()
    }
    assert_eq!(heap((1u64, String::new())), 0);
    assert!((1_000..1_100).contains(&heap(vec![0u8; 1_000])));
    assert!(heap(vec![String::new(); 1_000]) >= 1_000 * size_of::<String>());
    assert!(heap(Value::from(vec![Value::Null; 1_000])) >= 1_000 * size_of::<Value>());
    assert!(heap(Arc::new(row())) >= heap(row()) + size_of::<Row>());
}

#[test]
fn a_decode_error_is_named_without_the_value() {
    values! {
        struct Hidden { #[serde(skip_serializing)] token: u8 }
        struct Retyped(#[serde(serialize_with = "secret")] u8);
    }
    fn secret<S: serde::Serializer>(_: &u8, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("hunter2, expected hunter2")
    }
    let undecodable = |text: &str| Err(Loss::Undecodable(text.into()).into());
    assert_eq!(
        encode(&Hidden { token: 1 }),
        undecodable("missing field `token`")
    );
    let error = serde_json::from_value::<Retyped>(json!(Retyped(1))).unwrap_err();
    assert_eq!(
        Err(Loss::undecodable(&error.into()).into()),
        undecodable("invalid type, expected u8")
    );
    assert!(!format!("{:?}", encode(&Retyped(1)).unwrap_err()).contains("hunter2"));
}
