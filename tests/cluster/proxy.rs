//! The commands that people run from a laptop, behind an HTTP proxy.

use std::{
    io::{BufRead, BufReader, Write, copy},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use support::{control_plane::ControlPlane, guard::Guard, pki::write, process::isolated};

use crate::{BINARY, failed_pod};

/// Answers each CONNECT with a tunnel to `target`, and counts them. Returns its URL.
fn proxy(target: String, tunnels: Arc<AtomicUsize>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            assert!(head[0].starts_with(&format!("CONNECT {target}")), "{head:?}");
            tunnels.fetch_add(1, Ordering::Relaxed);
            let server = TcpStream::connect(&target).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || (copy(&mut &from, &mut &to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    url
}

#[test]
fn doctor_and_why_honour_https_proxy_proxy_url_and_no_proxy() {
    let (cluster, guard) = (ControlPlane::start(), Guard::start(BINARY, &[]));
    let tunnels = Arc::new(AtomicUsize::new(0));
    cluster.guard_with(&guard);
    failed_pod(&cluster);
    let url = proxy(cluster.admin.url.replace("https://", ""), tunnels.clone());
    let plain = cluster.kubeconfig("admin", "default");
    let with_url = std::fs::read_to_string(&plain)
        .unwrap()
        .replace(r#""server""#, &format!(r#""proxy-url":"{url}","server""#));
    let with_url = write(cluster.folder(), "with-proxy-url", with_url);
    for command in ["doctor", "why"] {
        for (variables, is_used) in [
            (vec![("KUBECONFIG", &*with_url)], true),
            (vec![("KUBECONFIG", &plain), ("HTTPS_PROXY", &url)], true),
            (
                vec![("KUBECONFIG", &plain), ("HTTPS_PROXY", &url), ("NO_PROXY", "example.com,127.0.0.0/8")],
                false,
            ),
        ] {
            let output = isolated(BINARY).arg(command).envs(variables.clone()).output().unwrap();
            assert!(output.status.success(), "{command} {variables:?}: {output:?}");
            assert_eq!(tunnels.swap(0, Ordering::Relaxed) > 0, is_used, "{command} {variables:?}");
        }
    }
}
