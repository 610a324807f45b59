//! The manual's examples, compiled and run as doctests. Extensions do the same for their own pages.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    attributes = "docs/attributes.md",
    impact = "docs/impact.md",
    keys = "docs/keys.md",
    testing = "docs/testing.md",
    operations = "docs/operations.md",
    patterns = "docs/patterns.md",
    promise = "docs/promise.md",
    redis = "docs/redis.md",
    tutorial = "docs/tutorial.md",
    write_behind = "docs/write-behind.md",
}
