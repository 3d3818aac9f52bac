//! A view that knows where its JSON is, so that a patch can copy that without reading the pod again.

use std::{fmt, marker::PhantomData, ops::Deref};

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeSeed, MapAccess, Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer},
    },
};

/// A `T` that came from a JSON object. serde alone also reads a struct from an array, to which a
/// patch by field name would not apply.
#[derive(Clone, Debug, Default)]
pub struct Located<'a, T> {
    pub view: T,
    /// serde tells no positions, but a borrowed key is one.
    first_key: Option<&'a str>,
}

impl<T> Located<'_, T> {
    /// The object has no fields, or is not there at all.
    pub fn is_blank(&self) -> bool {
        self.first_key.is_none()
    }

    /// JSON that starts with this object, and may go on after it. `document` is what it was decoded from.
    pub fn start_in<'d>(&self, document: &'d str) -> Option<&'d str> {
        let Some(key) = self.first_key else { return Some("{}") };
        let before_key = document.get(..key.as_ptr().addr().checked_sub(document.as_ptr().addr())?)?;
        document.get(before_key.rfind('{')?..)
    }
}

impl<T> Deref for Located<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.view
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Located<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
            type Value = Located<'de, T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
                let first_key = fields.next_key()?;
                let view =
                    T::deserialize(MapAccessDeserializer::new(Peeked { peeked: Some(first_key), fields }))?;
                Ok(Located { view, first_key })
            }
        }
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

/// An object's fields, with the first key put back.
struct Peeked<'de, A> {
    peeked: Option<Option<&'de str>>,
    fields: A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Peeked<'de, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        match self.peeked.take() {
            Some(key) => key.map(|key| seed.deserialize(BorrowedStrDeserializer::new(key))).transpose(),
            None => self.fields.next_key_seed(seed),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.fields.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::Condition;

    #[test]
    fn each_object_is_found_whatever_stands_around_it() {
        let json = "[{\"message\":\"{\"}, {\n  \"{\": {}, \"type\": \"Ready\"},{ }]";
        let conditions: Vec<Located<Condition>> = serde_json::from_str(json).unwrap();
        let starts: Vec<_> = conditions.iter().map(|condition| condition.start_in(json).unwrap()).collect();
        assert_eq!(starts, [&json[1..], &json[18..], "{}"]);
        assert_eq!(conditions[1].kind, "Ready");
    }

    #[test]
    fn an_array_is_no_object() {
        assert!(serde_json::from_str::<Located<Condition>>(r#"["Ready"]"#).is_err());
    }
}
