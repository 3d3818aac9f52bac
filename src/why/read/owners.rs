//! Reads owners of any kind, by the cluster's discovery.

use tokio::sync::OnceCell;

use super::{Session, Sink, Suggestion};
use crate::{
    service::{ApiServer, CustomResource, Resource, cluster::Error, custom_resources},
    why::question::{OwnerName, Question},
};

/// Discovery is asked when it is first needed, and only once.
#[derive(Default)]
pub struct Owners(OnceCell<Result<&'static [CustomResource], Error>>);

impl Owners {
    /// Finds the resource that a person has named, and reads it. Returns its kind.
    pub async fn read_named(
        &self,
        session: &mut Session<'_, impl Sink>,
        question: &Question,
        name: &OwnerName,
    ) -> Option<&'static str> {
        let (served, sources) = (self.served(session.api).await, session.sink.sources());
        let served = served
            .inspect_err(|error| {
                sources.warn(&format!("cannot find out which type {} is: {error}", name.kind))
            })
            .ok()?;
        let Some(resource) = served.iter().find(|resource| name.is_of(resource)).map(Resource::Custom) else {
            sources.suggest(Suggestion::NoSuchType);
            return None;
        };
        sources.owner = Some(resource);
        session.need(question.polled(resource));
        Some(resource.kind())
    }

    /// Reads the kinds that own what has been read, and then those that own these.
    pub async fn follow_references(
        &self,
        session: &mut Session<'_, impl Sink>,
        question: &Question,
    ) -> anyhow::Result<()> {
        loop {
            let mut queries = Vec::new();
            for (group, kind) in session.sink.take_owner_kinds() {
                queries.extend(
                    self.resource(session.api, &group, &kind).await.map(|resource| question.polled(resource)),
                );
            }
            if queries.is_empty() {
                return Ok(());
            }
            session.read_also(queries).await?;
        }
    }

    async fn resource(&self, api: &ApiServer, group: &str, kind: &str) -> Option<Resource> {
        if !group.contains('.') {
            return Resource::of_kind(kind);
        }
        let served = self.served(api).await.ok()?;
        served.iter().find(|resource| resource.group == group && resource.kind == kind).map(Resource::Custom)
    }

    async fn served(&self, api: &ApiServer) -> Result<&'static [CustomResource], &Error> {
        let discover = async || Ok(&*custom_resources(api).await?.leak());
        self.0.get_or_init(discover).await.as_ref().copied()
    }
}
