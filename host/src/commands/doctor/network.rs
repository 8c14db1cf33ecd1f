//! What lies below MCP: the name, the connection and TLS.

use std::error::Error;
use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::report::Report;
use crate::config::target::Target;
use crate::net::client::causes;
use crate::net::{tls, urls};

/// So that a silent handshake is told from a silent server.
const REPLY_MARGIN: Duration = Duration::from_millis(200);

pub(super) async fn check(target: &Target, time_limit: Duration, report: &mut Report) -> Result<()> {
    let url = &target.url;
    if let Some(name) = url.domain() {
        match timeout(time_limit, lookup_host((name, 0))).await.map_err(Into::into).flatten() {
            Ok(found) => {
                let addresses: Vec<String> = found.take(3).map(|address| address.ip().to_string()).collect();
                report.pass("name", format!("{name} is {}", addresses.join(", ")));
            }
            Err(_) if has_proxy() => report.pass("name", format!("{name} is unknown here, and left to the proxy")),
            Err(error) => {
                report.fail("name", format!("{name}: {error}"), "check the URL's spelling, and your network or VPN");
                return Ok(());
            }
        }
    }
    // Any reply will do, and this request can neither change anything nor give a credential away.
    let client = target.client(url)?.connect_timeout(time_limit).timeout(time_limit + REPLY_MARGIN).build()?;
    let origin = url.origin().ascii_serialization();
    let failure = client.request(Method::OPTIONS, urls::bare(url)).send().await.err();
    let is_no_http = |cause: &(dyn Error + 'static)| cause.downcast_ref().is_some_and(hyper::Error::is_parse);
    if url.scheme() == "http" && failure.iter().flat_map(|error| causes(error)).any(is_no_http) {
        let advice = "if the server speaks TLS, begin the URL with https://; or else check the URL's port";
        report.fail("connection", format!("{origin} does not answer in HTTP"), advice);
        return Ok(());
    }
    let failure = failure.filter(reqwest::Error::is_connect);
    let tls = failure.iter().flat_map(|error| causes(error)).find_map(|cause| cause.downcast_ref::<rustls::Error>());
    match (&failure, tls) {
        (Some(error), None) => {
            let cause = causes(error).last().map(ToString::to_string).unwrap_or_default();
            let advice =
                "check that the server is running, and the URL's port, a firewall, and HTTPS_PROXY or HTTP_PROXY";
            report.fail("connection", format!("{origin}: {cause}"), advice);
            return Ok(());
        }
        _ => report.pass("connection", origin),
    }
    match tls {
        Some(error) => report.fail("tls", error.to_string(), tls::advice(error)),
        None if url.scheme() == "https" => report.pass("tls", "the certificate is trusted"),
        None => report.pass("tls", "not used"),
    }
    Ok(())
}

fn has_proxy() -> bool {
    let is_proxy = |name: &str| ["http_proxy", "https_proxy", "all_proxy"].contains(&name.to_lowercase().as_str());
    std::env::vars_os().any(|(name, value)| name.to_str().is_some_and(is_proxy) && !value.is_empty())
}
