//! One walk over a value, through `Serialize`, that yields its size, its digest or its outline.
//!
//! One serializer does all three jobs, so that each cached type compiles one walk.

use std::{any::type_name, fmt};

use serde::{Serialize, Serializer, ser};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Loss, Measure, Top,
    audit::{Form, Outline, Part, Skeleton, is_scalar},
    layout::{self, Layout},
    unless_it_panics,
};

/// Deeper than any built-in codec decodes, and far from the end of a thread's stack.
const MAX_DEPTH: u32 = 512;

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Size,
    Digest,
    /// A quicker digest, which depends on the order within lists and means nothing to another process.
    LocalDigest,
}

struct Report {
    measure: Measure,
    /// A hash of every name and scalar, which ignores the order within collections because a
    /// decoded hash set has another. `None` if the value is too deep or failed to serialize.
    digest: Option<u64>,
}

/// Walks values of a type that implements `Serialize`, with the bound erased.
pub struct Surveyor<T>(fn(&T, Goal, Option<&mut Outline>) -> Report);

impl<T> Surveyor<T> {
    #[allow(clippy::new_without_default)]
    #[inline]
    pub const fn new() -> Self
    where
        T: Serialize,
    {
        Self(run)
    }

    /// `None` if the value's `Serialize` panics.
    pub(crate) fn measure(self, value: &T) -> Option<Measure> {
        unless_it_panics(|| self.0(value, Goal::Size, None).measure)
    }

    pub(crate) fn digest(self, value: &T) -> Result<u64, Loss> {
        let report =
            unless_it_panics(|| self.0(value, Goal::Digest, None)).ok_or(Loss::Panicked)?;
        report.digest.ok_or(Loss::Unwritable)
    }

    /// For comparing two values in this process. The walk also draws the value's `outline`.
    pub(super) fn local_digest(self, value: &T, outline: Option<&mut Outline>) -> Option<u64> {
        self.0(value, Goal::LocalDigest, outline).digest
    }
}

impl<T> Clone for Surveyor<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Surveyor<T> {}

fn run<T: Serialize>(value: &T, goal: Goal, outline: Option<&mut Outline>) -> Report {
    let mut survey = Survey {
        goal,
        outline,
        closed: Form::default(),
        heap: 0,
        top: Top::Value,
        depth: 0,
        is_shared: false,
        may_hold_spare: false,
        failed: false,
        too_deep: false,
    };
    let root = survey.field(value);
    let heap = if survey.too_deep {
        usize::MAX / 4
    } else {
        survey.heap
    };
    Report {
        measure: Measure {
            heap: Some(heap),
            top: survey.top,
            may_hold_spare: survey.may_hold_spare,
        },
        digest: (!survey.failed && !survey.too_deep).then_some(root.hash),
    }
}

struct Survey<'o> {
    goal: Goal,
    outline: Option<&'o mut Outline>,
    /// Of the struct or enum that has just ended.
    closed: Form,
    heap: usize,
    top: Top,
    depth: u32,
    /// Whether the walk is in a part that clones share.
    is_shared: bool,
    may_hold_spare: bool,
    failed: bool,
    too_deep: bool,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The value's `size_of`, judging by what it serialized.
    inline: usize,
    hash: u64,
}

/// The numbers are part of the value format: add at the end.
#[rustfmt::skip]
#[derive(Clone, Copy)]
enum Kind {
    Bool, Char, Signed, Unsigned, Float, Str, Bytes, None, Some, Unit, Seq, Tuple, Map, Struct,
}

#[inline]
fn mix(a: u64, b: u64) -> u64 {
    let x = (a.rotate_left(23) ^ b)
        .wrapping_add(a)
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (x ^ x >> 32)
        .wrapping_mul(0xd6e8_feb8_6659_fd93)
        .rotate_left(29)
}

