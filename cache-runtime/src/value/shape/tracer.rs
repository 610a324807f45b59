//! The deserializer that follows one path into a type.

use std::{
    alloc::Layout,
    any::{TypeId, type_name},
    collections::HashMap,
    fmt,
};

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
    value::{StrDeserializer, U32Deserializer},
};

/// Texts to offer a type that stands before the goal in a tuple, or is the key of a map.
const SAMPLES: &[&str] = &[
    "1",
    "00000000-0000-4000-8000-000000000001",
    "2000-01-01T00:00:00Z",
    "2000-01-01T00:00:00",
    "2000-01-01",
    "00:00:00",
    "127.0.0.1",
    "https://example.com/",
];
/// Ends a sample of a type whose first variant contains the type itself.
const MAX_SAMPLE_DEPTH: u32 = 16;

/// What a type asked for at the end of a path.
pub(super) struct Found {
    pub visitor: TypeId,
    /// The name of the type that asked, if its `Deserialize` is derived.
    pub derived: Option<Name>,
    pub description: String,
    pub children: usize,
    /// Of the type that asked.
    pub layout: Layout,
    /// The size of the field or item that the type is read for, or 0 if that is not known.
    pub slot: usize,
    /// Whether the children are fields, which lie within the type itself.
    pub has_fields: bool,
    pub has_variants: bool,
    /// Whether a false length in positional bytes could cost more than those bytes. A list of things that
    /// have no bytes never ends, and a map that is not serde's own may allocate for any length.
    pub is_unbounded: bool,
}

#[derive(Default)]
pub(super) struct Notes {
    pub found: Option<Found>,
    /// A sample was rejected, and there is another to offer.
    pub try_again: bool,
    /// The size of the field or item that is about to be read.
    slot: usize,
    /// How many samples each visitor has rejected.
    rejected: HashMap<TypeId, usize>,
    /// Whether to pose as a positional format, which is not for people and numbers its variants.
    pub is_positional: bool,
}

impl Notes {
    pub fn new(is_positional: bool) -> Self {
        Self {
            is_positional,
            ..Self::default()
        }
    }
}

/// Ends a probe.
#[derive(Debug)]
pub(in crate::value) struct Stop;

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not a real value")
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

#[derive(Clone, Copy)]
enum Task<'a> {
    /// Go to this child, then to that one of its children, and so on.
    Follow(&'a [usize]),
    /// Make up any value, at most this deep.
    Sample(u32),
}

pub(in crate::value) struct Tracer<'a> {
    task: Task<'a>,
    notes: &'a mut Notes,
}

type Name = &'static str;

/// A request made of the tracer, free of the visitor's type so that its handling compiles once.
struct Request {
    visitor: TypeId,
    visitor_name: Name,
    value_name: Name,
    kind: Name,
    name: Name,
    labels: &'static [Name],
    children: usize,
    /// Of a struct with named fields, where it is the only trace of a `#[serde(skip)]` field.
    size: usize,
    layout: Layout,
}

fn request<V: Visitor<'static>>(kind: Name, name: Name, children: usize) -> Request {
    Request {
        visitor: typeid::of::<V>(),
        visitor_name: type_name::<V>(),
        value_name: type_name::<V::Value>(),
        kind,
        name,
        labels: &[],
        children,
        size: 0,
        layout: Layout::new::<V::Value>(),
    }
}

impl<'a> Tracer<'a> {
    pub(super) fn new(path: &'a [usize], notes: &'a mut Notes) -> Self {
        Self {
            task: Task::Follow(path),
            notes,
        }
    }

    /// Stops if the path ends here, and otherwise gives the way onwards.
    fn enter(self, request: Request) -> Result<Parts<'a>, Stop> {
        let Request {
            visitor,
            visitor_name,
            value_name,
            kind,
            name,
            labels,
            children,
            size,
            layout,
        } = request;
        let slot = std::mem::take(&mut self.notes.slot);
        let is_derived = || visitor_name.contains("::__Visitor");
        let (goal, depth) = match self.task {
            Task::Follow([]) => {
                let description = format!("{kind} {name} {children} {size} {}", labels.join(","));
                self.notes.found = Some(Found {
                    visitor,
                    derived: is_derived().then_some(value_name),
                    description,
                    children,
                    layout,
                    slot,
                    has_fields: matches!(kind, "struct" | "tuple"),
                    has_variants: kind == "enum",
                    is_unbounded: match kind {
                        "struct" | "tuple" | "unit" => children == 0,
                        "map" => !visitor_name.starts_with("serde_core::"),
                        _ => false,
                    },
                });
                return Err(Stop);
            }
            Task::Follow([child, rest @ ..]) => (Some((*child, rest)), MAX_SAMPLE_DEPTH),
            Task::Sample(depth) => (None, depth.checked_sub(1).ok_or(Stop)?),
        };
        Ok(Parts {
            numbers_fields: self.notes.is_positional && is_derived(),
            notes: self.notes,
            labels,
            children,
            next: 0,
            goal,
            depth,
        })
    }

    fn sample_text<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Stop> {
        let rejected = self.notes.rejected.entry(typeid::of::<V>()).or_default();
        let value = visitor.visit_str(SAMPLES.get(*rejected).ok_or(Stop)?);
        if value.is_err() {
            *rejected += 1;
            self.notes.try_again = true;
        }
        value
    }
}

/// The children of a compound: samples, up to the one that the path leads into.
struct Parts<'a> {
    notes: &'a mut Notes,
    labels: &'static [Name],
    /// An alias has a label and no number, so its struct is not traced as positional. Only derived
    /// code is sure to take numbers.
    numbers_fields: bool,
    children: usize,
    next: usize,
    goal: Option<(usize, &'a [usize])>,
    depth: u32,
}

