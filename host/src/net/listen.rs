//! Listening sockets.

use std::io::{ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use mcp_bridge_common::Backoff;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

const ACCEPT_BACKOFF: Backoff = Backoff::up_to(Duration::from_millis(400));

pub(crate) fn resolve(host: &str) -> Result<Vec<IpAddr>> {
    if host.eq_ignore_ascii_case("localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let mut addresses = (host.trim_matches(['[', ']']), 0)
        .to_socket_addrs()
        .with_context(|| format!("cannot resolve --host {host}"))?;
    Ok(vec![addresses.next().with_context(|| format!("--host {host} has no address"))?.ip()])
}

/// The same port on every address.
pub(crate) fn bind(addresses: &[IpAddr], port: u16) -> Result<Vec<TcpListener>> {
    let context = |address| move || format!("cannot listen on {address}");
    let first = SocketAddr::new(addresses[0], port);
    let mut listeners = vec![listen(first).with_context(context(first))?];
    for address in &addresses[1..] {
        let address = SocketAddr::new(*address, listeners[0].local_addr()?.port());
        match listen(address) {
            Ok(listener) => listeners.push(listener),
            // Somebody else would get the clients that pick this address for `localhost`.
            Err(error) if error.kind() == ErrorKind::AddrInUse && port == 0 => return bind(addresses, 0),
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error).with_context(context(address)),
            Err(_) => {}
        }
    }
    Ok(listeners)
}

/// Waits out failures, which most often mean that we are out of descriptors. Cancel-safe.
pub(crate) async fn accept(listener: &TcpListener, on_error: impl Fn(std::io::Error)) -> (TcpStream, SocketAddr) {
    let mut retries = 0;
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => on_error(error),
        }
        tokio::time::sleep(ACCEPT_BACKOFF.delay(retries, getrandom::u32().unwrap_or_default())).await;
        retries = retries.saturating_add(1);
    }
}

/// Gives the connections that were waiting. Their peers may have sent a request already.
pub(crate) fn close(listener: TcpListener) -> Vec<(TcpStream, SocketAddr)> {
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let waiting = Vec::from_iter(std::iter::from_fn(|| listener.accept().ok()));
    drop(listener);
    let register =
        |stream: std::net::TcpStream| stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream));
    waiting.into_iter().filter_map(|(stream, peer)| Some((register(stream).ok()?, peer))).collect()
}

/// Atomically, since scripts poll for it.
pub(crate) fn write_port_file(path: &Path, port: u16) -> Result<()> {
    let write = || {
        let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
        writeln!(std::fs::File::create_new(&draft)?, "{port}")?;
        std::fs::rename(draft, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let us take over a port that is in use.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}
