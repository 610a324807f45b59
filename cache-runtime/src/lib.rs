//! Caching for async services, in which no call sees a value after its eviction.
