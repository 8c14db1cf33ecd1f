//! Who we are to an authorization server: registered beforehand, by a metadata URL, or on the spot.

use anyhow::Result;
use oauth2::RedirectUrl;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::provider::{Provider, lists};
use super::web::Web;
use super::{Flow, Options, SigningKey};

pub(super) const NONE: &str = "none";
pub(super) const POST: &str = "client_secret_post";
const BASIC: &str = "client_secret_basic";
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

/// With the names of RFC 7591.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Client {
    pub(crate) client_id: String,
    pub(crate) client_secret: Option<String>,
    pub(crate) token_endpoint_auth_method: Option<String>,
    pub(crate) redirect_uris: Option<Vec<String>>,
    /// The only one that may see these credentials.
    #[serde(skip)]
    pub(crate) issuer: Option<String>,
    #[serde(skip)]
    pub(crate) key: Option<SigningKey>,
}

/// The authorization server would not register us.
#[derive(Debug, thiserror::Error)]
#[error(
    "the authorization server did not register us: {0}; \
         register a client there, and give it with --static-oauth-client-info"
)]
pub(super) struct NotRegistered(String);

impl Client {
    /// The client that needs no registration, if there is one.
    pub(super) fn given(options: &Options, provider: &Provider) -> Option<Self> {
        let by_url = options.client_metadata_url.clone();
        let by_url = by_url.filter(|_| provider.takes_metadata_documents);
        let client = options.client.clone().or(by_url.map(|client_id| Self { client_id, ..Self::default() }))?;
        Some(client.settled(provider, options.client_metadata.get("token_endpoint_auth_method")))
    }

    pub(super) async fn register(
        web: &Web<'_>,
        options: &Options,
        provider: &Provider,
        redirect: Option<&Url>,
        scopes: &[String],
    ) -> Result<Self> {
        let endpoint = provider.registration_endpoint.as_ref();
        let endpoint = endpoint.ok_or_else(|| NotRegistered("it has no dynamic registration".into()))?;
        let methods = &provider.token_endpoint_auth_methods_supported;
        let method = [NONE, POST, BASIC].into_iter().find(|method| lists(methods, method)).unwrap_or(NONE);
        let grant = if options.flow == Flow::Device { DEVICE_GRANT } else { "authorization_code" };
        let mut full = json!({
            "client_name": "mcp-bridge",
            "software_version": env!("CARGO_PKG_VERSION"),
            "application_type": "native",
            "token_endpoint_auth_method": method,
            "grant_types": [grant, "refresh_token"],
            "response_types": Vec::from_iter(redirect.map(|_| "code")),
        });
        // Some servers allow a client only the scopes and grants that it registered. Others refuse
        // to register scopes, or a grant that they do not list, and get a second, modest request.
        let mut modest = full.clone();
        if !scopes.is_empty() {
            full["scope"] = scopes.join(" ").into();
        }
        if provider.grant_types_supported.is_some() && !lists(&provider.grant_types_supported, "refresh_token") {
            modest["grant_types"] = json!([grant]);
        }
        let mut requests = vec![full, modest];
        requests.dedup();
        let mut complaint = String::new();
        for mut request in requests {
            for (name, value) in options.client_metadata.iter().filter(|(name, _)| *name != "scope") {
                request[name] = value.clone();
            }
            request["redirect_uris"] = json!(Vec::from_iter(redirect.map(Url::as_str)));
            let reply = web.post_json(endpoint, &request).await?;
            complaint = reply.complaint();
            if let Some(json) = reply.json().filter(|json| reply.status.is_success() && json["client_id"].is_string()) {
                let text = |name: &str| json[name].as_str().map(String::from);
                // Some name a method that their own metadata lacks, and then refuse it.
                let is_usable = |method: &String| method == NONE || methods.is_none() || lists(methods, method);
                let client = Self {
                    client_id: text("client_id").unwrap_or_default(),
                    client_secret: text("client_secret"),
                    token_endpoint_auth_method: text("token_endpoint_auth_method").filter(is_usable),
                    redirect_uris: redirect.map(|url| vec![url.to_string()]),
                    ..Self::default()
                };
                let asked = request.get("token_endpoint_auth_method").filter(|method| *method != NONE);
                return Ok(client.settled(provider, asked));
            }
            if reply.status != 400 {
                break;
            }
        }
        Err(NotRegistered(format!("it answered {complaint}")).into())
    }

    /// Issuers compare the text, and a `Url` adds a slash to a bare origin.
    pub(super) fn as_registered(&self, redirect: &Url) -> RedirectUrl {
        let mut registered = self.redirect_uris.iter().flatten().cloned().flat_map(RedirectUrl::new);
        registered.find(|text| text.url() == redirect).unwrap_or_else(|| RedirectUrl::from_url(redirect.clone()))
    }

    /// With a way to authenticate at the token endpoint.
    fn settled(mut self, provider: &Provider, asked: Option<&Value>) -> Self {
        self.client_secret.take_if(|secret| secret.is_empty());
        self.client_secret.iter().for_each(|secret| crate::log::conceal(secret));
        let methods = &provider.token_endpoint_auth_methods_supported;
        let supported = [BASIC, POST, NONE].into_iter().find(|method| lists(methods, method));
        let fallback = if methods.as_ref().is_none_or(Vec::is_empty) { BASIC } else { POST };
        let method = asked.and_then(Value::as_str).or(supported).unwrap_or(fallback);
        self.token_endpoint_auth_method.get_or_insert_with(|| method.into());
        self
    }
}
