use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    fmt::{self, Debug},
    marker::PhantomData,
    sync::Arc,
};

use fastrand::Rng;
use serde::Serialize;
use serde_json::{Value, json};

use super::expansion::{unordered, with_display, with_serde};
use crate::{CacheKey, KeyWriter};

fn written(write: impl FnOnce(&mut KeyWriter)) -> Option<Vec<u8>> {
    let mut key = KeyWriter::new();
    write(&mut key);
    key.bytes().map(<[u8]>::to_vec)
}

fn key(value: impl CacheKey) -> Vec<u8> {
    written(|key| value.write_key(key)).unwrap()
}

fn serde_key(value: impl Serialize) -> Vec<u8> {
    written(|key| with_serde(&value, key)).unwrap()
}

#[derive(CacheKey, Serialize, Debug, Clone, PartialEq)]
#[key(crate = crate)]
enum Filter<T> {
    All,
    Nothing,
    Is(T),
    Between { low: Option<T>, high: Option<T> },
    Any(Vec<Filter<T>>),
    Fields(BTreeMap<String, Filter<T>>),
}

#[derive(CacheKey)]
#[key(crate = crate)]
struct Query<'a, S> {
    #[key(unordered)]
    ids: Option<&'a [u64]>,
    #[key(display)]
    text: S,
    #[key(serde)]
    extra: Value,
    #[key(skip)]
    _trace: fn(),
}

#[test]
fn keys_have_these_bytes_on_every_platform() {
    assert_eq!(
        key((0x0102u16, -1i8, true, 'é')),
        b"\x02\x01\xff\x01\xe9\0\0\0"
    );
    assert_eq!(key(7usize), b"\x07\0\0\0\0\0\0\0");
    assert_eq!(key(1.0f32), b"\0\0\x80\x3f");
    assert_eq!(
        key(("hi", Some(5u8), None::<u8>)),
        b"\x02\0\0\0hi\x01\x05\0"
    );
    assert_eq!(
        key(HashMap::from([(2u8, 0u8), (1, 9)])),
        b"\x02\0\0\0\x01\x09\x02\0"
    );
    assert_eq!(
        serde_key(json!({"a": [true]})),
        b"\x18\x0f\x01\0\0\0a\x16\x01\x01\0\0"
    );
    assert_eq!(
        key(Filter::Is(3u8)),
        b"\xcb\x4d\x20\xa9\x26\x60\x2a\xca\x03"
    );
}

#[test]
fn owned_and_borrowed_forms_share_a_key() {
    assert_eq!(key("a"), key(Arc::new(Cow::from(String::from("a")))));
    assert_eq!(key("42"), written(|key| with_display(&42, key)).unwrap());
    let mut deque = VecDeque::from([2u32, 3]);
    deque.push_front(1);
    for other in [
        key(deque),
        key([1u32, 2, 3]),
        key([&1u32, &2, &3].as_slice()),
    ] {
        assert_eq!(key(vec![1u32, 2, 3]), other);
    }
}

fn text(rng: &mut Rng) -> String {
    (0..rng.usize(..3))
        .map(|_| ['\0', '\x01', 'a'][rng.usize(..3)])
        .collect()
}

fn filter(rng: &mut Rng, depth: u32) -> Filter<String> {
    let items = 0..rng.usize(..3);
    match rng.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => Filter::All,
        1 => Filter::Nothing,
        2 => Filter::Is(text(rng)),
        3 => Filter::Between {
            low: rng.bool().then(|| text(rng)),
            high: rng.bool().then(|| text(rng)),
        },
        4 => Filter::Any(items.map(|_| filter(rng, depth - 1)).collect()),
        _ => Filter::Fields(items.map(|_| (text(rng), filter(rng, depth - 1))).collect()),
    }
}

fn json(rng: &mut Rng, depth: u32) -> Value {
    let items = 0..rng.usize(..3);
    match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i8(-1..2).into(),
        3 => f64::from(rng.i8(-1..2)).into(),
        4 => text(rng).into(),
        5 => items.map(|_| json(rng, depth - 1)).collect(),
        _ => items.map(|_| (text(rng), json(rng, depth - 1))).collect(),
    }
}

