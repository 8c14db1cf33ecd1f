//! Gets us a client: registered beforehand, by a metadata URL, or on the spot.

use anyhow::Result;
use reqwest::Url;
use serde_json::{Value, json};

use super::http::OAuthHttp;
use super::provider::{Provider, lists};
use crate::config::oauth::{Flow, OAuthClient, OAuthOptions};
use crate::telemetry::redaction;

pub(super) const NONE: &str = "none";
pub(super) const POST: &str = "client_secret_post";
const BASIC: &str = "client_secret_basic";
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

/// The authorization server would not register us.
#[derive(Debug, thiserror::Error)]
#[error(
    "the authorization server did not register the bridge as a client: {0}; \
         register a client there, and give it with --static-oauth-client-info"
)]
pub(super) struct NotRegistered(String);

/// The client that needs no registration, if there is one.
pub(super) fn given_client(options: &OAuthOptions, provider: &Provider) -> Option<OAuthClient> {
    let by_url = options.client_metadata_url.clone();
    let by_url = by_url.filter(|_| provider.takes_metadata_documents);
    let client =
        options.client.clone().or(by_url.map(|client_id| OAuthClient { client_id, ..OAuthClient::default() }))?;
    Some(with_auth_method(client, provider, options.client_metadata.get("token_endpoint_auth_method")))
}

pub(super) async fn register(
    http: &OAuthHttp<'_>,
    options: &OAuthOptions,
    provider: &Provider,
    redirect: Option<&Url>,
    scopes: &[String],
) -> Result<OAuthClient> {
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
    let mut minimal = full.clone();
    if !scopes.is_empty() {
        full["scope"] = scopes.join(" ").into();
    }
    if provider.grant_types_supported.is_some() && !lists(&provider.grant_types_supported, "refresh_token") {
        minimal["grant_types"] = json!([grant]);
    }
    let mut requests = vec![full, minimal];
    requests.dedup();
    let mut reason = String::new();
    for mut request in requests {
        for (name, value) in options.client_metadata.iter().filter(|(name, _)| *name != "scope") {
            request[name] = value.clone();
        }
        request["redirect_uris"] = json!(Vec::from_iter(redirect.map(Url::as_str)));
        let reply = http.post_json(endpoint, &request).await?;
        reason = reply.reason();
        if let Some(json) = reply.json().filter(|json| reply.status.is_success() && json["client_id"].is_string()) {
            let text = |name: &str| json[name].as_str().map(String::from);
            // Some name a method that their own metadata lacks, and then refuse it.
            let is_usable = |method: &String| method == NONE || methods.is_none() || lists(methods, method);
            let client = OAuthClient {
                client_id: text("client_id").unwrap_or_default(),
                client_secret: text("client_secret"),
                token_endpoint_auth_method: text("token_endpoint_auth_method").filter(is_usable),
                redirect_uris: redirect.map(|url| vec![url.to_string()]),
                ..OAuthClient::default()
            };
            let asked = request.get("token_endpoint_auth_method").filter(|method| *method != NONE);
            return Ok(with_auth_method(client, provider, asked));
        }
        if reply.status != 400 {
            break;
        }
    }
    Err(NotRegistered(format!("it answered {reason}")).into())
}

/// With a way to authenticate at the token endpoint.
fn with_auth_method(mut client: OAuthClient, provider: &Provider, asked: Option<&Value>) -> OAuthClient {
    client.client_secret.take_if(|secret| secret.is_empty());
    client.client_secret.iter().for_each(|secret| redaction::add_secret(secret));
    let methods = &provider.token_endpoint_auth_methods_supported;
    let supported = [BASIC, POST, NONE].into_iter().find(|method| lists(methods, method));
    let fallback = if methods.as_ref().is_none_or(Vec::is_empty) { BASIC } else { POST };
    let method = asked.and_then(Value::as_str).or(supported).unwrap_or(fallback);
    client.token_endpoint_auth_method.get_or_insert_with(|| method.into());
    client
}