impl<'o> Survey<'o> {
    #[inline]
    fn visit<T: Serialize + ?Sized>(&mut self, value: &T) -> Node {
        self.too_deep |= self.depth == MAX_DEPTH;
        if self.too_deep {
            return Node::default();
        }
        self.depth += 1;
        let was_shared = self.is_shared;
        self.is_shared |= layout::is_shared(type_name::<T>());
        let node = value.serialize(&mut *self);
        self.is_shared = was_shared;
        self.depth -= 1;
        let type_name = type_name::<T>();
        if let Some(outline) = self.outline.as_mut().filter(|_| !is_scalar(type_name)) {
            let form = std::mem::take(&mut self.closed);
            outline.add_part(Part { type_name, form });
        }
        // The walk goes on, so that the rest of the value still counts towards its size.
        self.failed |= node.is_err();
        node.unwrap_or_default()
    }

    /// Visits a value that serde passes as itself, so that its true size is known.
    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, value: &T) -> Node {
        let node = self.visit(value);
        let inline = size_of_val(value);
        self.heap += layout::pointee(inline, node.inline);
        Node { inline, ..node }
    }

    /// Visits an item of a collection, which serde usually passes behind a reference.
    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Node {
        let node = self.visit(value);
        Node {
            inline: layout::item(type_name::<T>(), size_of_val(value), node.inline),
            ..node
        }
    }

    #[inline]
    fn hash(&self, name: Name) -> u64 {
        match self.goal {
            Goal::Size => 0,
            Goal::Digest => xxh3_64(name.as_bytes()),
            Goal::LocalDigest => (name.as_ptr().addr() ^ name.len().rotate_right(16)) as u64,
        }
    }

    #[inline]
    fn with_skeleton(&mut self, add: impl FnOnce(&mut Skeleton)) {
        if let Some(skeleton) = self.outline.as_mut().and_then(|it| it.skeleton.as_mut()) {
            add(skeleton);
        }
    }

    #[inline]
    fn buffer(&mut self, kind: Kind, bytes: &[u8]) -> Visited {
        self.heap += layout::allocation(bytes.len());
        self.may_hold_spare |= self.is_shared;
        let hash = match self.goal {
            Goal::Size => 0,
            _ => xxh3_64(bytes),
        };
        Ok(Node {
            inline: size_of::<String>(),
            hash: mix(kind as u64, hash),
        })
    }

    fn outermost(&mut self, top: Top) {
        if self.depth == 1 {
            self.top = top;
        }
    }

    #[inline]
    fn open(&mut self, kind: Kind, layout: Layout, name: Name, variant: Name) -> Opened<'_, 'o> {
        // Cloning trims a `Vec` or a `String`, but gives a hash table as many buckets as it had.
        self.may_hold_spare |= match layout {
            Layout::Table => true,
            Layout::Array => self.is_shared,
            Layout::Fields | Layout::Tree => false,
        };
        let seed = mix(mix(kind as u64, self.hash(name)), self.hash(variant));
        let inline = if variant.is_empty() { 0 } else { layout::TAG };
        Ok(Parts {
            survey: self,
            names: (name, variant),
            layout,
            seed,
            sum: 0,
            count: 0,
            inline,
            key: Node::default(),
        })
    }

    /// A local digest also takes the variant's number, since two variants can have one name.
    #[inline]
    fn open_variant(
        &mut self,
        kind: Kind,
        name: Name,
        index: u32,
        variant: Name,
    ) -> Opened<'_, 'o> {
        let mut parts = self.open(kind, Layout::Fields, name, variant)?;
        if parts.survey.goal == Goal::LocalDigest {
            parts.seed = mix(parts.seed, index.into());
        }
        Ok(parts)
    }
}

/// A compound value being walked.
struct Parts<'a, 'o> {
    survey: &'a mut Survey<'o>,
    names: (Name, Name),
    layout: Layout,
    seed: u64,
    sum: u64,
    count: usize,
    /// The total size of the fields, or the size of the largest item.
    inline: usize,
    key: Node,
}

