//! Keys through serde.
//!
//! One type may serialize in many ways (untagged variants, skipped fields), so here everything is
//! tagged and named, and a compound runs to an end tag.

use std::{any::type_name, fmt};

use serde::{Serialize, Serializer, ser};

use super::{CacheKey, KeyWriter, writer::Spans};

pub(super) fn write<T: Serialize + ?Sized>(value: &T, key: &mut KeyWriter) {
    key.nested(|key| {
        if value.serialize(Canonical(key)).is_err() {
            key.abandon();
        }
    });
}

/// Whether the path of `T`, without its generic arguments, ends in one of these.
fn is_named<T>(names: &[&str]) -> bool {
    let path = type_name::<T>().split('<').next().unwrap_or_default();
    names.iter().any(|name| path.ends_with(name))
}

/// The numbers are part of the key format: add at the end.
#[rustfmt::skip]
#[derive(Clone, Copy)]
enum Tag {
    End, Bool, I8, I16, I32, I64, I128, U8, U16, U32, U64, U128, F32, F64, Char, Str, Bytes,
    None, Some, Unit, Newtype, Variant, Seq, Tuple, Map, Struct, Field,
}

/// Carries no message, which could quote an argument.
type Done = Result<(), fmt::Error>;

struct Canonical<'a>(&'a mut KeyWriter);

impl<'a> Canonical<'a> {
    fn tagged(self, tag: Tag, value: impl CacheKey) -> Self {
        (tag as u8, value).write_key(self.0);
        self
    }

    fn leaf(self, tag: Tag, value: impl CacheKey) -> Done {
        self.tagged(tag, value).status()
    }

    fn child<T: Serialize + ?Sized>(self, value: &T) -> Done {
        write(value, self.0);
        self.status()
    }

    fn status(self) -> Done {
        if self.0.is_abandoned() {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }

    fn open(self, tag: Tag, name: impl CacheKey) -> Result<Compound<'a>, fmt::Error> {
        let key = self.tagged(tag, name).0;
        Ok(Compound {
            start: key.position(),
            key,
            unordered: Spans::new(),
        })
    }
}

struct Compound<'a> {
    key: &'a mut KeyWriter,
    /// Where the item being written began.
    start: u32,
    unordered: Spans,
}

impl Compound<'_> {
    /// Writes the last part of an item whose place among the others means nothing.
    fn finish_unordered<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        Canonical(self.key).child(value)?;
        self.unordered.push(self.start..self.key.position());
        self.start = self.key.position();
        Ok(())
    }

    fn close(mut self) -> Done {
        self.key.sort(&mut self.unordered);
        Canonical(self.key).leaf(Tag::End, ())
    }
}

macro_rules! leaves {
    ($($method:ident($ty:ty) $tag:ident)*) => {$(
        fn $method(self, value: $ty) -> Done {
            self.leaf(Tag::$tag, value)
        }
    )*};
}

type Name = &'static str;
type Opened<'a> = Result<Compound<'a>, fmt::Error>;

impl<'a> Serializer for Canonical<'a> {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    leaves! {
        serialize_bool(bool) Bool serialize_char(char) Char
        serialize_i8(i8) I8 serialize_i16(i16) I16 serialize_i32(i32) I32 serialize_i64(i64) I64
        serialize_u8(u8) U8 serialize_u16(u16) U16 serialize_u32(u32) U32 serialize_u64(u64) U64
        serialize_i128(i128) I128 serialize_u128(u128) U128
        serialize_f32(f32) F32 serialize_f64(f64) F64
        serialize_str(&str) Str serialize_bytes(&[u8]) Bytes serialize_unit_struct(Name) Unit
    }

    fn collect_str<T: fmt::Display + ?Sized>(self, value: &T) -> Done {
        let this = self.tagged(Tag::Str, ());
        this.0.display(format_args!("{value}"));
        this.status()
    }

    fn serialize_none(self) -> Done {
        self.leaf(Tag::None, ())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.tagged(Tag::Some, ()).child(value)
    }

    fn serialize_unit(self) -> Done {
        self.leaf(Tag::Unit, "")
    }

    fn serialize_unit_variant(self, name: Name, _: u32, variant: Name) -> Done {
        self.tagged(Tag::Variant, variant).leaf(Tag::Unit, name)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Done {
        self.tagged(Tag::Newtype, name).child(value)
    }

    fn serialize_newtype_variant<T>(self, name: Name, _: u32, variant: Name, value: &T) -> Done
    where
        T: Serialize + ?Sized,
    {
        self.tagged(Tag::Variant, variant)
            .serialize_newtype_struct(name, value)
    }

    fn serialize_seq(self, _: Option<usize>) -> Opened<'a> {
        self.open(Tag::Seq, ())
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done {
        // serde has no sets. Should this name change, equal sets would merely miss each other.
        let is_set = is_named::<I>(&["::HashSet"]);
        let mut seq = self.open(Tag::Seq, ())?;
        for item in items {
            if is_set {
                seq.finish_unordered(&item)?
            } else {
                Canonical(seq.key).child(&item)?
            }
        }
        seq.close()
    }

    fn serialize_tuple(self, _: usize) -> Opened<'a> {
        self.open(Tag::Tuple, "")
    }

    fn serialize_tuple_struct(self, name: Name, _: usize) -> Opened<'a> {
        self.open(Tag::Tuple, name)
    }

    fn serialize_tuple_variant(self, name: Name, _: u32, variant: Name, _: usize) -> Opened<'a> {
        self.tagged(Tag::Variant, variant).open(Tag::Tuple, name)
    }

    fn serialize_map(self, _: Option<usize>) -> Opened<'a> {
        self.open(Tag::Map, ())
    }

    /// Any other map may keep the order of insertion, which a body can see.
    fn collect_map<K: Serialize, V: Serialize, I>(self, entries: I) -> Done
    where
        I: IntoIterator<Item = (K, V)>,
    {
        let is_unordered = self.0.is_for_tag || is_named::<I>(&["::HashMap", "::BTreeMap"]);
        let mut map = self.open(Tag::Map, ())?;
        for (key, value) in entries {
            Canonical(map.key).child(&key)?;
            match is_unordered {
                true => map.finish_unordered(&value)?,
                false => Canonical(map.key).child(&value)?,
            }
        }
        map.close()
    }

    fn serialize_struct(self, name: Name, _: usize) -> Opened<'a> {
        self.open(Tag::Struct, name)
    }

    fn serialize_struct_variant(self, name: Name, _: u32, variant: Name, _: usize) -> Opened<'a> {
        self.tagged(Tag::Variant, variant).open(Tag::Struct, name)
    }
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ident)?))*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = ();
            type Error = fmt::Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Done {
                Canonical(self.key)$(.tagged(Tag::Field, $name))?.child(value)
            }

            fn end(self) -> Done {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element()
    SerializeTuple::serialize_element()
    SerializeTupleStruct::serialize_field()
    SerializeTupleVariant::serialize_field()
    SerializeStruct::serialize_field(name)
    SerializeStructVariant::serialize_field(name)
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = fmt::Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        Canonical(self.key).child(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        match self.key.is_for_tag {
            true => self.finish_unordered(value),
            false => Canonical(self.key).child(value),
        }
    }

    fn end(self) -> Done {
        self.close()
    }
}
