use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};

use super::{Text, decode::null_as_default};
use crate::api::corrections;

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    #[serde(borrow)]
    pub namespace: Text<'a>,
    #[serde(borrow)]
    pub uid: Text<'a>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    labels: Labels<'a>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    pub annotations: Annotations<'a>,
}

impl Metadata<'_> {
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn opts_out(&self) -> bool {
        self.labels.ignore == "true"
    }

    pub fn is_canary(&self) -> bool {
        !self.labels.canary.is_empty()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Labels<'a> {
    #[serde(borrow, rename = "pod-status-guard.io/ignore")]
    ignore: Text<'a>,
    #[serde(borrow, rename = "pod-status-guard.io/canary")]
    canary: Text<'a>,
}

#[derive(Debug, Default)]
pub struct Annotations<'a> {
    pub corrections: Option<Text<'a>>,
    pub is_mirror: bool,
    /// The size of all other annotations, as the API server counts it against its limit.
    pub other_bytes: usize,
    /// Whether the JSON has the map at all, which a patch needs to know.
    pub exist: bool,
}

impl<'de: 'a, 'a> Deserialize<'de> for Annotations<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnnotationsVisitor;
        impl<'de> Visitor<'de> for AnnotationsVisitor {
            type Value = Annotations<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of annotations")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut annotations = Annotations { exist: true, ..Annotations::default() };
                while let Some((key, value)) = map.next_entry::<Text, Text>()? {
                    if key == corrections::ANNOTATION {
                        annotations.corrections = Some(value);
                    } else {
                        annotations.is_mirror |= key == MIRROR_ANNOTATION;
                        annotations.other_bytes += key.len() + value.len();
                    }
                }
                Ok(annotations)
            }
        }
        deserializer.deserialize_map(AnnotationsVisitor)
    }
}
