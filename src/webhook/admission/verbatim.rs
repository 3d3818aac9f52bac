//! A second reading of the statuses, for the few reviews that need a patch. It keeps each value as the
//! JSON that was sent, so that fields this version does not know survive a repair.

use serde::{Deserialize, de::Error};
use serde_json::{Result, value::RawValue};

use super::object::{Object, Places};
use crate::pod::{ContainerKind, List};

/// `None` where the field is absent or null.
pub type Field<'a> = Option<&'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status<'a> {
    #[serde(borrow)]
    pub phase: Field<'a>,
    pub reason: Field<'a>,
    pub message: Field<'a>,
    pub conditions: List<&'a RawValue>,
    init_container_statuses: List<&'a RawValue>,
    container_statuses: List<&'a RawValue>,
    ephemeral_container_statuses: List<&'a RawValue>,
}

impl<'a> Status<'a> {
    pub fn entry(&self, kind: ContainerKind, index: usize) -> Result<&'a RawValue> {
        let entries = match kind {
            ContainerKind::Init => &self.init_container_statuses,
            ContainerKind::Regular => &self.container_statuses,
            ContainerKind::Ephemeral => &self.ephemeral_container_statuses,
        };
        entries.get(index).copied().ok_or_else(|| Error::custom("a container status is missing"))
    }

    pub fn run(&self, kind: ContainerKind, index: usize) -> Result<Run<'a>> {
        object(Some(self.entry(kind, index)?))
    }
}

/// The fields of a container status that belong to one run of the container.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run<'a> {
    #[serde(borrow)]
    state: Field<'a>,
    pub last_state: Field<'a>,
    #[serde(rename = "containerID")]
    container_id: Field<'a>,
    restart_count: Field<'a>,
    ready: Field<'a>,
    started: Field<'a>,
    image: Field<'a>,
    #[serde(rename = "imageID")]
    image_id: Field<'a>,
}

impl<'a> Run<'a> {
    pub fn fields(&self) -> [(&'static str, Field<'a>); 8] {
        [
            ("state", self.state),
            ("lastState", self.last_state),
            ("containerID", self.container_id),
            ("restartCount", self.restart_count),
            ("ready", self.ready),
            ("started", self.started),
            ("image", self.image),
            ("imageID", self.image_id),
        ]
    }

    pub fn exit_message(&self) -> Result<Field<'a>> {
        #[derive(Default, Deserialize)]
        struct Exit<'a> {
            #[serde(borrow)]
            message: Field<'a>,
        }
        Ok(object::<Exit>(exit_in(self.state)?)?.message)
    }
}

pub fn exit_in(state: Field) -> Result<Field> {
    #[derive(Default, Deserialize)]
    struct State<'a> {
        #[serde(borrow)]
        terminated: Field<'a>,
    }
    Ok(object::<State>(state)?.terminated)
}

pub struct Pods<'a> {
    pub stored: Status<'a>,
    pub incoming: Status<'a>,
}

impl<'a> Pods<'a> {
    pub fn decode(stored: Places<'a>, incoming: Places<'a>) -> Result<Self> {
        if incoming.metadata.is_some_and(|json| !json.starts_with('{')) {
            return Err(Error::custom("metadata is not an object"));
        }
        let status = |places: Places<'a>| match places.status {
            Some(json) => {
                Object::deserialize(&mut serde_json::Deserializer::from_str(json)).map(|status| status.value)
            }
            None => Ok(Status::default()),
        };
        Ok(Self { stored: status(stored)?, incoming: status(incoming)? })
    }
}

fn object<'a, T: Deserialize<'a> + Default>(field: Field<'a>) -> Result<T> {
    field.map_or_else(
        || Ok(T::default()),
        |json| serde_json::from_str(json.get()).map(|Object { value, .. }| value),
    )
}
