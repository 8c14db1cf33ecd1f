//! The flags of an OAuth login, under `connect`, `login` and `logout`.

mod documents;
mod redirect;

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use anyhow::{Context, Result, ensure};
use clap::Args;
use documents::{client, object, text};
use redirect::CallbackFlags;
use reqwest::Url;

use super::remote::RemoteFlags;
use super::units::{self, Seconds};
use crate::config::oauth::{Flow, IssuerSource, OAuthClient, OAuthOptions, Preset, ResourceChoice};
use crate::config::target::Target;
use crate::config::usage;
use crate::net::urls::{is_secure, web_url};

/// Each login makes its own.
const RESERVED_PARAMS: [&str; 6] =
    ["client_id", "redirect_uri", "response_type", "state", "code_challenge", "code_challenge_method"];

#[derive(Args, Default)]
#[command(next_help_heading = "OAuth")]
pub(super) struct OAuthFlags {
    /// Keep this login under a name, apart from other logins to the same server
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    account: Option<String>,
    /// Log in by entering a code on another device, if this one has no browser
    #[arg(long)]
    device_code: bool,
    /// Log in with the client credentials grant, which needs no person or browser
    #[arg(long, requires = "static_oauth_client_info", conflicts_with = "device_code", hide_short_help = true)]
    client_credentials: bool,
    /// The scopes to ask for, separated by spaces [default: what the server names]
    #[arg(long, value_name = "SCOPES", hide_short_help = true)]
    scope: Option<String>,
    /// The resource to ask a token for (RFC 8707) [default: what the server names]
    #[arg(long, value_name = "URI", hide_short_help = true)]
    resource: Option<String>,
    /// Send no resource parameter, for an authorization server that refuses it
    #[arg(long, hide_short_help = true)]
    disable_resource_parameter: bool,
    /// Add a query parameter to the URL of the login page; repeatable
    #[arg(long, value_name = "NAME=VALUE", hide_short_help = true)]
    authorize_param: Vec<String>,
    /// Send the server the ID token instead of the access token
    #[arg(long, hide_short_help = true)]
    use_id_token: bool,
    /// Use an OAuth client that you have registered: {"client_id": …, "client_secret": "${NAME}"}
    #[arg(long, value_name = "JSON|@FILE", hide_short_help = true)]
    static_oauth_client_info: Option<String>,
    /// Fields to send when the bridge registers itself as an OAuth client
    #[arg(long, value_name = "JSON|@FILE", hide_short_help = true)]
    static_oauth_client_metadata: Option<String>,
    /// Use this client ID metadata document, if the authorization server supports them
    #[arg(long, value_name = "URL", hide_short_help = true)]
    client_metadata_url: Option<String>,
    /// The token endpoint for --client-credentials; the bridge then skips discovery
    #[arg(long, value_name = "URL", requires = "client_credentials", hide_short_help = true)]
    token_endpoint: Option<String>,
    /// Read the authorization server's metadata from this URL, whichever one the MCP server names
    #[arg(long, value_name = "URL", conflicts_with = "token_endpoint", hide_short_help = true)]
    issuer_metadata_url: Option<String>,
    #[command(flatten)]
    callback: CallbackFlags,
    /// Send the browser to this page after the login
    #[arg(long, value_name = "URL", hide_short_help = true)]
    auth_success_url: Option<String>,
    /// How long a login may take [default: 600]
    #[arg(long, value_name = "TIME", value_parser = units::period, hide_short_help = true)]
    auth_timeout: Option<Seconds>,
    /// Allow a server on the internet to name an authorization server on a private network
    #[arg(long, hide_short_help = true)]
    allow_private_issuer: bool,
    /// Accept this issuer in the authorization server's metadata, although the MCP server names another
    #[arg(long, value_name = "ISSUER", hide_short_help = true)]
    allow_issuer: Option<String>,
    /// Allow logging in and sending tokens over plain http; only for a network that you trust
    #[arg(long, action = clap::ArgAction::Count, hide_short_help = true)]
    allow_http: u8,
}

impl OAuthFlags {
    /// Whether the user expects a login.
    pub(super) fn is_used(&self) -> bool {
        let texts = [&self.account, &self.scope, &self.resource, &self.client_metadata_url];
        let documents = [&self.static_oauth_client_info, &self.static_oauth_client_metadata];
        self.device_code || texts.into_iter().chain(documents).any(Option::is_some)
    }

    /// The host in the redirect URI.
    pub(super) fn set_callback_host(&mut self, host: &str) {
        self.callback.host = Some(host.into());
    }

    /// `typed_url` is the target's as the user wrote it, and `port` is one that followed it. Flags beat `preset`.
    pub(super) fn options_for(
        &self,
        target: &Target,
        remote: &RemoteFlags,
        typed_url: &str,
        port: Option<NonZeroU16>,
        preset: &Preset,
    ) -> Result<OAuthOptions> {
        let options = self.interpret(target, preset).and_then(|options| {
            let redirect = self.callback.redirect(&options, preset, port, typed_url, &remote.typed_headers())?;
            Ok(OAuthOptions { redirect, ..options })
        });
        options.map_err(|error| usage(format!("{error:#}")))
    }

