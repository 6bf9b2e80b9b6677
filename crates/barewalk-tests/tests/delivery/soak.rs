//! Both ends are killed at random, and the link between them fails.

use std::{
    fs,
    io::Write,
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU16, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use barewalk_tests::{
    Launch, Value, scratch,
    servers::{Collector, Message},
};

use crate::support::*;

const REPORTS: u32 = 10_000;

/// Cuts one request in 100 half way, and loses as many answers.
fn relay(client: &TcpStream, port: u16, cuts: &AtomicU64, rng: &mut fastrand::Rng) -> Option<()> {
    let server = TcpStream::connect(("127.0.0.1", port)).ok()?;
    let pass = |from: &TcpStream, mut to: &TcpStream, is_cut: bool| {
        let Message { head, body } = Message::read(from)?;
        let head = head.replace("post ", "POST ").replace("http/1.1", "HTTP/1.1");
        let bytes = [head.as_bytes(), &body].concat();
        cuts.fetch_add(is_cut.into(), SeqCst);
        to.write_all(&bytes[..bytes.len() / if is_cut { 8 } else { 1 }]).ok().filter(|()| !is_cut)
    };
    loop {
        pass(client, &server, rng.u8(..100) == 0)?;
        pass(&server, client, rng.u8(..100) == 0)?;
    }
}

#[test]
fn ten_thousand_reports_each_arrive_once() {
    let (reports, kept, mut rng) = (scratch(), scratch(), fastrand::Rng::with_seed(1));
    (0..REPORTS).for_each(|number| save(reports.path(), number, &made_up(number)));
    let (link, port, cuts) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(AtomicU16::new(0)),
        Arc::new(AtomicU64::new(0)),
    );
    let dsn = format!("http://k@{}/1", link.local_addr().unwrap());
    let shared = (Arc::clone(&port), Arc::clone(&cuts));
    thread::spawn(move || {
        for (client, seed) in link.incoming().flatten().zip(0..) {
            let (port, cuts) = shared.clone();
            thread::spawn(move || {
                relay(&client, port.load(SeqCst), &cuts, &mut fastrand::Rng::with_seed(seed))
            });
        }
    });
    let (mut collector, mut sender, mut kills) =
        (None, send_command(&dsn, reports.path()).start(), 0);
    for turn in 0.. {
        assert!(turn < 2000, "{sender:?}");
        let running =
            collector.get_or_insert_with(|| Collector::start(barewalk(), kept.path(), &[]));
        port.store(running.port, SeqCst);
        thread::sleep(Duration::from_millis(rng.u64(..800)));
        let (ending, choice) = (sender.child.try_wait().unwrap(), rng.u8(..8));
        match ending {
            Some(status) if status.success() => break,
            None if choice > 1 => {}
            None if choice == 1 => (collector, kills) = (None, kills + 1),
            _ => {
                kills += u32::from(ending.is_none());
                sender = send_command(&dsn, reports.path()).start();
            }
        }
    }
    println!("{kills} kills, {} cuts", cuts.load(SeqCst));
    assert!(kills > 0 && cuts.load(SeqCst) > 100);
    let arrived = files(kept.path(), "json").into_iter().map(|file| fs::read(file).unwrap());
    assert!(
        arrived
            .map(|it| serde_json::from_slice::<Value>(&it).unwrap())
            .eq((0..REPORTS).map(made_up))
    );
}
