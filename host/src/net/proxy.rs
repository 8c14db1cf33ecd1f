//! The proxy that the environment names, and the hosts that go without it.
//! The forms of `no_proxy` are curl's and Node's.

use std::net::IpAddr;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use ipnet::IpNet;
use reqwest::{Proxy, Url};

use super::urls;

const SOCKS_PORT: u16 = 1080;

/// None if the environment names no proxy.
pub(super) fn from_environment() -> Option<Proxy> {
    for_scheme("http").or_else(|| for_scheme("https"))?;
    Some(Proxy::custom(for_url))
}

/// The same choice, in hyper's form.
pub(super) fn intercept(url: &Url) -> Option<Intercept> {
    let matcher = Matcher::builder().all(String::from(for_url(url)?)).build();
    matcher.intercept(&url.origin().ascii_serialization().parse().ok()?)
}

fn for_url(url: &Url) -> Option<Url> {
    let exceptions = Vec::from_iter(values("no_proxy")).join(",").to_ascii_lowercase();
    let named = for_scheme(url.scheme()).filter(|_| !is_exempt(&exceptions, url))?;
    let mut proxy = Url::parse(&if named.contains("://") { named } else { format!("http://{named}") }).ok()?;
    if proxy.scheme().starts_with("socks") && proxy.port().is_none() {
        _ = proxy.set_port(Some(SOCKS_PORT));
    }
    Some(proxy)
}

pub(super) fn for_scheme(scheme: &str) -> Option<String> {
    // Under CGI, a request's `Proxy` header arrives as HTTP_PROXY.
    let is_cgi = std::env::var_os("REQUEST_METHOD").is_some();
    values(&format!("{scheme}_proxy")).chain(values("all_proxy")).next().filter(|_| !is_cgi)
}

fn values(name: &str) -> impl Iterator<Item = String> {
    let values = [name.to_ascii_uppercase(), name.to_owned()].into_iter().flat_map(std::env::var);
    values.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_exempt(exceptions: &str, url: &Url) -> bool {
    exceptions.split([',', ' ', '\t', '\n']).any(|entry| {
        let (hosts, port) = split_port(entry);
        let has_host = match urls::literal(url) {
            _ if hosts == "*" => true,
            Some(address) => has_address(hosts, address).unwrap_or(false),
            None => has_name(hosts, url.domain().unwrap_or_default()),
        };
        has_host && port.is_none_or(|port| port.parse().ok() == url.port_or_known_default())
    })
}

/// An IPv6 address has a port only after brackets.
fn split_port(entry: &str) -> (&str, Option<&str>) {
    let split = entry.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
    let (host, port) = split.map_or((entry, None), |(host, port)| (host, Some(port)));
    (host.trim_matches(['[', ']']), port)
}

/// `corp.test` and `.corp.test` stand for that name and those below it, and `*.corp.test` for those below.
fn has_name(pattern: &str, name: &str) -> bool {
    let domain = pattern.trim_start_matches('*').trim_matches('.');
    let rest = name.trim_end_matches('.').strip_suffix(domain).filter(|_| !domain.is_empty());
    rest.is_some_and(|rest| rest.ends_with('.') || (rest.is_empty() && !pattern.starts_with("*.")))
}

/// `ADDRESS`, `ADDRESS/BITS` or `FIRST-LAST`.
fn has_address(pattern: &str, address: IpAddr) -> Option<bool> {
    let parse = |text: &str| text.parse::<IpAddr>().ok().filter(|other| other.is_ipv4() == address.is_ipv4());
    if pattern.contains('/') {
        return Some(pattern.parse::<IpNet>().ok()?.contains(&address));
    }
    let (first, last) = pattern.split_once('-').unwrap_or((pattern, pattern));
    Some((parse(first)?..=parse(last)?).contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_takes_its_hosts_and_no_others() {
        for (exceptions, taken, left) in [
            ("*", "a.test 10.0.0.1 [::2]", ""),
            ("", "", "a.test 10.0.0.1"),
            ("corp.test", "corp.test a.b.corp.test:81 corp.test.", "mycorp.test corp.test.org"),
            (".corp.test", "corp.test a.corp.test", "mycorp.test"),
            ("*.corp.test", "a.corp.test", "corp.test mycorp.test"),
            ("a.test:8080, b.test:80 c.test", "a.test:8080 b.test c.test", "a.test b.test:81"),
            ("10.0.0.1,10.0.0.2:81", "10.0.0.1:9 10.0.0.2:81", "10.0.0.2 110.0.0.1"),
            ("10.1.0.0/16,fd00::/8", "10.1.255.1 [fd12::1]", "10.2.0.1 [fe00::1]"),
            ("10.0.0.5-10.0.0.20", "10.0.0.5 10.0.0.20", "10.0.0.4 10.0.0.100"),
            ("::2,[::3],[::4]:81", "[::2] [::3]:9 [::4]:81", "[::4] [::5]"),
            ("0.0.0.0/0,.,a.test:x", "10.0.0.1", "[::2] a.test"),
        ] {
            let is_taken = |host| is_exempt(exceptions, &Url::parse(&format!("http://{host}")).unwrap());
            assert!(taken.split_whitespace().all(is_taken), "{exceptions}");
            assert!(!left.split_whitespace().any(is_taken), "{exceptions}");
        }
    }
}
