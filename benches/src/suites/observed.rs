//! What the audit, the metrics and spans cost a call.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};

use crate::contenders::Direction;
use crate::http::{Connection, Message};
use crate::process::scratch;
use crate::report::{Goal, Scorecard, Unit, print_heading};
use crate::rig::{Peers, Rig, rates};
use crate::sampling::Effort;

static EXPORTED_BYTES: AtomicUsize = AtomicUsize::new(0);

pub async fn run(effort: Effort) -> Result<()> {
    let (plain, audit) = (Direction::Serve.our_command(), scratch() + "/audit.jsonl");
    std::fs::create_dir_all(scratch())?;
    let audited = plain.replace(" -- ", &format!(" --audit {audit} --metrics -- "));
    let traced = format!("env OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={} {plain}", start_collector()?);
    let mut rigs = Vec::new();
    for command in [plain, &audited, &traced] {
        rigs.push(Rig::start(command, Peers::default()).await?);
    }
    let rates = rates(&mut rigs, effort.with_rounds(5 * effort.rounds)).await?;
    let written = std::fs::metadata(&audit)?.len();
    drop(rigs);
    std::fs::remove_file(audit)?;
    ensure!(written > 1000 && EXPORTED_BYTES.load(Relaxed) > 1000, "the calls were not audited, or not traced");

    let mut card = Scorecard::new();
    card.add("Calls a second, not observed", Unit::Count, rates[0], Goal::None);
    card.add("With the audit and metrics", Unit::Ratio, rates[1] / rates[0], Goal::AtLeast(0.9));
    card.add("With a span for each call", Unit::Ratio, rates[2] / rates[0], Goal::AtLeast(0.8));
    print_heading("Audit, metrics and spans");
    card.print();
    Ok(())
}

/// It reads what it is sent, and decodes nothing. Gives its URL.
fn start_collector() -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}/v1/traces", listener.local_addr()?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || runtime.block_on(collect(listener)));
    Ok(url)
}

async fn collect(listener: TcpListener) -> Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, mut export) = (tokio::net::TcpListener::from_std(listener)?, Message::default());
    loop {
        let mut connection = Connection::new(listener.accept().await?.0)?;
        while connection.receive(&mut export).await.is_ok() {
            EXPORTED_BYTES.fetch_add(export.body.len(), Relaxed);
            connection.send("HTTP/1.1 200 OK\r\n", b"", None).await?;
        }
    }
}
