//! Joins a tree's socket to the proxy.
//!
//! Landlock refuses the proxy's port like any other, so the tree cannot reach that port on another host. We
//! connect its socket ourselves, to a listener that lasts for this one connection, so nobody else can use the proxy.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, SocketType};

use super::listener::{Listener, Notification, Reply};
use crate::sandbox::events::{Refusal, SandboxEvent};
use crate::sandbox::grants::{PROXY_ADDRESS, Sandbox};

/// Only a socket that was set up to fail takes any time.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(1);
const DNS_PORT: u16 = 53;

pub(super) fn handle(sandbox: &Sandbox, listener: &Listener, call: &Notification) -> (Reply, Option<SandboxEvent>) {
    let Some(asked) = destination(call) else { return (Reply::Continue, None) };
    let address = SocketAddr::new(asked.ip().to_canonical(), asked.port());
    if address == PROXY_ADDRESS.into() && sandbox.has_proxy() {
        return match join(listener, call, asked.ip()) {
            Ok(stream) => (Reply::Succeed, Some(SandboxEvent::ProxyConnection(stream))),
            Err(error) => (Reply::Fail(error.raw_os_error().unwrap_or(libc::ECONNREFUSED)), None),
        };
    }
    // A resolver connects datagram sockets to port 0, to learn which addresses have a route.
    let is_refused = !sandbox.ports.contains(&address.port()) && ![0, DNS_PORT].contains(&address.port());
    (Reply::Continue, is_refused.then_some(SandboxEvent::Refused(Refusal::Direct(address))))
}

/// From a `sockaddr_in` or a `sockaddr_in6`.
fn destination(call: &Notification) -> Option<SocketAddr> {
    let mut buffer = [0; 24];
    let bytes = call.read(1, &mut buffer).ok()?;
    let host: IpAddr = match u16::from_ne_bytes(*bytes.first_chunk()?).into() {
        libc::AF_INET => <[u8; 4]>::try_from(bytes.get(4..8)?).ok()?.into(),
        libc::AF_INET6 => <[u8; 16]>::try_from(bytes.get(8..24)?).ok()?.into(),
        _ => return None,
    };
    Some(SocketAddr::new(host, u16::from_be_bytes([bytes[2], bytes[3]])))
}

/// `loopback` is in the socket's own family.
fn join(listener: &Listener, call: &Notification, loopback: IpAddr) -> io::Result<TcpStream> {
    let socket = call.descriptor(0)?;
    if !listener.is_waiting(call) || sockopt::socket_type(&socket)? != SocketType::STREAM {
        return Err(Errno::ACCESS.into());
    }
    let acceptor = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    sockopt::set_socket_timeout(&acceptor, Timeout::Recv, Some(ACCEPT_TIMEOUT))?;
    match net::connect(&socket, &SocketAddr::new(loopback, acceptor.local_addr()?.port())) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => return Err(error.into()),
    }
    let theirs = TcpStream::from(socket).local_addr()?;
    loop {
        let (stream, peer) = acceptor.accept()?;
        if (peer.ip(), peer.port()) == (theirs.ip().to_canonical(), theirs.port()) {
            return Ok(stream);
        }
    }
}
