//! Times the self-describing codecs on a struct of about 1 KB, and shows which awkward shapes
//! each of them brings back unchanged. bincode is there as the floor.

use std::{collections::BTreeMap, hint::black_box, time::Instant};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[derive(Serialize, Deserialize, PartialEq)]
struct Detail {
    id: u64,
    name: String,
    description: String,
    archived: bool,
    members: Vec<Member>,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct Member {
    id: u64,
    name: String,
    email: Option<String>,
    score: f64,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct Flat {
    id: u64,
    #[serde(flatten)]
    rest: BTreeMap<String, Untagged>,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(untagged)]
enum Untagged {
    Unit(()),
    Address(std::net::IpAddr),
    Pair { left: u8, right: Option<u8> },
}

fn detail() -> Detail {
    let member = |id: u64| Member {
        id: id * 7919,
        name: format!("Member number {id}"),
        email: Some(format!("member{id}@example.com")),
        score: id as f64 / 3.0,
    };
    Detail {
        id: 42,
        name: "Apollo".into(),
        description: "A project. ".repeat(18),
        archived: false,
        members: (0..10).map(member).collect(),
    }
}

/// The best of many short rounds, which a busy machine disturbs least.
fn nanos<T>(mut run: impl FnMut() -> T) -> u128 {
    let round = |_| {
        let start = Instant::now();
        (0..100).for_each(|_| drop(black_box(run())));
        start.elapsed().as_nanos() / 100
    };
    (0..500).map(round).min().unwrap_or_default()
}

macro_rules! report {
    ($name:literal, |$value:ident| $encode:expr, |$bytes:ident| $decode:expr) => {{
        fn encode<T: Serialize>($value: &T) -> Option<Vec<u8>> {
            $encode.ok()
        }
        fn decode<T: DeserializeOwned>($bytes: &[u8]) -> Option<T> {
            $decode.ok()
        }
        fn survives<T: Serialize + DeserializeOwned + PartialEq>(value: T) -> bool {
            encode(&value).and_then(|bytes| decode(&bytes)) == Some(value)
        }
        let flat = |value| Flat { id: 1, rest: [("a".into(), value)].into() };
        let shapes = [
            ("flatten", survives(flat(Untagged::Pair { left: 1, right: None }))),
            ("buffered unit", survives(flat(Untagged::Unit(())))),
            ("buffered address", survives(flat(Untagged::Address([127, 0, 0, 1].into())))),
            ("json", survives(serde_json::json!({"a": [1, -1, 0.5, null, u64::MAX]}))),
            ("i128", survives((i128::MIN, u128::MAX))),
            ("Some(None)", survives(Some(None::<u8>))),
        ];
        let lost: Vec<_> = shapes.iter().filter(|shape| !shape.1).map(|shape| shape.0).collect();
        let value = detail();
        let bytes = encode(&value).expect("a plain struct encodes");
        println!(
            "{:15} {:5} B  encode {:5} ns  decode {:5} ns  loses {lost:?}",
            $name,
            bytes.len(),
            nanos(|| encode(black_box(&value))),
            nanos(|| decode::<Detail>(black_box(&bytes))),
        );
    }};
}

fn main() {
    report!("rmp-serde", |v| rmp_serde::to_vec_named(v), |b| {
        rmp_serde::from_slice(b)
    });
    report!("cbor4ii", |v| cbor4ii::serde::to_vec(Vec::new(), v), |b| {
        cbor4ii::serde::from_slice(b)
    });
    report!("minicbor-serde", |v| minicbor_serde::to_vec(v), |b| {
        minicbor_serde::from_slice(b)
    });
    report!(
        "ciborium",
        |v| {
            let mut out = Vec::new();
            ciborium::into_writer(v, &mut out).map(|()| out)
        },
        |b| ciborium::from_reader(b)
    );
    report!("serde_json", |v| serde_json::to_vec(v), |b| {
        serde_json::from_slice(b)
    });
    report!(
        "bincode",
        |v| bincode::serde::encode_to_vec(v, bincode::config::standard()),
        |b| bincode::serde::decode_from_slice(b, bincode::config::standard())
            .map(|(value, _)| value)
    );
}
