//! Cuts a pod's JSON down to what the rules read, in one pass. Most of a pod is `managedFields`, annotations,
//! volumes and what its containers run.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::pod::Text;

/// A value of which only some fields are kept. It stands for a list of such values too.
#[derive(Clone, Copy)]
enum Part {
    Pod,
    Metadata,
    Labels,
    Annotations,
    /// Of `managedFields`, the rules read only when the status was written.
    Manager,
    ManagedFields,
    Empty,
    Spec,
    Container,
}

enum Kept {
    Whole,
    Trimmed(Part),
    Not,
}

impl Part {
    fn field(self, key: &str) -> Kept {
        use {Kept::*, Part::*};
        match (self, key) {
            (Pod, "metadata") => Trimmed(Metadata),
            (Pod, "spec") => Trimmed(Spec),
            (Metadata, "labels") => Trimmed(Labels),
            (Metadata, "annotations") => Trimmed(Annotations),
            (Metadata, "managedFields") => Trimmed(Manager),
            (Manager, "fieldsV1") => Trimmed(ManagedFields),
            (ManagedFields, "f:status") => Trimmed(Empty),
            (Spec, "containers" | "initContainers" | "ephemeralContainers") => Trimmed(Container),
            (Pod | Metadata, _) | (Manager, "time") | (Spec, "restartPolicy" | "nodeName") => Whole,
            (Container, "name" | "restartPolicy" | "restartPolicyRules")
            | (Annotations, "kubernetes.io/config.mirror") => Whole,
            (Labels | Annotations, _) if key.starts_with("pod-status-guard.io/") => Whole,
            _ => Not,
        }
    }
}

/// `pod` may go on after the pod's end.
pub fn trimmed(pod: &str) -> serde_json::Result<String> {
    let (mut out, mut parser) = (Vec::with_capacity(pod.len()), serde_json::Deserializer::from_str(pod));
    Trimmer(Part::Pod, &mut out).deserialize(&mut parser)?;
    Ok(str::from_utf8(&out).map_err(serde_json::Error::custom)?.to_owned())
}

struct Trimmer<'a>(Part, &'a mut Vec<u8>);

impl<'de> DeserializeSeed<'de> for Trimmer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Trimmer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.1.extend_from_slice(b"null");
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self(part, out) = self;
        out.push(b'[');
        while items.next_element_seed(Trimmer(part, out))?.is_some() {
            out.push(b',');
        }
        close(out, b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let Self(part, out) = self;
        out.push(b'{');
        while let Some(key) = fields.next_key::<Text>()? {
            let kept = part.field(&key);
            if matches!(kept, Kept::Not) {
                fields.next_value::<IgnoredAny>()?;
                continue;
            }
            serde_json::to_writer(&mut *out, &key).map_err(A::Error::custom)?;
            out.push(b':');
            match kept {
                Kept::Trimmed(part) => fields.next_value_seed(Trimmer(part, out))?,
                _ => out.extend_from_slice(fields.next_value::<&RawValue>()?.get().as_bytes()),
            }
            out.push(b',');
        }
        close(out, b'}');
        Ok(())
    }
}

fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