/// No key is another's, or the start of another's, which would let the next argument make it so.
fn assert_unambiguous<T: PartialEq + Debug>(make: fn(&mut Rng, u32) -> T, key: fn(&T) -> Vec<u8>) {
    let mut rng = Rng::with_seed(1);
    let mut keyed: Vec<_> = (0..20_000)
        .map(|_| make(&mut rng, 3))
        .map(|v| (key(&v), v))
        .collect();
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    keyed.dedup();
    assert!(keyed.len() > 1_000);
    for [a, b] in keyed.array_windows() {
        assert!(!b.0.starts_with(&a.0), "{:?} and {:?}", a.1, b.1);
    }
}

#[test]
fn different_inputs_never_share_a_key() {
    assert_unambiguous(filter, |value| key(value));
    assert_unambiguous(filter, |value| serde_key(value));
    assert_unambiguous(json, |value| serde_key(value));
}

#[test]
fn the_order_of_maps_sets_and_unordered_ids_does_not_matter() {
    let mut rng = Rng::with_seed(2);
    for len in 0..70 {
        let mut ids: Vec<_> = (0..len).map(|_| rng.u64(..1_000)).collect();
        let keys = |ids: &[u64]| {
            let set: HashSet<_> = ids.iter().collect();
            let map: HashMap<_, _> = ids.iter().map(|id| (id.to_string(), id)).collect();
            assert_eq!(key(&set), key(BTreeSet::from_iter(ids)));
            assert_eq!(key(&map), key(BTreeMap::from_iter(map.clone())));
            let query = Query {
                ids: Some(ids),
                text: 1,
                extra: json!(null),
                _trace: || (),
            };
            (key((query, &set, &map)), serde_key((&set, &map)))
        };
        let before = keys(&ids);
        rng.shuffle(&mut ids);
        assert_eq!(before, keys(&ids));
    }
}

#[test]
fn unordered_keeps_duplicates_and_plain_lists_keep_order() {
    let bag = |ids: &[u8]| written(|key| unordered(ids, key));
    assert_ne!(bag(&[1, 1, 2]), bag(&[1, 2, 2]));
    assert_ne!(key([1, 2]), key([2, 1]));
}

