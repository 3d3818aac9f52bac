//! A container runtime on a socket, whose containers and events a test sets one by one.
//!
//! Where the runtimes differ, it does as their source does. Its messages are the witness's own, so
//! only the real containerd of `tests/node` checks their field numbers.

use std::{
    collections::HashMap,
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Request, Response,
    body::{Bytes, Frame, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use prost::Message;
use serde_json::Value;
use support::eventually;
use tokio::{net::UnixListener, runtime::Runtime, sync::mpsc};
use tonic::{Code, Status};

use crate::proto::*;

/// 2026-01-01T00:01:00Z, when the first run of a story starts.
const START: i64 = 1_767_225_660;
const SECOND: i64 = 1_000_000_000;
/// What Go's `UnixNano` makes of a time that was never set.
const GO_ZERO_TIME: i64 = -6_795_364_578_871_345_152;

/// The name that it gives in `Version`.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Containerd,
    CriO,
    Docker,
}

pub struct FakeRuntime {
    state: Arc<Mutex<State>>,
    socket: PathBuf,
    server: Option<Runtime>,
}

struct State {
    kind: Kind,
    containers: Vec<ContainerStatus>,
    /// Containers that a list still has, and that are gone when they are asked about.
    vanishing: Vec<String>,
    subscribers: Vec<(SubscribeRequest, mpsc::UnboundedSender<Envelope>)>,
    /// The containers whose status it has given while they ran.
    seen_running: Vec<String>,
    lists: usize,
    calls: usize,
    /// What the real runtime would have logged as an error or a warning.
    errors: Vec<String>,
}

impl FakeRuntime {
    pub fn start(kind: Kind, socket: &Path) -> Self {
        let state = State {
            kind,
            containers: Vec::new(),
            vanishing: Vec::new(),
            subscribers: Vec::new(),
            seen_running: Vec::new(),
            lists: 0,
            calls: 0,
            errors: Vec::new(),
        };
        let mut runtime = Self { state: Arc::new(state.into()), socket: socket.to_owned(), server: None };
        if kind == Kind::CriO {
            std::fs::create_dir_all(socket.with_file_name("exits")).unwrap();
        }
        runtime.listen();
        runtime
    }

    pub fn stop(&mut self) {
        self.server = None;
        self.state.lock().subscribers.clear();
        std::fs::remove_file(&self.socket).unwrap();
    }

    pub fn listen(&mut self) {
        std::fs::create_dir_all(self.socket.parent().unwrap()).unwrap();
        let server =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(async { UnixListener::bind(&self.socket).unwrap() });
        let state = self.state.clone();
        server.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let state = state.clone();
                let service = service_fn(move |request| serve(state.clone(), request));
                let http = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(http.serve_connection(TokioIo::new(connection), service));
            }
        });
        self.server = Some(server);
    }

    /// Returns once the witness has made another list.
    pub fn wait_for_list(&self) {
        let before = self.state.lock().lists;
        eventually("the witness lists", || self.state.lock().lists > before);
    }

    pub fn wait_until_followed(&self) {
        eventually("the witness follows the runtime", || {
            let state = self.state.lock();
            state.lists > 0 && (state.kind != Kind::Containerd || !state.subscribers.is_empty())
        });
    }

    /// Creates `app` of this pod. CRI learns of it after containerd's event, and all are created within
    /// one second.
    pub fn create(&self, id: &str, pod: &Value, attempt: u32) {
        self.send("/containers/create", id);
        let metadata = |key: &str| pod["metadata"][key].as_str().unwrap().to_owned();
        let labels = [
            ("io.kubernetes.pod.namespace", metadata("namespace")),
            ("io.kubernetes.pod.name", metadata("name")),
            ("io.kubernetes.pod.uid", metadata("uid")),
            ("io.kubernetes.container.name", "app".to_owned()),
        ];
        let mut state = self.state.lock();
        let never = if state.kind == Kind::Containerd { 0 } else { GO_ZERO_TIME };
        state.containers.push(ContainerStatus {
            id: id.to_owned(),
            metadata: Some(ContainerMetadata { attempt }),
            created_at: START * SECOND + 1000 * i64::from(attempt + 1),
            started_at: never,
            finished_at: never,
            labels: HashMap::from(labels.map(|(key, value)| (key.to_owned(), value))),
            ..ContainerStatus::default()
        });
    }

    /// Creates and starts a container. On containerd, it waits until the witness knows of that.
    pub fn run(&self, id: &str, pod: &Value, attempt: u32) {
        self.create(id, pod, attempt);
        self.change(id, |status| (status.state, status.started_at) = (RUNNING, START * SECOND));
        eventually("the witness has seen it run", || {
            let state = self.state.lock();
            state.kind != Kind::Containerd || state.seen_running.iter().any(|seen| seen == id)
        });
    }

    pub fn change(&self, id: &str, change: impl FnOnce(&mut ContainerStatus)) {
        change(self.state.lock().containers.iter_mut().find(|status| status.id == id).unwrap());
    }

    /// CRI shows the exit from now on. No event is sent.
    pub fn show_exit(&self, id: &str, code: i32, reason: &str) {
        self.change(id, |status| {
            status.state = EXITED;
            status.exit_code = code;
            status.reason = reason.to_owned();
            status.finished_at = (START + 30) * SECOND;
        });
        // conmon writes this file, and CRI-O removes it once it has taken note.
        let file = self.socket.with_file_name("exits").join(id);
        if std::fs::write(&file, code.to_string()).is_ok() {
            std::fs::remove_file(file).unwrap();
        }
    }

    /// `process` is the container's own ID for its main process.
    pub fn send_exit_of(&self, id: &str, process: &str, pid: u32, code: u32) {
        let exited_at = Some(Seconds { seconds: START + 30 });
        let exit = TaskExit {
            container_id: id.to_owned(),
            id: process.to_owned(),
            pid,
            exit_status: code,
            exited_at,
        };
        self.publish("/tasks/exit", exit);
    }

    pub fn send_exit(&self, id: &str, code: u32) {
        self.send_exit_of(id, id, 4242, code);
    }

    /// An event that has nothing but an ID.
    pub fn send(&self, topic: &str, id: &str) {
        self.publish(topic, ContainerEvent { id: id.to_owned() });
    }

    pub fn remove(&self, id: &str) {
        self.state.lock().containers.retain(|status| status.id != id);
        self.send("/containers/delete", id);
    }

    /// The container is removed just after the next list that has it.
    pub fn remove_after_listing(&self, id: &str) {
        self.state.lock().vanishing.push(id.to_owned());
    }

    pub fn calls(&self) -> usize {
        self.state.lock().calls
    }

    pub fn errors(&self) -> Vec<String> {
        self.state.lock().errors.clone()
    }

    fn publish(&self, topic: &str, event: impl Message) {
        let envelope =
            Envelope { topic: topic.to_owned(), event: Some(Any { value: event.encode_to_vec() }) };
        let filter = format!(r#"namespace=="k8s.io",topic=="{topic}""#);
        for (request, subscriber) in &self.state.lock().subscribers {
            if request.filters.contains(&filter) {
                let _ = subscriber.send(envelope.clone());
            }
        }
    }
}

