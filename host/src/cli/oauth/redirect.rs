//! Where the browser comes back to. By default that is where mcp-remote's users have registered it.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::Url;
use serde_json::{Value, json};

use crate::config::oauth::{OAuthOptions, PortRule, Preset, RedirectUri};
use crate::net::urls::is_loopback;

#[derive(Args, Default)]
pub(super) struct CallbackFlags {
    /// The local port that the browser returns to after the login; you can also give it after the URL [default: derived
    /// from the URL]
    #[arg(long, value_name = "PORT", hide_short_help = true)]
    callback_port: Option<NonZeroU16>,
    /// The path that the browser returns to after the login [default: /oauth/callback]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    callback_path: Option<String>,
    #[arg(skip)]
    pub(super) host: Option<String>,
}

impl CallbackFlags {
    /// `typed_headers` are lines of `Name: value`, with no variable expanded.
    pub(super) fn redirect(
        &self,
        options: &OAuthOptions,
        preset: &Preset,
        bare_port: Option<NonZeroU16>,
        typed_url: &str,
        typed_headers: &[String],
    ) -> Result<RedirectUri> {
        let of_flags = listed(options);
        let of_preset = preset.redirect_uri.as_deref().and_then(loopback_url);
        let is_listed = of_flags.is_some() || of_preset.is_some();
        let preset_port = preset.callback_port.filter(|_| of_flags.is_none() || of_flags == of_preset);
        let mut url = of_flags.or(of_preset).unwrap_or_else(|| RedirectUri::default().url);
        let given = bare_port.or(self.callback_port).or(preset_port).map(u16::from);
        let derived = derived_port(options, typed_url, typed_headers);
        let (port, rule) = match given.or(url.port().filter(|port| *port != 0)) {
            Some(port) => (port, PortRule::Exact),
            // A loopback address that is registered with no port stands for any (RFC 8252).
            None if is_listed => (0, PortRule::Preferred),
            None if options.client.is_none() && options.client_metadata_url.is_none() => (derived, PortRule::Preferred),
            None => (derived, PortRule::Registered { former: derived_port(options, typed_url, &[]) }),
        };
        _ = url.set_port(Some(port));
        if let Some(host) = &self.host {
            let host = host.parse::<Ipv6Addr>().map_or_else(|_| host.clone(), |address| format!("[{address}]"));
            let is_bare = host.ends_with(']') || !host.contains([':', '/']);
            url.set_host(Some(&host)).ok().filter(|()| is_bare).context("--host must be a name or an address")?;
        }
        if let Some(path) = &self.callback_path {
            ensure!(path.starts_with('/') && !path.contains(['?', '#']), "--callback-path must look like /callback");
            url.set_path(path);
        }
        Ok(RedirectUri { url, rule })
    }
}

/// The first of the client's own that we can listen at.
fn listed(options: &OAuthOptions) -> Option<Url> {
    let registered = options.client.iter().flat_map(|client| &client.redirect_uris).flatten();
    let proposed = options.client_metadata.get("redirect_uris").and_then(Value::as_array).into_iter().flatten();
    registered.map(String::as_str).chain(proposed.filter_map(Value::as_str)).find_map(loopback_url)
}

fn loopback_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.scheme() == "http" && is_loopback(url))
}

/// The port that mcp-remote takes for the same line.
fn derived_port(options: &OAuthOptions, typed_url: &str, typed_headers: &[String]) -> u16 {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let headers = typed_headers.iter().filter_map(|line| line.split_once(':')).filter(|(name, _)| is_name(name));
    let headers = headers.map(|(name, value)| (name.into(), value.trim_start().into())).collect();
    let object = |fields: &BTreeMap<String, String>| (!fields.is_empty()).then(|| json!(fields).to_string());
    let parts = [
        Some(typed_url.to_owned()),
        options.resource.given().cloned(),
        object(&options.authorize_params),
        object(&headers),
        options.client_metadata_url.clone(),
    ];
    let digest = md5::compute(Vec::from_iter(parts.into_iter().flatten()).join("|"));
    3335 + u16::from_be_bytes([digest[0], digest[1]]) % 45816
}