impl Parts<'_, '_> {
    #[inline]
    fn add(&mut self, label: u64, node: Node) -> Done {
        self.sum = self.sum.wrapping_add(mix(label, node.hash));
        self.count += 1;
        self.inline = match self.layout {
            Layout::Fields => self.inline + node.inline,
            _ => self.inline.max(node.inline),
        };
        Ok(())
    }

    #[inline]
    fn close(self) -> Visited {
        let (inline, heap) = self.layout.sizes(self.count, self.inline);
        self.survey.heap += heap;
        let ((name, variant), count) = (self.names, self.count);
        let fields = if name.is_empty() { 0 } else { count };
        self.survey.closed = Form {
            name,
            variant,
            fields,
        };
        self.survey
            .with_skeleton(|skeleton| skeleton.add_group(count));
        Ok(Node {
            inline,
            hash: mix(self.seed, self.sum),
        })
    }
}

type Name = &'static str;
type Done = Result<(), fmt::Error>;
type Visited = Result<Node, fmt::Error>;
type Opened<'a, 'o> = Result<Parts<'a, 'o>, fmt::Error>;

macro_rules! scalars {
    ($($kind:ident: $($method:ident($ty:ty))* => |$value:ident| $bits:expr;)*) => {$($(
        #[inline]
        fn $method(self, $value: $ty) -> Visited {
            let bits: u128 = $bits;
            let kind = (Kind::$kind as u64) << 8 | size_of::<$ty>() as u64;
            let hash = mix(mix(kind, (bits >> 64) as u64), bits as u64);
            Ok(Node { inline: size_of::<$ty>(), hash })
        }
    )*)*};
}

impl<'a, 'o> Serializer for &'a mut Survey<'o> {
    type Ok = Node;
    type Error = fmt::Error;
    type SerializeSeq = Parts<'a, 'o>;
    type SerializeTuple = Parts<'a, 'o>;
    type SerializeTupleStruct = Parts<'a, 'o>;
    type SerializeTupleVariant = Parts<'a, 'o>;
    type SerializeMap = Parts<'a, 'o>;
    type SerializeStruct = Parts<'a, 'o>;
    type SerializeStructVariant = Parts<'a, 'o>;

