//! A proxy that gives a server on loopback the round trip of one in another zone.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// Starts a proxy to `server` that adds about `round_trip`, and gives its URL. It ends with the process.
/// It uses threads, since tokio's timers have a grain of a millisecond.
pub fn start(server: String, round_trip: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let url = format!("redis://{}", listener.local_addr().expect("an address"));
    spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&server).expect("the server");
            let copy = |it: &TcpStream| it.try_clone().expect("a socket");
            relay(copy(&client), copy(&server), Duration::ZERO);
            relay(server, client, round_trip);
        }
    });
    url
}

fn relay(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    to.set_nodelay(true).expect("a socket");
    let (on_its_way, arriving) = channel::<(Instant, Vec<u8>)>();
    spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            _ = on_its_way.send((Instant::now() + delay, buffer[..len].to_vec()));
        }
    });
    spawn(move || {
        for (due, bytes) in arriving {
            sleep(due.saturating_duration_since(Instant::now()));
            _ = to.write_all(&bytes);
        }
        _ = to.shutdown(Shutdown::Both);
    });
}
