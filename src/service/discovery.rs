//! The custom resources that a cluster serves.

use futures::{StreamExt, stream};
use itertools::Itertools;
use kube::Client;

use super::{
    ApiServer, CustomResource,
    cluster::{Error, call},
};

/// How many groups are asked at once, of an API server that has no aggregated discovery.
const CONCURRENT_CALLS: usize = 16;

/// The namespaced ones, in the API server's order of preference.
pub async fn custom_resources(api: &ApiServer) -> Result<Vec<CustomResource>, Error> {
    let client = api.client();
    let mut resources = aggregated(&client).await.unwrap_or_default();
    if resources.is_empty() {
        resources = group_by_group(&client).await?;
    }
    resources.retain(|resource| resource.group.contains('.'));
    Ok(resources)
}

/// One call, from Kubernetes 1.27 on.
async fn aggregated(client: &Client) -> Result<Vec<CustomResource>, Error> {
    let mut found = Vec::new();
    for group in call(client.list_api_groups_aggregated()).await?.items {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for version in group.versions {
            let namespaced =
                version.resources.into_iter().filter(|it| it.scope.as_deref() == Some("Namespaced"));
            found.extend(namespaced.filter_map(|resource| {
                Some(CustomResource {
                    group: name.clone(),
                    version: version.version.clone()?,
                    kind: resource.response_kind?.kind?,
                    plural: resource.resource?,
                    other_names: resource.singular_resource.into_iter().chain(resource.short_names).collect(),
                })
            }));
        }
    }
    Ok(found)
}

/// A group that does not answer, as a broken metrics server does not, is left out.
async fn group_by_group(client: &Client) -> Result<Vec<CustomResource>, Error> {
    let groups =
        call(client.list_api_groups()).await?.groups.into_iter().filter(|group| group.name.contains('.'));
    let versions = groups.flat_map(|group| {
        let versions = group.preferred_version.into_iter().chain(group.versions);
        versions.map(move |version| (group.name.clone(), version.version)).unique()
    });
    let of_version = async |(group, version): (String, String)| {
        let list =
            call(client.list_api_group_resources(&format!("{group}/{version}"))).await.unwrap_or_default();
        let namespaced = list.resources.into_iter().filter(|it| it.namespaced && !it.name.contains('/'));
        Vec::from_iter(namespaced.map(|resource| CustomResource {
            group: group.clone(),
            version: version.clone(),
            kind: resource.kind,
            plural: resource.name,
            other_names: resource.short_names.into_iter().flatten().chain([resource.singular_name]).collect(),
        }))
    };
    Ok(stream::iter(Vec::from_iter(versions)).map(of_version).buffered(CONCURRENT_CALLS).concat().await)
}
