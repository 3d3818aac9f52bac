//! Clients that stall or flood, beside one that does not.

use std::{
    io::Write,
    net::TcpStream,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use support::{
    guard::Guard,
    http::{self, TlsStream},
    process::isolated,
    review::{Answer, review},
    story::*,
};

use crate::{BINARY, bad_write, guard};

const MIB: usize = 1 << 20;

/// Each of these keeps the machine busy, which would be counted against another's guard.
static ALONE: Mutex<()> = Mutex::new(());

/// Sends normal reviews, each on a new connection, for as long as the abuse lasts.
fn assert_unharmed_by<T: Send>(guard: &Guard, abuse: impl FnOnce() -> T + Send) {
    let _alone = ALONE.lock();
    rlimit::increase_nofile_limit(8192).unwrap();
    let body = bad_write().to_string();
    let normal_review = || {
        let start = Instant::now();
        let (_, answer) = post(&mut connect(guard), body.as_bytes());
        assert!(Answer::parse(&answer).patch().is_some());
        start.elapsed()
    };
    let slowest = thread::scope(|scope| {
        let abuser = scope.spawn(abuse);
        let mut slowest = Duration::ZERO;
        while !abuser.is_finished() {
            slowest = slowest.max(normal_review());
            thread::sleep(Duration::from_millis(20));
        }
        let _still_open = abuser.join().unwrap();
        slowest.max(normal_review())
    });
    let peak = guard.process.peak_memory() as usize / MIB;
    println!("slowest normal review {slowest:?}, peak memory {peak} MiB");
    assert!(peak < 128);
    // Only `scripts/bench abuse` has the idle machine that a limit on time needs.
    assert!(std::env::var_os("TIMED").is_none() || slowest < Duration::from_secs(1));
}

fn connect(guard: &Guard) -> TlsStream {
    http::connect(&guard.address, &guard.ca).unwrap()
}

fn post(stream: &mut TlsStream, body: &[u8]) -> (String, Vec<u8>) {
    http::exchange(stream, &[http::post_head(body.len()).as_bytes(), body]).unwrap()
}

#[test]
fn stalled_connections_harm_nobody() {
    let guard = guard(&[]);
    let partial = |declared, sent| (http::post_head(declared) + &" ".repeat(sent)).into_bytes();
    let stalls = [
        vec![],
        b"POST /mutate HTTP/1.1\r\nHo".to_vec(),
        partial(32_000, 31_000),
        partial(200_000, 190_000),
        partial(8 * MIB, 50_000),
    ];
    assert_unharmed_by(&guard, || {
        let before_the_handshake: Vec<_> =
            (0..1000).map(|_| TcpStream::connect(&guard.address).unwrap()).collect();
        let stall = |sent: &[u8]| {
            let mut stream = connect(&guard);
            // The guard may have shed it already, or be leaving it unread.
            stream.sock.set_nonblocking(true).unwrap();
            let _ = stream.write_all(sent);
            stream
        };
        (
            before_the_handshake,
            stalls.iter().flat_map(|sent| (0..1000).map(|_| stall(sent))).collect::<Vec<_>>(),
        )
    });
    assert!(guard.metric("connections_shed_total", &[]) > 0.0);
}

#[test]
fn running_out_of_file_descriptors_sheds_the_stalled() {
    let mut command = isolated("sh");
    command.args([
        "-c",
        r#"ulimit -n 64 && exec "$@""#,
        "sh",
        BINARY,
        "serve",
        "--listen=127.0.0.1:0",
        "--admin-listen=127.0.0.1:0",
    ]);
    let guard = Guard::with_files(&mut command);
    assert_unharmed_by(&guard, || (0..200).map(|_| connect(&guard)).collect::<Vec<_>>());
}

#[test]
fn a_hundred_bodies_of_8_mib_at_once_are_all_answered_and_harm_nobody() {
    let guard = guard(&[]);
    let mut body = bad_write().to_string();
    body.insert_str(1, &format!(r#""padding":"{}","#, "x".repeat(8 * MIB - body.len() - 13)));
    assert_eq!(body.len(), 8 * MIB);
    assert_unharmed_by(&guard, || {
        let connections: Vec<_> = (0..100).map(|_| connect(&guard)).collect();
        let body = body.as_bytes();
        thread::scope(|scope| {
            for mut connection in connections {
                scope.spawn(move || assert!(post(&mut connection, body).0.starts_with("HTTP/1.1 200")));
            }
        });
    });
}

#[test]
fn a_burst_of_honest_medium_bodies_loses_none() {
    let guard = guard(&[]);
    let body = bad_write().to_string() + &" ".repeat(200_000);
    let (first_part, rest) = body.as_bytes().split_at(1000);
    assert_unharmed_by(&guard, || {
        let mut connections: Vec<_> = (0..100).map(|_| connect(&guard)).collect();
        for connection in &mut connections {
            connection.write_all(&[http::post_head(body.len()).as_bytes(), first_part].concat()).unwrap();
        }
        for connection in &mut connections {
            assert!(http::exchange(connection, &[rest]).unwrap().0.starts_with("HTTP/1.1 200"));
        }
    });
}

#[test]
fn large_patches_that_nobody_reads_harm_nobody() {
    let guard = guard(&[]);
    let stored = never().failed().crowded(5000, &exit(1).message(&"x".repeat(1000)));
    let body = review(&stored, &never().failed()).to_string();
    assert_unharmed_by(&guard, || {
        let send = |_| {
            let mut stream = connect(&guard);
            stream.write_all(&[http::post_head(body.len()).as_bytes(), body.as_bytes()].concat()).unwrap();
            stream
        };
        let unread: Vec<_> = (0..20).map(send).collect();
        support::eventually("all are judged", || {
            guard.metric("findings_total", &["exit-dropped"]) >= 19.0 * 5000.0
        });
        unread
    });
}
