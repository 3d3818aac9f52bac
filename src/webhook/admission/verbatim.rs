//! A second reading of the entries that a patch touches. It keeps each value as the JSON that was
//! sent, so that fields this version does not know survive a repair.

use serde::{Deserialize, de::Error};
use serde_json::{Deserializer, Result, value::RawValue};

use super::StatusWrite;
use crate::pod::{ContainerKind, Located, Status};

/// `None` where the field is absent or null.
pub type Field<'a> = Option<&'a RawValue>;

impl<'a> StatusWrite<'a> {
    /// The JSON of one of this write's objects, whole or as the fields of `T`.
    pub(super) fn reread<T: Deserialize<'a>, View>(&self, object: &Located<View>) -> Result<T> {
        let json =
            object.start_in(self.json).ok_or_else(|| Error::custom("an object is not in the review"))?;
        T::deserialize(&mut Deserializer::from_str(json))
    }

    /// The same for a container's entry in the stored or the incoming status.
    pub(super) fn entry<T: Deserialize<'a>>(
        &self,
        status: &Status,
        kind: ContainerKind,
        index: usize,
    ) -> Result<T> {
        self.reread(
            status
                .containers(kind)
                .get(index)
                .ok_or_else(|| Error::custom("a container status is missing"))?,
        )
    }
}

/// The fields of a container status that belong to one run of the container.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunFields<'a> {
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

impl<'a> RunFields<'a> {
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
}

pub fn exit_in(state: Field) -> Result<Field> {
    #[derive(Default, Deserialize)]
    struct State<'a> {
        #[serde(borrow)]
        terminated: Field<'a>,
    }
    Ok(object::<State>(state)?.terminated)
}

fn object<'a, T: Deserialize<'a> + Default>(field: Field<'a>) -> Result<T> {
    field.map_or_else(
        || Ok(T::default()),
        |json| serde_json::from_str(json.get()).map(|object: Located<T>| object.view),
    )
}
