//! The flags of an OAuth login, under `connect`, `login` and `logout`.

use std::num::NonZeroU16;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use reqwest::Url;
use serde_json::{Map, Value};

use super::outbound::Outbound;
use super::units::{self, Seconds};
use super::usage;
use crate::auth::{self, Client, Flow, Options, Preset, SigningKey};
use crate::backs::Target;
use crate::{document, urls};

#[derive(Args, Default)]
#[command(next_help_heading = "OAuth")]
pub(super) struct OAuth {
    /// Keep a separate login under this name
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    account: Option<String>,
    /// Log in with a code on another device, where there is no browser
    #[arg(long)]
    device_code: bool,
    /// Log in as the client itself, with no person
    #[arg(long, requires = "static_oauth_client_info", conflicts_with = "device_code", hide_short_help = true)]
    client_credentials: bool,
    /// The scopes to ask for, with spaces between [default: what the server names]
    #[arg(long, value_name = "SCOPES", hide_short_help = true)]
    scope: Option<String>,
    /// What the token is for [default: what the server names]
    #[arg(long, value_name = "URI", hide_short_help = true)]
    resource: Option<String>,
    /// A registered client: {"client_id": …, "client_secret": "${NAME}"}
    #[arg(long, value_name = "JSON|@FILE", hide_short_help = true)]
    static_oauth_client_info: Option<String>,
    /// Fields to set in a dynamic registration
    #[arg(long, value_name = "JSON|@FILE", hide_short_help = true)]
    static_oauth_client_metadata: Option<String>,
    /// A client ID metadata document, for authorization servers that take one
    #[arg(long, value_name = "URL", hide_short_help = true)]
    client_metadata_url: Option<String>,
    /// The port that the browser comes back to; it may also follow the URL [default: a free one]
    #[arg(long, value_name = "PORT", hide_short_help = true)]
    callback_port: Option<NonZeroU16>,
    /// How long a login may take [default: 600]
    #[arg(long, value_name = "TIME", value_parser = units::period, hide_short_help = true)]
    auth_timeout: Option<Seconds>,
    /// Let a public server name an authorization server on a private network
    #[arg(long, hide_short_help = true)]
    allow_private_issuer: bool,
    #[arg(long = "allow-http", action = clap::ArgAction::Count, hide = true)]
    _allow_http: u8,
    #[arg(skip)]
    callback_host: Option<String>,
}

impl OAuth {
    /// Whether the user expects a login.
    pub(super) fn is_used(&self) -> bool {
        let texts = [&self.account, &self.scope, &self.resource, &self.client_metadata_url];
        let documents = [&self.static_oauth_client_info, &self.static_oauth_client_metadata];
        self.device_code || texts.into_iter().chain(documents).any(Option::is_some)
    }

    /// `typed_url` is the target's as the user wrote it, and `port` is one that followed it.
    pub(super) fn options(&self, target: &Target, typed_url: &str, port: Option<NonZeroU16>) -> Result<Options> {
        self.interpret(target, typed_url, port.or(self.callback_port)).map_err(|error| usage(format!("{error:#}")))
    }

    /// The host in the redirect URI.
    pub(super) fn set_callback_host(&mut self, host: &str) {
        self.callback_host = Some(host.into());
    }

    /// The same for an entry of a server list. Flags beat `preset`.
    pub(super) fn options_for(
        &self,
        target: &Target,
        _outbound: &Outbound,
        typed_url: &str,
        port: Option<NonZeroU16>,
        preset: &Preset,
    ) -> Result<Options> {
        let options = self.options(target, typed_url, port)?;
        let client = |client_id| Client { client_id, client_secret: preset.client_secret.clone(), ..Client::default() };
        Ok(Options { client: options.client.or(preset.client_id.clone().map(client)), ..options })
    }

