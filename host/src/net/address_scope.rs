//! How near to us an address is.

use std::net::IpAddr;

use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::urls::{is_loopback, literal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AddressScope {
    /// This machine, and its link, where clouds keep a machine's own credentials.
    Machine,
    Private,
    Public,
}

impl AddressScope {
    pub(crate) fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => match address.octets() {
                [0 | 127, ..] | [169, 254, ..] => Self::Machine,
                [10, ..] | [172, 16..32, ..] | [192, 168, ..] | [100, 64..128, ..] | [224..=255, ..] => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(address) => match address.segments() {
                [0, ..] | [0xfe80..0xfec0, ..] => Self::Machine,
                // NAT64 leads to the IPv4 address at the end.
                [0x64, 0xff9b, ..] => Self::of(IpAddr::V4((address.to_bits() as u32).into())),
                [0xfc00..=0xffff, ..] => Self::Private,
                _ => Self::Public,
            },
        }
    }

    /// Of the server that the user named. A name can change its address between two look-ups, and
    /// `peer` may be a proxy, so the farther of the two counts.
    pub(crate) async fn of_server(url: &Url, peer: Option<IpAddr>) -> Self {
        if is_loopback(url) {
            return Self::Machine;
        }
        let by_name = addresses(url).await.into_iter().map(Self::of).max();
        by_name.unwrap_or(Self::Public).max(peer.map_or(Self::Public, Self::of))
    }
}

/// None if the name is unknown here, though a proxy may know it.
pub(crate) async fn addresses(url: &Url) -> Vec<IpAddr> {
    let Some(name) = url.domain() else { return literal(url).into_iter().collect() };
    tokio::net::lookup_host((name, 0)).await.into_iter().flatten().map(|address| address.ip()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_judged_however_it_is_written() {
        let machine = "127.0.0.1 2130706433 0x7f.1 0.0.0.0 169.254.0.1 [::1] [::] [::ffff:127.0.0.1] [fe80::1]";
        let private = "10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 [fd00::1] [::ffff:a00:1] [64:ff9b::a00:1]";
        let public = "192.0.2.1 172.32.0.1 [2001:db8::1] [64:ff9b::c000:201]";
        for (hosts, address_scope) in
            [(machine, AddressScope::Machine), (private, AddressScope::Private), (public, AddressScope::Public)]
        {
            for host in hosts.split(' ') {
                let url = Url::parse(&format!("https://{host}/")).unwrap();
                assert_eq!(literal(&url).map(AddressScope::of), Some(address_scope), "{host}");
            }
        }
    }
}
