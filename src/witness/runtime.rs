//! The container runtime's socket. These four calls are all that the witness makes, and all only read.
//!
//! CRI's `GetContainerEvents` is not among them. In containerd 1.7 a second subscriber takes events
//! away from the kubelet, and in 2.x a slow one blocks it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use futures::{Stream, TryStreamExt, future, stream};
use hyper::http::uri::PathAndQuery;
use tonic::{
    Code, Request, Status,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use super::{
    container::{Answer, Event, Listed, Owner},
    decode::{self, CONTAINER_LABEL, POD_UID_LABEL, TOPICS},
    proto::{self, ContainerFilter, ContainerStateValue},
    socket,
};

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
    /// Connects to this socket, or else to the first of the usual ones that speaks CRI. Both are the
    /// host's paths.
    pub async fn connect(host_root: &Path, endpoint: Option<&str>) -> anyhow::Result<Self> {
        if let Some(endpoint) = endpoint {
            return Self::connect_to(host_root, endpoint.trim_start_matches("unix://")).await;
        }
        let mut failure = None;
        // SELinux can deny even a look at the socket, and that is then the error to give.
        let may_exist = |path: &&str| socket::under(host_root, path).try_exists().unwrap_or(true);
        for socket in socket::USUAL.into_iter().filter(may_exist) {
            match Self::connect_to(host_root, socket).await {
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

    async fn connect_to(host_root: &Path, socket: &str) -> anyhow::Result<Self> {
        let address = format!("unix://{}", socket::under(host_root, socket).display());
        let channel = Endpoint::from_shared(address)?
            .connect_timeout(TIMEOUT)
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

    /// Only containerd has events that can be read without harm to the kubelet.
    pub fn is_containerd(&self) -> bool {
        self.name == "containerd"
    }

    /// Where CRI-O has conmon write each exit, unless `container_exits_dir` says otherwise.
    pub fn exits_directory(&self, host_root: &Path) -> Option<PathBuf> {
        (self.name == "cri-o").then(|| socket::under(host_root, &self.socket).with_file_name("exits"))
    }

    pub async fn all_containers(&self) -> Result<Vec<Listed>, Status> {
        self.list(ContainerFilter::default()).await
    }

    pub async fn exited_containers(&self) -> Result<Vec<Listed>, Status> {
        let state = Some(ContainerStateValue { state: proto::EXITED });
        self.list(ContainerFilter { state, ..ContainerFilter::default() }).await
    }

    /// Every run of one container of a pod that the runtime still has.
    pub async fn runs_of(&self, owner: &Owner) -> Result<Vec<Listed>, Status> {
        let labels = [(POD_UID_LABEL, &owner.uid), (CONTAINER_LABEL, &owner.container)];
        let label_selector = labels.map(|(key, value)| (key.to_owned(), value.clone())).into();
        self.list(ContainerFilter { label_selector, ..ContainerFilter::default() }).await
    }

    pub async fn container(&self, id: &str) -> Answer {
        match self.status(id).await {
            Ok(Some(status)) => Answer::Found(decode::container(status).into()),
            Ok(None) => Answer::NotFound,
            Err(error) if error.code() == Code::NotFound => Answer::NotFound,
            // cri-dockerd passes on Docker's words, under the code `Unknown`.
            Err(error) if error.message().contains("No such container") => Answer::NotFound,
            Err(_) => Answer::Failed,
        }
    }

    /// containerd's own events for the containers of Kubernetes. It queues them without bound for a
    /// reader that falls behind.
    pub fn events(&self) -> impl Stream<Item = Result<Event, Status>> {
        // The call returns only with the first event.
        let subscription = async {
            let filters = TOPICS.map(|topic| format!(r#"namespace=="k8s.io",topic=="{topic}""#));
            let request = Request::new(proto::SubscribeRequest { filters: filters.into() });
            let path = PathAndQuery::from_static("/containerd.services.events.v1.Events/Subscribe");
            let response = self.ready().await?.server_streaming(request, path, ProstCodec::default()).await;
            response.map(tonic::Response::into_inner)
        };
        stream::once(subscription)
            .try_flatten()
            .try_filter_map(|envelope| future::ok(decode::event(envelope)))
    }

    async fn status(&self, id: &str) -> Result<Option<proto::ContainerStatus>, Status> {
        // containerd logs an error for each status that it cannot find, and nothing for an empty list.
        // Other runtimes have no events, so each ID here comes from their list already.
        let by_id = ContainerFilter { id: id.to_owned(), ..ContainerFilter::default() };
        if self.is_containerd() && self.list(by_id).await?.is_empty() {
            return Ok(None);
        }
        let request = proto::ContainerStatusRequest { container_id: id.to_owned() };
        let response: proto::ContainerStatusResponse =
            self.call("/runtime.v1.RuntimeService/ContainerStatus", request).await?;
        Ok(response.status)
    }

    async fn list(&self, filter: ContainerFilter) -> Result<Vec<Listed>, Status> {
        let request = proto::ListContainersRequest { filter: Some(filter) };
        let response: proto::ListContainersResponse =
            self.call("/runtime.v1.RuntimeService/ListContainers", request).await?;
        Ok(response.containers.into_iter().map(decode::listed).collect())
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
