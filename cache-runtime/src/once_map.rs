//! A map that only grows, for what is worked out once for each function or type. Readers take no lock.

use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use foldhash::fast::FixedState;

/// Each level of the trie takes so many bits of a key's hash.
const BITS: u32 = 4;
const WIDTH: usize = 1 << BITS;

/// Its hash has no seed, so its keys must not come from outside the program.
pub(crate) struct OnceMap<K, V>([OnceLock<Box<Node<K, V>>>; WIDTH]);

struct Node<K, V> {
    key: K,
    value: V,
    below: OnceMap<K, V>,
}

impl<K: Copy + Eq + Hash, V> OnceMap<K, V> {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; WIDTH])
    }

    /// `init` runs under no lock, so it may use the map. If threads race, all get the same one of their values.
    #[inline]
    pub fn get_or_init(&self, key: K, init: impl FnOnce() -> V) -> &V {
        match self.find(key) {
            Ok(value) => value,
            Err(_) => self.insert(key, init()),
        }
    }

    /// The key's value, or else the free place for it.
    #[inline]
    fn find(&self, key: K) -> Result<&V, &OnceLock<Box<Node<K, V>>>> {
        let (mut level, mut hash) = (self, FixedState::default().hash_one(key));
        loop {
            hash = hash.rotate_left(BITS);
            let place = &level.0[hash as usize % WIDTH];
            let node = place.get().ok_or(place)?;
            if node.key == key {
                return Ok(&node.value);
            }
            level = &node.below;
        }
    }

    #[cold]
    fn insert(&self, key: K, value: V) -> &V {
        let below = Self::new();
        let mut node = Some(Box::new(Node { key, value, below }));
        loop {
            match self.find(key) {
                Ok(value) => return value,
                Err(place) => node = node.and_then(|node| place.set(node).err()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_race_agree_on_each_value() {
        let (map, keys) = (&OnceMap::new(), 0..20_000);
        let read_all = |thread: u8| {
            let values = keys
                .clone()
                .map(|key| *map.get_or_init(key, || (key, thread)));
            Vec::from_iter(values)
        };
        let [one, other] = std::thread::scope(|scope| {
            let threads = [1, 2].map(|thread| scope.spawn(move || read_all(thread)));
            threads.map(|thread| thread.join().unwrap())
        });
        assert!(one.iter().map(|&(key, _)| key).eq(keys.clone()));
        assert!(one == other && one == read_all(3));
    }

    #[test]
    fn making_a_value_may_use_the_map() {
        let map = OnceMap::new();
        assert_eq!(*map.get_or_init(1, || *map.get_or_init(1, || 2) + 1), 2);
    }
}
