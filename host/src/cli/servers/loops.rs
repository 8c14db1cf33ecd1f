//! An entry that leads to this bridge's own endpoint, as it does once the editor is pointed at the bridge.

use std::net::{IpAddr, UdpSocket};

use reqwest::Url;

use crate::config::listener::ListenerOptions;
use crate::config::server_list::{EntryTransport, is_bridge};
use crate::net::urls::web_url;

/// They take a server's URL as an argument.
const OTHER_BRIDGES: [&str; 3] = ["mcp-remote", "supergateway", "mcp-proxy"];

pub(super) const CAUSE: &str = "its URL points to this bridge itself";

/// `own_paths` are those of the endpoints that lie outside `/servers/`.
pub(super) fn leads_here(
    transport: &EntryTransport,
    front: &ListenerOptions,
    public_hosts: &[String],
    own_paths: &[&str],
) -> bool {
    let is_here = |url: &String| {
        web_url(url).is_some_and(|url| is_our_socket(&url, front) || is_public(&url, front, public_hosts, own_paths))
    };
    match transport {
        EntryTransport::Endpoint(endpoint) => is_here(&endpoint.url),
        EntryTransport::Program(program) => {
            let is_other = |word: &String| OTHER_BRIDGES.iter().any(|name| word.contains(name));
            (is_bridge(&program.command) || program.command.iter().any(is_other)) && program.command.iter().any(is_here)
        }
    }
}

/// A name is looked up only where the port is ours.
fn is_our_socket(url: &Url, front: &ListenerOptions) -> bool {
    let is_ours = |address: IpAddr| {
        front.addresses.iter().any(|&ours| match ours {
            // Only an address of this machine can be bound.
            _ if ours.is_unspecified() => {
                (ours.is_ipv6() || address.is_ipv4()) && UdpSocket::bind((address, 0)).is_ok()
            }
            _ => ours == address || ours.is_loopback() && address.is_unspecified(),
        })
    };
    url.port_or_known_default() == Some(front.port)
        && url.socket_addrs(|| None).is_ok_and(|found| found.iter().any(|socket| is_ours(socket.ip().to_canonical())))
}

/// Other servers may share the name, on another port or below another path.
fn is_public(url: &Url, front: &ListenerOptions, public_hosts: &[String], own_paths: &[&str]) -> bool {
    let is_named = |name: &String| {
        let Some(public) = web_url(name).or_else(|| web_url(&format!("{}://{name}", url.scheme()))) else {
            return false;
        };
        let [theirs, ours] = [url, &public].map(|url| url.host_str().map(|host| host.trim_end_matches('.')));
        theirs == ours && (url.port() == public.port() || url.port() == Some(front.port))
    };
    let path = url.path().trim_end_matches('/');
    public_hosts.iter().any(is_named) && (path.starts_with("/servers/") || own_paths.contains(&path))
}
