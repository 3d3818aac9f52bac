//! A TCP relay on loopback, which can break the connections that pass through it.

use std::{
    io::{self, Read},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

pub struct Relay {
    pub address: String,
    clients: Arc<Mutex<Vec<TcpStream>>>,
}

impl Relay {
    /// The first connection whose answers reach `stall_after` bytes goes silent, and stays open.
    pub fn start(target: &str, stall_after: u64) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), target.to_owned());
        let relay = Self { address: listener.local_addr().unwrap().to_string(), clients: Arc::default() };
        let (clients, has_stalled) = (relay.clients.clone(), Arc::new(AtomicBool::new(false)));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&target) else { continue };
                clients.lock().unwrap().push(client.try_clone().unwrap());
                let (from, to, has_stalled) =
                    (client.try_clone().unwrap(), server.try_clone().unwrap(), has_stalled.clone());
                thread::spawn(move || io::copy(&mut &from, &mut &to).and(to.shutdown(Shutdown::Both)));
                thread::spawn(move || {
                    if io::copy(&mut (&server).take(stall_after), &mut &client)? < stall_after
                        || has_stalled.swap(true, Ordering::Relaxed)
                    {
                        io::copy(&mut &server, &mut &client).and(client.shutdown(Shutdown::Both))?;
                    }
                    io::Result::Ok(())
                });
            }
        });
        relay
    }

    pub fn cut(&self) {
        self.clients.lock().unwrap().drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }
}
