//! A bounded map in which one namespace cannot push out the others.

use std::{collections::BTreeSet, fmt, sync::Arc};

use foldhash::HashMap;

/// An object's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("/").into())
    }

    /// A pod, told apart from others of the same name.
    pub fn of_pod(namespace: &str, name: &str, uid: &str) -> Self {
        Self([namespace, name, uid].join("/").into())
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().0
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().1
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Within a namespace, the entry with the lowest priority is the first to go.
pub type Priority = (i64, i64);

/// After [`Self::insert`], the owner calls [`Self::pop_surplus`] until the map is within its capacity.
pub struct FairMap<V> {
    capacity: usize,
    size: usize,
    entries: HashMap<Key, Entry<V>>,
    namespaces: HashMap<Arc<str>, Namespace>,
    by_size: BTreeSet<(usize, Arc<str>)>,
}

struct Entry<V> {
    value: V,
    priority: Priority,
    size: usize,
}

#[derive(Default)]
struct Namespace {
    size: usize,
    by_priority: BTreeSet<(Priority, Key)>,
}

impl<V> FairMap<V> {
    /// The capacity is in the unit of the entries' sizes.
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            size: 0,
            entries: HashMap::default(),
            namespaces: HashMap::default(),
            by_size: BTreeSet::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, key: &Key) -> Option<&V> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut V> {
        self.entries.get_mut(key).map(|entry| &mut entry.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &V)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.value))
    }

    /// The entry with the lowest priority in each namespace.
    pub fn lowest(&self) -> impl Iterator<Item = &(Priority, Key)> {
        self.namespaces.values().filter_map(|namespace| namespace.by_priority.first())
    }

    pub fn insert(&mut self, key: Key, value: V, priority: Priority, size: usize) {
        self.remove(&key);
        self.size += size;
        self.change_namespace(key.namespace(), |namespace| {
            namespace.size += size;
            namespace.by_priority.insert((priority, key.clone()));
        });
        self.entries.insert(key, Entry { value, priority, size });
    }

    pub fn remove(&mut self, key: &Key) -> Option<V> {
        let Entry { value, priority, size } = self.entries.remove(key)?;
        self.size -= size;
        self.change_namespace(key.namespace(), |namespace| {
            namespace.size -= size;
            namespace.by_priority.remove(&(priority, key.clone()));
        });
        Some(value)
    }

    pub fn has_surplus(&self) -> bool {
        self.size > self.capacity
    }

    /// While the map is over its capacity, takes an entry from the namespace that holds the most.
    pub fn pop_surplus(&mut self) -> Option<(Key, V)> {
        let (_, largest) = self.by_size.last().filter(|_| self.has_surplus())?;
        let (_, key) = self.namespaces.get(largest)?.by_priority.first()?.clone();
        self.remove(&key).map(|value| (key, value))
    }

    /// Inserts an entry and drops any surplus, for an owner that need not know what went.
    pub fn put(&mut self, key: Key, value: V, priority: Priority, size: usize) {
        self.insert(key, value, priority, size);
        while self.pop_surplus().is_some() {}
    }

    fn change_namespace(&mut self, name: &str, change: impl FnOnce(&mut Namespace)) {
        let (name, mut namespace) =
            self.namespaces.remove_entry(name).unwrap_or_else(|| (name.into(), Namespace::default()));
        self.by_size.remove(&(namespace.size, name.clone()));
        change(&mut namespace);
        if !namespace.by_priority.is_empty() {
            self.by_size.insert((namespace.size, name.clone()));
            self.namespaces.insert(name, namespace);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_namespace_that_holds_most_loses_its_lowest() {
        let mut map = FairMap::new(4);
        map.insert(Key::new("quiet", "oldest"), (), (0, 0), 1);
        for number in 1..=100 {
            map.put(Key::new("noisy", &number.to_string()), (), (number, 0), 1);
        }
        let kept: BTreeSet<_> = map.iter().map(|(key, ())| key.to_string()).collect();
        assert_eq!(kept, ["noisy/98", "noisy/99", "noisy/100", "quiet/oldest"].map(String::from).into());
    }

    #[test]
    fn nothing_is_left_of_what_was_replaced_or_removed() {
        let mut map = FairMap::new(10);
        let key = Key::new("a", "b");
        map.insert(key.clone(), 1, (0, 0), 7);
        map.insert(key.clone(), 2, (1, 0), 3);
        assert_eq!((map.size, map.remove(&key)), (3, Some(2)));
        assert!(map.size == 0 && map.namespaces.is_empty() && map.by_size.is_empty());
    }
}