    fn interpret(&self, target: &Target, typed_url: &str, port: Option<NonZeroU16>) -> Result<Options> {
        ensure!(
            !(self.is_used() && target.has_authorization()),
            "the OAuth flags cannot be used with an Authorization of your own (--auth, --header, or a user in the URL)"
        );
        let is_resource = |text: &String| Url::parse(text).is_ok_and(|url| url.fragment().is_none());
        ensure!(self.resource.iter().all(is_resource), "--resource must be a URI such as https://example.com/mcp");
        let is_document =
            |text: &String| Url::parse(text).is_ok_and(|url| url.scheme() == "https" && url.path() != "/");
        ensure!(
            self.client_metadata_url.iter().all(is_document),
            "--client-metadata-url must be an https URL with a path"
        );
        let client = self.static_oauth_client_info.as_deref().map(|text| client(object(text)?));
        let client = client.transpose().context("--static-oauth-client-info")?;
        let metadata = self.static_oauth_client_metadata.as_deref().map(object);
        let metadata = metadata.transpose().context("--static-oauth-client-metadata")?.unwrap_or_default();
        let scope = text(&metadata, "scope").context("--static-oauth-client-metadata")?;
        let flow = match (self.client_credentials, self.device_code) {
            (true, _) => Flow::ClientCredentials,
            (_, true) => Flow::Device,
            _ => Flow::Browser,
        };
        let can_authenticate = |client: &Client| client.client_secret.is_some() || client.key.is_some();
        ensure!(
            flow != Flow::ClientCredentials || client.as_ref().is_some_and(can_authenticate),
            "--client-credentials needs a `client_secret` or a `private_key_pem` in --static-oauth-client-info"
        );
        let defaults = Options::default();
        Ok(Options {
            flow,
            account: self.account.clone(),
            resource: self.resource.clone(),
            scope: self.scope.clone().or(scope),
            redirect: self.redirect(client.as_ref(), &metadata, typed_url, port),
            client,
            client_metadata_url: self.client_metadata_url.clone(),
            client_metadata: metadata,
            allows_private_issuer: self.allow_private_issuer,
            timeout: self.auth_timeout.map_or(defaults.timeout, |timeout| timeout.0),
            ..defaults
        })
    }

    fn redirect(
        &self,
        client: Option<&Client>,
        metadata: &Map<String, Value>,
        typed_url: &str,
        port: Option<NonZeroU16>,
    ) -> Option<Url> {
        let registered = client.and_then(|client| client.redirect_uris.as_ref()).into_iter().flatten();
        let proposed = metadata.get("redirect_uris").and_then(Value::as_array).into_iter().flatten();
        let mut listed = registered.map(String::as_str).chain(proposed.filter_map(Value::as_str)).flat_map(Url::parse);
        let listed = listed.find(|url| url.scheme() == "http" && urls::is_loopback(url));
        let is_fixed = client.is_some() || self.client_metadata_url.is_some();
        match (listed, port) {
            (Some(mut url), port) => {
                // A loopback address that is registered with no port stands for any (RFC 8252).
                _ = url.set_port(port.map(u16::from).or(url.port()).or(Some(0)));
                Some(url)
            }
            (None, Some(port)) => Some(auth::redirect_on(port.into())),
            (None, None) => is_fixed.then(|| auth::redirect_on(self.stable_port(typed_url))),
        }
    }

    /// The port that mcp-remote takes for the same line, which its users have registered.
    fn stable_port(&self, typed_url: &str) -> u16 {
        let parts = [Some(typed_url), self.resource.as_deref(), self.client_metadata_url.as_deref()];
        let digest = md5::compute(Vec::from_iter(parts.into_iter().flatten()).join("|"));
        3335 + u16::from_be_bytes([digest[0], digest[1]]) % 45816
    }
}

fn client(fields: Map<String, Value>) -> Result<Client> {
    let key = text(&fields, "private_key_pem")?.map(|pem| SigningKey::from_pem(&pem, text(&fields, "key_id")?));
    let uris = fields.get("redirect_uris").cloned().unwrap_or_default();
    Ok(Client {
        client_id: text(&fields, "client_id")?.context("`client_id` is missing")?,
        client_secret: text(&fields, "client_secret")?,
        token_endpoint_auth_method: text(&fields, "token_endpoint_auth_method")?,
        redirect_uris: serde_json::from_value(uris).ok().context("`redirect_uris` must be a list of strings")?,
        issuer: text(&fields, "issuer")?,
        key: key.transpose()?,
    })
}

fn text(fields: &Map<String, Value>, name: &str) -> Result<Option<String>> {
    match fields.get(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        Some(_) => bail!("`{name}` must be a string"),
    }
}

/// JSON, or `@` and a file of it. No error here repeats a value, which may be a secret.
fn object(argument: &str) -> Result<Map<String, Value>> {
    let text = match argument.strip_prefix('@') {
        Some(file) => document::object_in_file(&super::home::expand(file))?,
        None => document::object_in_flag(argument)?,
    };
    let fields = serde_json::from_str::<Map<String, Value>>(&text)?.into_iter();
    // `${NAME}` is expanded after parsing, so that a quote in a secret stays a part of it.
    let expand = |(name, value): (String, Value)| match value {
        Value::String(text) => Ok((name.to_lowercase(), super::outbound::expand(&text, "it")?.into())),
        _ => Ok((name.to_lowercase(), value)),
    };
    fields.map(expand).collect()
}
