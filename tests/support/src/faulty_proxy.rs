//! A proxy on loopback in front of a real API server, which can fail the calls that a test chooses.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::json;

use crate::{
    control_plane::ControlPlane,
    eventually,
    pki::write,
    process::{Process, free_port},
};

#[derive(Clone, Copy)]
pub enum Fault {
    Slow(Duration),
    Status(u16),
    /// A watch opens, and then ends in an ERROR with this code.
    WatchError(u16),
}

/// A fault, for the calls whose first line holds all of these.
type Rule = (Vec<&'static str>, Fault);

pub struct FaultyProxy {
    pub kubeconfig: String,
    rules: Arc<Mutex<Vec<Rule>>>,
    calls: Arc<Mutex<Vec<String>>>,
    clients: Arc<Mutex<Vec<TcpStream>>>,
    /// It adds TLS and the administrator's token, so that the calls here are plain text.
    _kubectl: Process,
}

impl FaultyProxy {
    pub fn start(cluster: &ControlPlane) -> Self {
        let port = free_port();
        let kubectl = Process::spawn(cluster.kubectl().args(["proxy", &format!("--port={port}")]));
        eventually("kubectl listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = json!({
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "namespace": cluster.admin.namespace}}],
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        });
        let kubeconfig = write(cluster.folder(), &format!("proxy-{port}"), config.to_string());
        let proxy = Self {
            kubeconfig,
            rules: Arc::default(),
            calls: Arc::default(),
            clients: Arc::default(),
            _kubectl: kubectl,
        };
        let (rules, calls, clients) = (proxy.rules.clone(), proxy.calls.clone(), proxy.clients.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                clients.lock().unwrap().extend(client.try_clone());
                let (rules, calls) = (rules.clone(), calls.clone());
                thread::spawn(move || {
                    let mut reader = BufReader::new(client.try_clone()?);
                    let mut call = String::new();
                    reader.read_line(&mut call)?;
                    calls.lock().unwrap().push(call.clone());
                    let fault = rules
                        .lock()
                        .unwrap()
                        .iter()
                        .find(|(words, _)| has_all(&call, words))
                        .map(|rule| rule.1);
                    answer(client, reader, &call, fault, port)
                });
            }
        });
        proxy
    }

    pub fn fail(&self, words: &[&'static str], fault: Fault) {
        self.rules.lock().unwrap().push((words.to_vec(), fault));
    }

    /// Replaces every earlier fault, with no moment between in which calls pass.
    pub fn fail_only(&self, words: &[&'static str], fault: Fault) {
        *self.rules.lock().unwrap() = vec![(words.to_vec(), fault)];
    }

    /// Breaks the calls that are under way, so that a fault also reaches the watches that are open.
    pub fn cut(&self) {
        self.clients.lock().unwrap().drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    pub fn heal(&self) {
        self.rules.lock().unwrap().clear();
    }

    /// How many calls so far have had all of these in their first line.
    pub fn count(&self, words: &[&str]) -> usize {
        self.calls.lock().unwrap().iter().filter(|call| has_all(call, words)).count()
    }
}

impl Drop for FaultyProxy {
    fn drop(&mut self) {
        self.cut();
    }
}

fn has_all(call: &str, words: &[&str]) -> bool {
    words.iter().all(|word| call.contains(word))
}

/// Each connection carries one call.
fn answer(
    mut client: TcpStream,
    mut rest: BufReader<TcpStream>,
    call: &str,
    fault: Option<Fault>,
    port: u16,
) -> io::Result<()> {
    let status =
        |code| json!({"kind": "Status", "status": "Failure", "message": "the proxy refuses", "code": code});
    let made_up = match fault {
        Some(Fault::Status(code)) => Some((code, status(code))),
        Some(Fault::WatchError(code)) => Some((200, json!({"type": "ERROR", "object": status(code)}))),
        Some(Fault::Slow(delay)) => {
            thread::sleep(delay);
            None
        }
        None => None,
    };
    if let Some((code, body)) = made_up {
        write!(client, "HTTP/1.1 {code} Fault\r\nConnection: close\r\n\r\n{body}\n")?;
        client.shutdown(Shutdown::Write)?;
        return io::copy(&mut rest, &mut io::sink()).map(drop);
    }
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    write!(server, "{call}Connection: close\r\n")?;
    let mut to_server = server.try_clone()?;
    thread::spawn(move || io::copy(&mut rest, &mut to_server).and(to_server.shutdown(Shutdown::Both)));
    io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Both)
}
