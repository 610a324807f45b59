//! The attributes and derives of `cache-runtime`, which exports and documents them.
