//! The container runtime's socket. These four calls are all that the witness makes, and all only read.
//!
//! CRI's `GetContainerEvents` is not among them. In containerd 1.7 a second subscriber takes events
//! away from the kubelet, and in 2.x a slow one blocks it.

use std::{path::Path, time::Duration};

use anyhow::{Context, bail};
use hyper::http::uri::PathAndQuery;
use tonic::{
    Code, Request, Status, Streaming,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use super::proto::{self, ContainerFilter, ContainerStatus, Envelope};

/// The node's own runtime comes before a containerd that only Docker uses.
const SOCKETS: [&str; 6] = [
    "/run/k3s/containerd/containerd.sock",
    "/var/snap/microk8s/common/run/containerd.sock",
    "/run/crio/crio.sock",
    "/var/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
    "/run/containerd/containerd.sock",
];
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Runtime {
    grpc: Grpc<Channel>,
    /// Such as `containerd`. A pod's status has it before each container ID.
    pub name: String,
    pub version: String,
    pub socket: String,
}

impl Runtime {
    /// Connects to this socket, or else to the first of the usual ones that speaks CRI.
    pub async fn connect(endpoint: Option<&str>) -> anyhow::Result<Self> {
        if let Some(endpoint) = endpoint {
            return Self::connect_to(endpoint.trim_start_matches("unix://")).await;
        }
        let mut failure = None;
        for socket in SOCKETS.into_iter().filter(|socket| Path::new(socket).exists()) {
            match Self::connect_to(socket).await {
                Ok(runtime) => return Ok(runtime),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        match failure {
            Some(error) => Err(error),
            None => {
                bail!("found no runtime's socket; mount its directory, and name it with --runtime-endpoint")
            }
        }
    }

    async fn connect_to(socket: &str) -> anyhow::Result<Self> {
        let endpoint = Endpoint::from_shared(format!("unix://{socket}"))?.connect_timeout(TIMEOUT);
        let channel = endpoint
            .connect()
            .await
            .map_err(|error| anyhow::anyhow!("{}", anyhow::Error::from(error).root_cause()));
        let grpc = Grpc::new(channel.with_context(|| format!("cannot connect to {socket}"))?)
            .max_decoding_message_size(16 << 20);
        let mut runtime =
            Self { grpc, name: String::new(), version: String::new(), socket: socket.to_owned() };
        let version = runtime.call("/runtime.v1.RuntimeService/Version", ()).await;
        let version: proto::VersionResponse =
            version.with_context(|| format!("{socket} does not speak CRI v1"))?;
        runtime.name = version.runtime_name;
        runtime.version = version.runtime_version;
        Ok(runtime)
    }

    pub async fn containers(&self, filter: ContainerFilter) -> Result<Vec<proto::Container>, Status> {
        let request = proto::ListContainersRequest { filter: Some(filter) };
        let response: proto::ListContainersResponse =
            self.call("/runtime.v1.RuntimeService/ListContainers", request).await?;
        Ok(response.containers)
    }

    /// `None` if it is gone, is not there yet, or is a sandbox.
    pub async fn status(&self, id: &str) -> Result<Option<ContainerStatus>, Status> {
        let request = proto::ContainerStatusRequest { container_id: id.to_owned() };
        match self
            .call::<_, proto::ContainerStatusResponse>("/runtime.v1.RuntimeService/ContainerStatus", request)
            .await
        {
            Err(error) if error.code() == Code::NotFound => Ok(None),
            answer => Ok(answer?.status),
        }
    }

    /// containerd's own events for the containers of Kubernetes. It queues them without bound for a
    /// reader that falls behind. This returns only with the first event.
    pub async fn subscribe(&self) -> Result<Streaming<Envelope>, Status> {
        let filters = ["/tasks/exit", "/containers/create"]
            .map(|topic| format!(r#"namespace=="k8s.io",topic=="{topic}""#));
        let request = proto::SubscribeRequest { filters: filters.into() };
        let mut grpc = self.ready().await?;
        let path = PathAndQuery::from_static("/containerd.services.events.v1.Events/Subscribe");
        Ok(grpc.server_streaming(Request::new(request), path, ProstCodec::default()).await?.into_inner())
    }

    async fn call<Q, A>(&self, path: &'static str, request: Q) -> Result<A, Status>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        let call = async {
            self.ready()
                .await?
                .unary(Request::new(request), PathAndQuery::from_static(path), ProstCodec::default())
                .await
        };
        let answer = tokio::time::timeout(TIMEOUT, call)
            .await
            .map_err(|_| Status::deadline_exceeded("the runtime does not answer"))?;
        Ok(answer?.into_inner())
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = self.grpc.clone();
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(grpc)
    }
}