impl State {
    fn answer(&mut self, method: &str, request: &[u8]) -> Result<Vec<u8>, Status> {
        self.calls += 1;
        match method.strip_prefix("/runtime.v1.RuntimeService/") {
            Some("Version") => {
                let runtime_name = self.kind.to_string();
                Ok(VersionResponse { runtime_name, runtime_version: "1".to_owned() }.encode_to_vec())
            }
            Some("ListContainers") => {
                let filter = ListContainersRequest::decode(request).unwrap().filter.unwrap_or_default();
                Ok(ListContainersResponse { containers: self.list(&filter) }.encode_to_vec())
            }
            Some("ContainerStatus") => {
                let status = self.status(ContainerStatusRequest::decode(request).unwrap().container_id)?;
                Ok(ContainerStatusResponse { status: Some(status) }.encode_to_vec())
            }
            _ => Err(Status::unimplemented(method)),
        }
    }

    fn list(&mut self, filter: &ContainerFilter) -> Vec<Container> {
        let is_wanted = |status: &&ContainerStatus| {
            (filter.id.is_empty() || filter.id == status.id)
                && filter.state.as_ref().is_none_or(|wanted| wanted.state == status.state)
                && filter.label_selector.iter().all(|(key, value)| status.labels.get(key) == Some(value))
        };
        let precision = if self.kind == Kind::Docker { SECOND } else { 1 };
        let listed: Vec<_> = (self.containers.iter().filter(is_wanted))
            .map(|status| Container {
                id: status.id.clone(),
                metadata: status.metadata,
                state: status.state,
                created_at: status.created_at / precision * precision,
            })
            .collect();
        if self.kind == Kind::CriO && !filter.id.is_empty() && listed.is_empty() {
            self.errors.push(format!("Unable to find container ID {}", filter.id));
        }
        self.lists += usize::from(filter.id.is_empty() && filter.label_selector.is_empty());
        let has_vanished = |id: &String| self.vanishing.contains(id) && listed.iter().any(|it| it.id == *id);
        self.containers.retain(|status| !has_vanished(&status.id));
        listed
    }

    fn status(&mut self, id: String) -> Result<ContainerStatus, Status> {
        let status = self.containers.iter().find(|status| status.id == id).cloned();
        let status = status.ok_or_else(|| match self.kind {
            Kind::Containerd | Kind::CriO => Status::not_found(format!("container {id}: not found")),
            Kind::Docker => {
                Status::new(Code::Unknown, format!("Error response from daemon: No such container: {id}"))
            }
        })?;
        self.seen_running.extend((status.state == RUNNING).then_some(id));
        Ok(status)
    }
}

type Body = UnsyncBoxBody<Bytes, Infallible>;

async fn serve(state: Arc<Mutex<State>>, request: Request<Incoming>) -> hyper::Result<Response<Body>> {
    let method = request.uri().path().to_owned();
    // A flag and a length come before each message.
    let request = request.collect().await?.to_bytes().slice(5..);
    let frame = |message: Vec<u8>| {
        let length = u32::try_from(message.len()).unwrap().to_be_bytes();
        Frame::data(Bytes::from([&[0][..], &length, &message].concat()))
    };
    let is_containerd = state.lock().kind == Kind::Containerd;
    let frames = if is_containerd && method == "/containerd.services.events.v1.Events/Subscribe" {
        let (sender, mut events) = mpsc::unbounded_channel();
        state.lock().subscribers.push((SubscribeRequest::decode(request).unwrap(), sender));
        // The headers come only with the first event.
        let first = events.recv().await;
        let rest = stream::poll_fn(move |context| events.poll_recv(context));
        stream::iter(first).chain(rest).map(move |event| frame(event.encode_to_vec())).boxed()
    } else {
        let mut state = state.lock();
        let answer = state.answer(&method, &request);
        state.errors.extend(answer.as_ref().err().map(|error| error.message().to_owned()));
        let mut trailers = HeaderMap::new();
        answer.as_ref().err().unwrap_or(&Status::ok("")).add_header(&mut trailers).unwrap();
        stream::iter(answer.ok().map(frame).into_iter().chain([Frame::trailers(trailers)])).boxed()
    };
    let body = StreamBody::new(frames.map(Ok)).boxed_unsync();
    Ok(Response::builder().header("content-type", "application/grpc").body(body).unwrap())
}
