//! A *write* is the pair of key and value in the `Binary` codec. A build reads one *whole* if all
//! that was stored is still there when the build encodes what it has decoded.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::Error;
use crate::codec::{Binary, Codec};
use crate::value::{Unstorable, Wire};

const MAX_WRITE: usize = 1 << 20;
/// What a write counts towards the capacity beside its own bytes.
pub(super) const OVERHEAD: usize = 23;

pub(super) fn encode<T>(pair: &T, capacity: usize) -> Result<Vec<u8>, Error>
where
    T: Serialize + DeserializeOwned + PartialEq,
{
    // Only its checks are wanted. Its bytes would tie the write to this build's shape of the type.
    let checked = Wire::checked::<Binary>().encode(pair, MAX_WRITE.min(capacity - OVERHEAD));
    let mut write = Vec::new();
    match checked.map(|_| Binary::encode(pair, &mut write)) {
        Ok(Ok(())) if decode_whole::<T>(&write).is_some() => Ok(write),
        Err(Unstorable::TooLarge) => Err(Error::InvalidWrite(
            "it is larger than 1 MiB or than the queue's `capacity`",
        )),
        _ => Err(Error::InvalidWrite(
            "it does not decode to an equal key and value; look for `#[serde(skip)]`, NaN, \
             look-alike untagged variants or nesting over 128 levels",
        )),
    }
}

/// Returns `None` if the write does not decode, or if decoding drops or changes a part of it.
pub(super) fn decode_whole<T: Serialize + DeserializeOwned>(write: &[u8]) -> Option<T> {
    let pair = Binary::decode(write).ok()?;
    let mut again = Vec::with_capacity(write.len());
    Binary::encode(&pair, &mut again).ok()?;
    if again == write {
        return Some(pair);
    }
    let (mut stored, mut read): (Node, Node) =
        (Binary::decode(write).ok()?, Binary::decode(&again).ok()?);
    if !stored.survives_in(&read) {
        // A hash set comes back in another order.
        stored.sort();
        read.sort();
        stored.survives_in(&read).then_some(())?;
    }
    Some(pair)
}

/// A MessagePack value. Equal numbers are equal nodes, whatever their width.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Nil,
    Bool(bool),
    Integer(i128),
    /// The bits of an `f64` that is no integer.
    Float(u64),
    Bytes(Vec<u8>),
    List(Vec<Node>),
    Map(BTreeMap<Node, Node>),
}

impl Node {
    /// Whether `read` has all that this node has. It may have more, such as a field with a default.
    fn survives_in(&self, read: &Self) -> bool {
        match (self, read) {
            (Self::List(stored), Self::List(read)) => {
                stored.len() <= read.len() && stored.iter().zip(read).all(|(s, r)| s.survives_in(r))
            }
            (Self::Map(stored), Self::Map(read)) => {
                let is_added = |(name, _): &(&Self, &Self)| !stored.contains_key(name);
                let mut added = Vec::from_iter(read.iter().filter(is_added));
                stored.iter().all(|(name, value)| {
                    if let Some(read) = read.get(name) {
                        return value.survives_in(read);
                    }
                    // Through `#[serde(alias)]`, a field's value is under another name.
                    let is_field = matches!(name, Self::Bytes(_));
                    let index = added.iter().position(|(new_name, read)| {
                        (is_field || name.survives_in(new_name)) && value.survives_in(read)
                    });
                    index.map(|index| added.swap_remove(index)).is_some()
                        || (is_field && *value == Self::Nil)
                })
            }
            _ => self == read,
        }
    }

    fn sort(&mut self) {
        match self {
            Self::List(items) => {
                items.iter_mut().for_each(Self::sort);
                items.sort();
            }
            Self::Map(fields) => fields.values_mut().for_each(Self::sort),
            _ => {}
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a MessagePack value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Nil)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Integer(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Integer(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(match value as i128 {
            integer if integer as f64 == value => Node::Integer(integer),
            _ => Node::Float(value.to_bits()),
        })
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Bytes(text.into()))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Node, E> {
        Ok(Node::Bytes(bytes.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        let fields = std::iter::from_fn(|| fields.next_entry().transpose());
        fields.collect::<Result<_, _>>().map(Node::Map)
    }
}