    scalars! {
        Bool: serialize_bool(bool) => |value| value.into();
        Char: serialize_char(char) => |value| value.into();
        Float: serialize_f32(f32) serialize_f64(f64) => |value| value.to_bits().into();
        Signed: serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
            serialize_i128(i128) => |value| value as u128;
        Unsigned: serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
            serialize_u128(u128) => |value| value as u128;
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Visited {
        self.buffer(Kind::Str, text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Visited {
        self.buffer(Kind::Bytes, bytes)
    }

    fn serialize_none(self) -> Visited {
        self.outermost(Top::None);
        Ok(Node {
            inline: layout::TAG,
            hash: Kind::None as u64,
        })
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Visited {
        let node = self.field(value);
        self.with_skeleton(|skeleton| skeleton.add_group(1));
        Ok(Node {
            inline: layout::optional(node.inline),
            hash: mix(Kind::Some as u64, node.hash),
        })
    }

    fn serialize_unit(self) -> Visited {
        self.serialize_unit_struct("")
    }

    fn serialize_unit_struct(self, name: Name) -> Visited {
        self.open(Kind::Unit, Layout::Fields, name, "")?.close()
    }

    fn serialize_unit_variant(self, name: Name, index: u32, variant: Name) -> Visited {
        Ok(Node {
            inline: 1,
            ..self
                .open_variant(Kind::Unit, name, index, variant)?
                .close()?
        })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Visited {
        self.serialize_newtype_variant(name, 0, "", value)
    }

    fn serialize_newtype_variant<T>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Visited
    where
        T: Serialize + ?Sized,
    {
        if (name, variant) == ("Result", "Err") {
            self.outermost(Top::Err);
        }
        let mut parts = self.open_variant(Kind::Tuple, name, index, variant)?;
        ser::SerializeTuple::serialize_element(&mut parts, value)?;
        parts.close()
    }

    fn serialize_seq(self, _: Option<usize>) -> Opened<'a, 'o> {
        self.open(Kind::Seq, Layout::Array, "", "")
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Visited {
        let layout = Layout::named(type_name::<I>()).unwrap_or(Layout::Array);
        let mut parts = self.open(Kind::Seq, layout, "", "")?;
        for item in items {
            ser::SerializeSeq::serialize_element(&mut parts, &item)?;
        }
        parts.close()
    }

    fn serialize_tuple(self, _: usize) -> Opened<'a, 'o> {
        self.open(Kind::Tuple, Layout::Fields, "", "")
    }

    fn serialize_tuple_struct(self, name: Name, _: usize) -> Opened<'a, 'o> {
        self.open(Kind::Tuple, Layout::Fields, name, "")
    }

    fn serialize_tuple_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        _: usize,
    ) -> Opened<'a, 'o> {
        self.open_variant(Kind::Tuple, name, index, variant)
    }

    // A map without a length is a struct with `flatten`; one with a length is usually JSON's.
    fn serialize_map(self, len: Option<usize>) -> Opened<'a, 'o> {
        self.open(
            Kind::Map,
            if len.is_some() {
                Layout::Tree
            } else {
                Layout::Fields
            },
            "",
            "",
        )
    }

    fn collect_map<K: Serialize, V: Serialize, I>(self, entries: I) -> Visited
    where
        I: IntoIterator<Item = (K, V)>,
    {
        let layout = Layout::named(type_name::<I>()).unwrap_or(Layout::Table);
        let mut parts = self.open(Kind::Map, layout, "", "")?;
        for (key, value) in entries {
            ser::SerializeMap::serialize_entry(&mut parts, &key, &value)?;
        }
        parts.close()
    }

    #[inline]
    fn serialize_struct(self, name: Name, _: usize) -> Opened<'a, 'o> {
        self.open(Kind::Struct, Layout::Fields, name, "")
    }

    fn serialize_struct_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        _: usize,
    ) -> Opened<'a, 'o> {
        self.open_variant(Kind::Struct, name, index, variant)
    }
}

macro_rules! parts {
    ($([$($trait:ident),+] $methods:tt)*) => {$($(parts!(@one $trait $methods);)+)*};
    (@one $trait:ident { $($methods:tt)* }) => {
        impl ser::$trait for Parts<'_, '_> {
            type Ok = Node;
            type Error = fmt::Error;

            $($methods)*

            #[inline]
            fn end(self) -> Visited {
                self.close()
            }
        }
    };
}

parts! {
    [SerializeSeq] {
        #[inline]
        fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
            let node = self.survey.item(value);
            let is_ordered = self.survey.goal == Goal::LocalDigest && !matches!(self.layout, Layout::Table);
            self.add(if is_ordered { self.count as u64 } else { 0 }, node)
        }
    }
    [SerializeTuple] {
        fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
            let node = self.survey.field(value);
            self.add(self.count as u64, node)
        }
    }
    [SerializeTupleStruct, SerializeTupleVariant] {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
            ser::SerializeTuple::serialize_element(self, value)
        }
    }
    [SerializeStruct, SerializeStructVariant] {
        #[inline]
        fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Done {
            self.survey.with_skeleton(|skeleton| skeleton.add_field(name));
            let node = self.survey.field(value);
            self.add(self.survey.hash(name), node)
        }

        // Counted, so that a build in which the field does not exist has another digest.
        fn skip_field(&mut self, name: Name) -> Done {
            self.survey.outline.iter_mut().for_each(|outline| outline.has_gap = true);
            self.add(self.survey.hash(name), Node { inline: size_of::<String>(), hash: 0 })
        }
    }
    [SerializeMap] {
        fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
            self.key = self.survey.item(key);
            Ok(())
        }

        fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
            let node = self.survey.item(value);
            self.add(self.key.hash, Node { inline: self.key.inline + node.inline, ..node })
        }
    }
}
