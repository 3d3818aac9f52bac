//! Decodes a JSON object, and notes where its `metadata` and `status` are, so that a patch can go
//! straight to them.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeSeed, MapAccess, Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer},
    },
};

/// A `T` that came from an object. serde alone also reads a struct from an array, to which a patch
/// by field name would not apply.
pub struct Object<'a, T> {
    pub value: T,
    pub keys: Keys<'a>,
}

/// serde tells no positions, but a borrowed key is one.
#[derive(Clone, Copy, Default)]
pub struct Keys<'a> {
    metadata: Option<&'a str>,
    status: Option<&'a str>,
}

/// The review's JSON from the start of each value on. `None` where the pod lacks the field.
#[derive(Clone, Copy, Default)]
pub struct Places<'a> {
    pub metadata: Option<&'a str>,
    pub status: Option<&'a str>,
}

impl Keys<'_> {
    /// `json` is what the object was decoded from.
    pub fn places_in(self, json: &str) -> Places<'_> {
        let value_after = |key: &str| {
            let start = key.as_ptr().addr().checked_sub(json.as_ptr().addr())?;
            Some(json.get(start..)?.split_once(':')?.1.trim_start())
        };
        Places { metadata: self.metadata.and_then(value_after), status: self.status.and_then(value_after) }
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Object<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
            type Value = Object<'de, T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                let mut noting = NotingKeys { map, keys: Keys::default() };
                let value = T::deserialize(MapAccessDeserializer::new(&mut noting))?;
                Ok(Object { value, keys: noting.keys })
            }
        }
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct NotingKeys<'de, A> {
    map: A,
    keys: Keys<'de>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for NotingKeys<'de, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        let key = self.map.next_key()?;
        match key {
            Some("metadata") => self.keys.metadata = key,
            Some("status") => self.keys.status = key,
            _ => {}
        }
        key.map(|key| seed.deserialize(BorrowedStrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
