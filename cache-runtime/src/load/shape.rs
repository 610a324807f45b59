//! Where the value is in a function's output: `T`, `Option<T>`, `Result<T, E>` or both.

use std::any::type_name;
use std::convert::Infallible;
use std::marker::PhantomData;

/// An output, taken apart.
pub enum Part<V, E> {
    Value(V),
    Absent,
    Failed(E),
}

impl<V, E> Part<V, E> {
    #[inline]
    pub(super) fn map<U>(self, change: impl FnOnce(V) -> U) -> Part<U, E> {
        match self {
            Self::Value(value) => Part::Value(change(value)),
            Self::Absent => Part::Absent,
            Self::Failed(error) => Part::Failed(error),
        }
    }
}

pub trait OutputShape: Copy {
    type Output;
    type Value;
    type Error;

    fn split(output: &Self::Output) -> Part<&Self::Value, &Self::Error>;

    /// `None` if this shape has no such part.
    fn join(part: Part<Self::Value, Self::Error>) -> Option<Self::Output>;

    /// False if no other caller may be given this output.
    fn may_store(_: &Self::Output) -> bool {
        true
    }

    /// Whether the value is an HTTP response that could set a cookie without the cache's seeing it.
    fn is_unchecked_response() -> bool {
        looks_like_a_response(type_name::<Self::Value>())
    }
}

pub(crate) fn looks_like_a_response(type_name: &str) -> bool {
    let starts = ["http::response::Response<", "(http::status::StatusCode,"];
    starts.iter().any(|start| type_name.starts_with(start))
        || (type_name.starts_with('(') && type_name.contains("axum"))
}

macro_rules! shape {
    ($name:ident<$($parameter:ident),*>: $output:ty, $error:ty { $($whole:pat => $part:expr,)* } { $($from:pat => $to:expr,)* }) => {
        pub struct $name<$($parameter),*>(PhantomData<fn() -> $output>);

        impl<$($parameter),*> $name<$($parameter),*> {
            #[allow(clippy::new_without_default)]
            pub const fn new() -> Self {
                Self(PhantomData)
            }
        }

        impl<$($parameter),*> Clone for $name<$($parameter),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($parameter),*> Copy for $name<$($parameter),*> {}

        impl<$($parameter),*> OutputShape for $name<$($parameter),*> {
            type Output = $output;
            type Value = T;
            type Error = $error;

            #[inline]
            fn split(output: &$output) -> Part<&T, &$error> {
                match output {
                    $($whole => $part,)*
                }
            }

            #[inline]
            fn join(part: Part<T, $error>) -> Option<$output> {
                #[allow(unreachable_patterns)]
                match part {
                    $($from => Some($to),)*
                    _ => None,
                }
            }
        }
    };
}

shape!(Plain<T>: T, Infallible {
    value => Part::Value(value),
} {
    Part::Value(value) => value,
});

shape!(Optional<T>: Option<T>, Infallible {
    Some(value) => Part::Value(value),
    None => Part::Absent,
} {
    Part::Value(value) => Some(value),
    Part::Absent => None,
});

shape!(Fallible<T, E>: Result<T, E>, E {
    Ok(value) => Part::Value(value),
    Err(error) => Part::Failed(error),
} {
    Part::Value(value) => Ok(value),
    Part::Failed(error) => Err(error),
});

shape!(FallibleOptional<T, E>: Result<Option<T>, E>, E {
    Ok(Some(value)) => Part::Value(value),
    Ok(None) => Part::Absent,
    Err(error) => Part::Failed(error),
} {
    Part::Value(value) => Ok(Some(value)),
    Part::Absent => Ok(None),
    Part::Failed(error) => Err(error),
});
