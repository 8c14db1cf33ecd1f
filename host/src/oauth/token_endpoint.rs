//! Carries the OAuth library's requests to one URL, and puts the replies of real servers into the form that it reads.

use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::BoxFuture;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use oauth2::url::form_urlencoded::Serializer;
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::http::{HttpReply, OAuthHttp};
use super::issuer_error::IssuerError;
use super::provider::Issuer;
use crate::config::oauth::OAuthClient;

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// For a device code that comes with no lifetime.
const DEVICE_CODE_SECONDS: u32 = 1800;

pub(super) struct TokenEndpoint<'a> {
    http: &'a OAuthHttp<'a>,
    issuer: &'a Issuer,
    client: &'a OAuthClient,
    resource: Option<&'a str>,
    url: &'a str,
    /// The last reply, or what went wrong. The library keeps too little of either.
    last: Mutex<(StatusCode, Result<Value>)>,
}

/// All that the library is told of a failure.
#[derive(Debug, thiserror::Error)]
#[error("the request failed")]
pub(super) struct RequestFailed;

impl<'a> TokenEndpoint<'a> {
    pub(super) fn new(
        http: &'a OAuthHttp<'a>,
        issuer: &'a Issuer,
        client: &'a OAuthClient,
        resource: Option<&'a str>,
        url: &'a str,
    ) -> Self {
        Self { http, issuer, client, resource, url, last: (StatusCode::OK, Ok(Value::Null)).into() }
    }

    pub(super) fn status(&self) -> StatusCode {
        self.last().0
    }

    /// The library's own error may quote the reply, and that may hold a token.
    pub(super) fn explain<T, E>(&self, outcome: Result<T, E>) -> Result<T> {
        let invalid = || anyhow!("the reply of {:.200} is invalid", self.url);
        outcome.map_err(|_| self.take_last().err().unwrap_or_else(invalid))
    }

    /// The whole of a reply that the library has accepted.
    pub(super) fn reply<T, E>(&self, outcome: Result<T, E>) -> Result<Value> {
        self.explain(outcome)?;
        self.take_last()
    }

    fn take_last(&self) -> Result<Value> {
        std::mem::replace(&mut self.last().1, Ok(Value::Null))
    }

    fn last(&self) -> MutexGuard<'_, (StatusCode, Result<Value>)> {
        self.last.lock().expect("no holder panics")
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let (head, body) = request.into_parts();
        let reply = self.post(head.headers, self.form(body)?).await?;
        let mut json = fields(&reply);
        let status = match reply.status {
            _ if json["error"].is_string() && json.get("access_token").is_none() => StatusCode::BAD_REQUEST,
            StatusCode::CREATED => StatusCode::OK,
            status => status,
        };
        // A firewall's page says nothing of our credentials.
        let is_refusal = matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED)
            && !matches!(json["error"].as_str(), Some("temporarily_unavailable" | "server_error"));
        let outcome = match status {
            StatusCode::OK => Ok(json.clone()),
            _ if is_refusal => Err(IssuerError { reason: reply.reason() }.into()),
            _ => Err(reply.transient_error()),
        };
        *self.last() = (status, outcome);
        // Servers send scopes as a list, and leave out the type.
        (json["scope"], json["token_type"]) = (Value::Null, "bearer".into());
        let mut response = HttpResponse::new(json.to_string().into());
        *response.status_mut() = status;
        Ok(response)
    }

    /// The library's, with what it does not know of.
    fn form(&self, body: Vec<u8>) -> Result<String> {
        let mut form = Serializer::for_suffix(String::from_utf8(body)?, 0);
        form.extend_pairs(self.resource.map(|resource| ("resource", resource)));
        if let Some(key) = &self.client.key {
            let assertion = key.assertion(&self.client.client_id, self.issuer.name())?;
            form.extend_pairs([("client_assertion_type", JWT_BEARER), ("client_assertion", &assertion)]);
        }
        Ok(form.finish())
    }

    /// Servers disagree on Basic. Some do not undo its percent-encoding, and some want `client_id` beside it.
    async fn post(&self, headers: HeaderMap, form: String) -> Result<HttpReply> {
        let reply = self.http.post(self.url, headers.clone(), form.clone().into()).await?;
        if !headers.contains_key(AUTHORIZATION) || !may_refuse_client(&reply) {
            return Ok(reply);
        }
        let OAuthClient { client_id, client_secret, .. } = self.client;
        let raw = BASE64_STANDARD.encode(format!("{client_id}:{}", client_secret.as_deref().unwrap_or_default()));
        let mut unencoded = headers.clone();
        unencoded.insert(AUTHORIZATION, HeaderValue::try_from(format!("Basic {raw}"))?);
        let with_id = Serializer::for_suffix(form.clone(), 0).append_pair("client_id", client_id).finish();
        for (headers, form) in
            (unencoded != headers).then_some((unencoded, form)).into_iter().chain([(headers, with_id)])
        {
            let other = self.http.post(self.url, headers, form.into()).await?;
            if !may_refuse_client(&other) {
                return Ok(other);
            }
        }
        Ok(reply)
    }
}

impl<'c> AsyncHttpClient<'c> for TokenEndpoint<'_> {
    type Error = RequestFailed;
    type Future = BoxFuture<'c, Result<HttpResponse, RequestFailed>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            self.send(request).await.map_err(|error| {
                self.last().1 = Err(error);
                RequestFailed
            })
        })
    }
}

fn may_refuse_client(reply: &HttpReply) -> bool {
    let json = reply.json().unwrap_or_default();
    match json["error"].as_str() {
        Some(error) => ["invalid_client", "unauthorized_client", "invalid_request"].contains(&error),
        None => reply.status == StatusCode::UNAUTHORIZED,
    }
}

fn fields(reply: &HttpReply) -> Value {
    let mut json = reply.json().filter(Value::is_object).unwrap_or_else(|| json!({}));
    // Slack puts a user's token here.
    if !json["access_token"].is_string() && json["authed_user"]["access_token"].is_string() {
        json = json["authed_user"].take();
    }
    // Numbers come as texts, too.
    for name in ["expires_in", "interval"] {
        let number = json[name].as_f64().or_else(|| json[name].as_str()?.parse().ok());
        json[name] = json!(number.map(|number| number as u32));
    }
    if json["device_code"].is_string() && json["expires_in"].is_null() {
        json["expires_in"] = DEVICE_CODE_SECONDS.into();
    }
    json
}
