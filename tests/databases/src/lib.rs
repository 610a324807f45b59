//! Compiles the manual's recipes as doctests, since they need this crate's database libraries.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/recipes.md")]
mod recipes {}