    fn interpret(&self, target: &Target, preset: &Preset) -> Result<OAuthOptions> {
        ensure!(
            !(self.is_used() && target.has_authorization()),
            "the OAuth flags cannot be used with an Authorization of your own (--auth, --header, or a user in the URL)"
        );
        let resource = match self.resource.as_ref().or(preset.resource.as_ref()).map(|text| text.trim()) {
            _ if self.disable_resource_parameter => ResourceChoice::Omitted,
            // As mcp-remote means it.
            Some("") => ResourceChoice::Omitted,
            Some(text) => ResourceChoice::Given(text.into()),
            None => ResourceChoice::Discovered,
        };
        let is_resource = |text: &String| Url::parse(text).is_ok_and(|url| url.fragment().is_none());
        ensure!(resource.given().is_none_or(is_resource), "--resource must be a URI such as https://example.com/mcp");
        let is_document =
            |text: &String| Url::parse(text).is_ok_and(|url| url.scheme() == "https" && url.path() != "/");
        ensure!(
            self.client_metadata_url.iter().all(is_document),
            "--client-metadata-url must be an https URL with a path"
        );
        let metadata = self.static_oauth_client_metadata.as_deref().map(object);
        let metadata = metadata.transpose().context("--static-oauth-client-metadata")?.unwrap_or_default();
        let scope = text(&metadata, "scope").context("--static-oauth-client-metadata")?;
        let preset_scope = Some(preset.scopes.join(" ")).filter(|scope| !scope.trim().is_empty());
        let flow = match (self.client_credentials, self.device_code) {
            (true, _) => Flow::ClientCredentials,
            (_, true) => Flow::Device,
            _ => Flow::Browser,
        };
        let defaults = OAuthOptions::default();
        Ok(OAuthOptions {
            flow,
            account: self.account.clone(),
            resource,
            scope: self.scope.clone().or(scope).or(preset_scope),
            client: self.client(preset)?,
            client_metadata_url: self.client_metadata_url.clone(),
            client_metadata: metadata,
            authorize_params: self.authorize_params(preset)?,
            uses_id_token: self.use_id_token,
            success_url: self.success_url()?,
            issuer_source: self.issuer_source(preset)?,
            allowed_issuer: self.allow_issuer.clone(),
            allows_private_issuer: self.allow_private_issuer,
            allows_http: self.allow_http > 0,
            timeout: self.auth_timeout.map_or(defaults.timeout, |timeout| timeout.0),
            ..defaults
        })
    }

    fn client(&self, preset: &Preset) -> Result<Option<OAuthClient>> {
        let given = self.static_oauth_client_info.as_deref().map(|text| client(object(text)?));
        let given = given.transpose().context("--static-oauth-client-info")?;
        let listed = preset.client_id.clone().filter(|id| !id.is_empty() && self.client_metadata_url.is_none());
        let listed = listed.map(|client_id| OAuthClient {
            client_id,
            client_secret: preset.client_secret.clone().filter(|secret| !secret.is_empty()),
            redirect_uris: preset.redirect_uri.clone().map(|uri| vec![uri]),
            ..OAuthClient::default()
        });
        let client = given.or(listed);
        let can_authenticate = |client: &OAuthClient| client.client_secret.is_some() || client.key.is_some();
        ensure!(
            !self.client_credentials || client.as_ref().is_some_and(can_authenticate),
            "--client-credentials needs a `client_secret` or a `private_key_pem` in --static-oauth-client-info"
        );
        Ok(client)
    }

    fn authorize_params(&self, preset: &Preset) -> Result<BTreeMap<String, String>> {
        let mut params = BTreeMap::from_iter(preset.authorize_params.iter().cloned());
        for param in &self.authorize_param {
            let pair = param.split_once('=').filter(|(name, _)| !name.trim().is_empty());
            let (name, value) = pair.context("--authorize-param must look like NAME=VALUE")?;
            params.insert(name.trim().into(), value.into());
        }
        for name in RESERVED_PARAMS {
            ensure!(!params.contains_key(name), "--authorize-param cannot set {name}, which the login itself sets");
        }
        Ok(params)
    }

    fn success_url(&self) -> Result<Option<Url>> {
        let url = self.auth_success_url.as_ref().map(|text| self.url("--auth-success-url", text)).transpose()?;
        ensure!(url.iter().all(|url| url.query().is_none()), "--auth-success-url must have no query");
        Ok(url)
    }

    fn issuer_source(&self, preset: &Preset) -> Result<IssuerSource> {
        Ok(match (&self.token_endpoint, &self.issuer_metadata_url, preset) {
            (Some(token), ..) => {
                IssuerSource::Endpoints { authorization: None, token: self.url("--token-endpoint", token)? }
            }
            (_, Some(url), _) => IssuerSource::Metadata(self.url("--issuer-metadata-url", url)?),
            (.., Preset { metadata_url: Some(url), .. }) => {
                IssuerSource::Metadata(self.url("the URL of the issuer's metadata", url)?)
            }
            (.., Preset { authorization_url: Some(page), token_url: Some(token), .. }) => IssuerSource::Endpoints {
                authorization: Some(self.url("the authorization URL", page)?),
                token: self.url("the token URL", token)?,
            },
            _ => IssuerSource::Server,
        })
    }

    fn url(&self, name: &str, text: &str) -> Result<Url> {
        let url = web_url(text).filter(|url| is_secure(url) || self.allow_http > 0);
        let url = url.with_context(|| format!("{name} must be https, or http on loopback or with --allow-http"))?;
        ensure!(!url.authority().contains('@') && url.fragment().is_none(), "{name} must have no user or fragment");
        Ok(url)
    }
}