impl Parts<'_> {
    fn child(&mut self) -> Tracer<'_> {
        let task = match self.goal {
            Some((goal, rest)) if goal == self.next => Task::Follow(rest),
            _ => Task::Sample(self.depth),
        };
        self.next += 1;
        Tracer {
            task,
            notes: self.notes,
        }
    }

    fn read<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        self.notes.slot = size_of::<S::Value>();
        seed.deserialize(self.child())
    }

    /// Named children need no samples before them.
    fn skip_to_goal(mut self) -> Self {
        self.next = self.goal.map_or(0, |(goal, _)| goal);
        self
    }

    /// The simplest sample of a collection is an empty one.
    fn empty_if_sample(mut self) -> Self {
        if self.goal.is_none() {
            self.children = 0;
        }
        self
    }

    fn number(&self) -> U32Deserializer<Stop> {
        U32Deserializer::new(self.next as u32)
    }

    fn label(&self) -> Option<StrDeserializer<'static, Stop>> {
        self.labels
            .get(self.next)
            .copied()
            .map(StrDeserializer::new)
    }
}

macro_rules! leaves {
    ($($method:ident $kind:literal $visit:ident($($sample:expr)?))*) => {$(
        fn $method<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.enter(request::<V>($kind, "", 0))?;
            visitor.$visit($($sample)?)
        }
    )*};
}

impl Deserializer<'static> for Tracer<'_> {
    type Error = Stop;

    leaves! {
        deserialize_bool "bool" visit_bool(true) deserialize_char "char" visit_char('1')
        deserialize_i8 "i8" visit_i8(1) deserialize_u8 "u8" visit_u8(1)
        deserialize_i16 "i16" visit_i16(1) deserialize_u16 "u16" visit_u16(1)
        deserialize_i32 "i32" visit_i32(1) deserialize_u32 "u32" visit_u32(1)
        deserialize_i64 "i64" visit_i64(1) deserialize_u64 "u64" visit_u64(1)
        deserialize_i128 "i128" visit_i128(1) deserialize_u128 "u128" visit_u128(1)
        deserialize_f32 "f32" visit_f32(1.0) deserialize_f64 "f64" visit_f64(1.0)
        deserialize_bytes "bytes" visit_bytes(&[1; 16])
        deserialize_byte_buf "bytes" visit_bytes(&[1; 16])
        deserialize_unit "unit" visit_unit()
    }

    serde::forward_to_deserialize_any! { <V: Visitor<'static>> identifier ignored_any }

    fn is_human_readable(&self) -> bool {
        !self.notes.is_positional
    }

    /// The type takes its shape from the data, so there is nothing to find.
    fn deserialize_any<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.task {
            Task::Follow(_) => Err(Stop),
            Task::Sample(_) => self.sample_text(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.enter(request::<V>("str", "", 0))?
            .child()
            .sample_text(visitor)
    }

    fn deserialize_string<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Stop> {
        let mut parts = self.enter(request::<V>("option", "", 1))?;
        if parts.goal.is_some() {
            visitor.visit_some(parts.child())
        } else {
            visitor.visit_none()
        }
    }

    fn deserialize_unit_struct<V: Visitor<'static>>(
        self,
        name: Name,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.enter(request::<V>("unit", name, 0))?;
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'static>>(
        self,
        name: Name,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self.enter(request::<V>("newtype", name, 1))?.child())
    }

    fn deserialize_seq<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.enter(request::<V>("seq", "", 1))?.empty_if_sample())
    }

    fn deserialize_tuple<V: Visitor<'static>>(
        self,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple_struct("", len, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'static>>(
        self,
        name: Name,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.enter(request::<V>("tuple", name, len))?)
    }

    fn deserialize_map<V: Visitor<'static>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_map(self.enter(request::<V>("map", "", 2))?.empty_if_sample())
    }

    fn deserialize_struct<V: Visitor<'static>>(
        self,
        name: Name,
        labels: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let size = size_of::<V::Value>();
        let request = Request {
            labels,
            size,
            ..request::<V>("struct", name, labels.len())
        };
        visitor.visit_map(self.enter(request)?.skip_to_goal())
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        name: Name,
        labels: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let request = Request {
            labels,
            ..request::<V>("enum", name, labels.len())
        };
        visitor.visit_enum(self.enter(request)?.skip_to_goal())
    }
}

impl SeqAccess<'static> for Parts<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'static>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        if self.next >= self.children {
            return Ok(None);
        }
        self.read(seed).map(Some)
    }
}

impl MapAccess<'static> for Parts<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'static>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        match self.label() {
            Some(_) if self.numbers_fields => seed.deserialize(self.number()).map(Some),
            Some(field) => seed.deserialize(field).map(Some),
            None => self.next_element_seed(seed),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        self.read(seed)
    }
}

impl EnumAccess<'static> for Parts<'_> {
    type Error = Stop;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'static>>(self, seed: S) -> Result<(S::Value, Self), Stop> {
        // An alias has a label and no number, so its enum is not traced as positional.
        let variant = match self.notes.is_positional {
            true => seed.deserialize(self.number()),
            false => seed.deserialize(self.label().ok_or(Stop)?),
        };
        Ok((variant?, self))
    }
}

impl VariantAccess<'static> for Parts<'_> {
    type Error = Stop;

    fn unit_variant(mut self) -> Result<(), Stop> {
        self.child()
            .enter(request::<de::IgnoredAny>("unit variant", "", 0))
            .map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'static>>(
        mut self,
        seed: S,
    ) -> Result<S::Value, Stop> {
        self.read(seed)
    }

    fn tuple_variant<V: Visitor<'static>>(
        mut self,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.child().deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'static>>(
        mut self,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.child().deserialize_struct("", fields, visitor)
    }
}
