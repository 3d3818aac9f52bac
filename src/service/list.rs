//! Reads one page of a list as it arrives. A page of large pods would not fit in memory whole.

use std::{fmt, io::Read};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Hands each item to `take`, which returns whether it wants more.
pub fn read_page(body: impl Read, take: impl FnMut(Box<RawValue>) -> bool) -> serde_json::Result<ListMeta> {
    serde_json::Deserializer::from_reader(body).deserialize_map(Page(take))
}

struct Page<F>(F);

impl<'de, F: FnMut(Box<RawValue>) -> bool> Visitor<'de> for Page<F> {
    type Value = ListMeta;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<ListMeta, A::Error> {
        let mut metadata = None;
        while let Some(key) = fields.next_key::<String>()? {
            match &*key {
                "metadata" => metadata = Some(fields.next_value()?),
                "items" => fields.next_value_seed(Items(&mut self.0))?,
                _ => fields.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        metadata.ok_or_else(|| A::Error::missing_field("metadata"))
    }
}

struct Items<F>(F);

impl<'de, F: FnMut(Box<RawValue>) -> bool> DeserializeSeed<'de> for Items<F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, F: FnMut(Box<RawValue>) -> bool> Visitor<'de> for Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list's items")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            if !(self.0)(item) {
                return Err(A::Error::custom("nobody reads the list any more"));
            }
        }
        Ok(())
    }
}