#[test]
fn a_deploy_may_reorder_fields_and_variants_but_a_new_name_is_a_new_key() {
    #[derive(CacheKey)]
    #[key(crate = crate)]
    enum Reordered<T> {
        Between { high: Option<u8>, low: Option<u8> },
        All(#[key(skip)] PhantomData<T>),
    }
    #[derive(CacheKey)]
    #[key(crate = crate)]
    enum Renamed {
        Between {
            low: Option<u8>,
            highest: Option<u8>,
        },
    }
    let (low, high) = (Some(1), Some(2));
    let old = key(Filter::<u8>::Between { low, high });
    assert_eq!(old, key(Reordered::<fn()>::Between { low, high }));
    assert_eq!(
        key(Filter::<u8>::All),
        key(Reordered::<fn()>::All(PhantomData))
    );
    assert_ne!(old, key(Renamed::Between { low, highest: high }));
}

#[test]
fn a_key_is_intact_on_either_side_of_the_inline_buffer() {
    for len in 100..140 {
        let text = "x".repeat(len);
        let one = [&(len as u32).to_le_bytes(), text.as_bytes()].concat();
        let both = written(|key| {
            with_display(&text, key);
            text.write_key(key);
        });
        assert_eq!(both, Some(one.repeat(2)));
    }
}

#[test]
fn a_long_key_has_nothing_of_earlier_keys_or_of_one_beside_it() {
    let mut rng = Rng::with_seed(6);
    for _ in 0..500 {
        let mut keys = [(); 2].map(|()| (KeyWriter::new(), Vec::new()));
        for _ in 0..rng.usize(..8) {
            let (key, expected) = &mut keys[rng.usize(..2)];
            let ids = Vec::from_iter((0..rng.usize(..80)).map(|_| rng.u16(..)));
            ids.write_key(key);
            expected.extend((ids.len() as u32).to_le_bytes());
            expected.extend(ids.iter().flat_map(|id| id.to_le_bytes()));
        }
        for (key, expected) in &keys {
            assert_eq!(key.bytes(), Some(&expected[..]));
        }
    }
}

#[test]
fn a_key_over_one_mebibyte_is_abandoned_for_good() {
    assert_eq!(key(vec![0u8; (1 << 20) - 4]).len(), 1 << 20);
    assert_eq!(
        written(|key| (vec![0u8; (1 << 20) - 3], HashSet::from([1, 2])).write_key(key)),
        None
    );
    assert_eq!(written(|key| [(); usize::MAX].write_key(key)), None);
    assert_eq!(written(|key| unordered(&vec![0u64; 1 << 18], key)), None);
}

#[test]
fn a_key_that_nests_too_deep_is_abandoned() {
    let deep = (0..100_000).fold(Filter::Is(0u8), |inner, _| Filter::Any(vec![inner]));
    assert_eq!(written(|key| deep.write_key(key)), None);
    assert_eq!(written(|key| with_serde(&deep, key)), None);
    std::mem::forget(deep); // Dropping it would overflow the stack.
}

#[test]
fn a_failing_display_or_serialize_abandons_the_key() {
    let broken = fmt::from_fn(|_| Err(fmt::Error));
    assert_eq!(written(|key| with_display(&broken, key)), None);
    let busy = std::cell::RefCell::new(1);
    let _borrow = busy.borrow_mut();
    assert_eq!(written(|key| with_serde(&[&busy], key)), None);
}

#[test]
fn values_that_compare_equal_but_print_differently_have_different_keys() {
    assert_ne!(key(0.0), key(-0.0));
    #[cfg(feature = "rust_decimal")]
    assert_ne!(
        key(rust_decimal::Decimal::new(10, 1)),
        key(rust_decimal::Decimal::new(100, 2))
    );
    #[cfg(feature = "chrono")]
    {
        let east = |seconds| chrono::FixedOffset::east_opt(seconds).unwrap();
        let at = |seconds| chrono::DateTime::UNIX_EPOCH.with_timezone(&east(seconds));
        assert_ne!(key(at(0)), key(at(3_600)));
    }
    #[cfg(feature = "time")]
    {
        let east = |hours| time::UtcOffset::from_hms(hours, 0, 0).unwrap();
        let at = |hours| time::OffsetDateTime::UNIX_EPOCH.to_offset(east(hours));
        assert_ne!(key(at(0)), key(at(1)));
    }
    #[cfg(feature = "jiff")]
    {
        let at =
            |rule| jiff::Timestamp::UNIX_EPOCH.to_zoned(jiff::tz::TimeZone::posix(rule).unwrap());
        assert_ne!(key(at("EST5")), key(at("EST5EDT,M3.2.0,M11.1.0")));
    }
}

#[test]
fn the_derive_takes_every_kind_of_type() {
    #[derive(CacheKey)]
    #[key(crate = crate)]
    enum Never {}
    #[derive(CacheKey)]
    #[key(crate = "crate")]
    struct Unit;
    #[derive(CacheKey)]
    #[key(crate = crate)]
    struct Wide<'a, 'b, T: ?Sized, I: Iterator, const N: usize>(&'a T, &'b T, [I::Item; N]);

    assert_eq!(key((Unit, None::<Never>)), [0]);
    assert_eq!(
        key(Wide::<str, std::ops::Range<u8>, 1>("a", "b", [1])),
        key(("a", "b", [1u8]))
    );
}

#[test]
fn a_map_that_keeps_the_order_of_insertion_has_it_in_its_key() {
    /// Serializes as `serde_json::Map` does with `preserve_order`.
    struct Members([&'static str; 2]);
    impl Serialize for Members {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeMap;
            let mut map = serializer.serialize_map(Some(2))?;
            self.0
                .iter()
                .try_for_each(|name| map.serialize_entry(name, &1))?;
            map.end()
        }
    }
    assert_ne!(
        serde_key(Members(["name", "age"])),
        serde_key(Members(["age", "name"]))
    );
}

#[test]
#[cfg(feature = "serde_json")]
fn unordered_json_ignores_the_order_of_members_and_nothing_else() {
    let unordered_key: fn(&Value) -> _ = |value| written(|key| unordered(value, key)).unwrap();
    assert_unambiguous(json, unordered_key);
    assert_eq!(
        unordered_key(&json!([{"name": 1, "age": {"b": 1, "a": 2}}])),
        unordered_key(&json!([{"age": {"a": 2, "b": 1}, "name": 1}]))
    );
}
