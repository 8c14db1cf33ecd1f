//! A client's request at the authorization endpoint.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::LoginServer;
use crate::access::authorizations::{Terms, hash};
use crate::net::urls::web_url;

/// It has to fit in a cookie while the person is at the provider.
const MAX_STATE: usize = 1024;

#[derive(Deserialize, Serialize)]
pub(crate) struct AuthorizeRequest {
    pub(crate) terms: Terms,
    /// The host of its metadata document, which is all that vouches for its name.
    pub(crate) publisher: Option<String>,
    state: Option<String>,
}

pub(crate) struct RequestError {
    pub(crate) reason: String,
    /// The address that tells the client, if it is the client's own.
    pub(crate) answer: Option<String>,
}

impl LoginServer {
    /// `field` gives a parameter that came once, and `has` says whether it came at all.
    pub(crate) async fn read_request<'a>(
        &self,
        field: impl Fn(&str) -> Option<&'a str>,
        has: impl Fn(&str) -> bool,
    ) -> Result<AuthorizeRequest, RequestError> {
        let request = self.of_client(field("client_id"), field("redirect_uri"), has("redirect_uri")).await;
        let mut request = request.map_err(|error| RequestError { reason: format!("{error:#}"), answer: None })?;
        request.state = field("state").filter(|state| state.len() <= MAX_STATE).map(Into::into);
        let is_challenge = |text: &&str| text.len() == 43 && field("code_challenge_method") == Some("S256");
        let resource = if has("resource") { field("resource") } else { Some(&*self.issuer) };
        let (error, reason) =
            match (field("code_challenge").filter(is_challenge), resource.and_then(|it| self.resources.own(it))) {
                _ if field("response_type") != Some("code") => {
                    ("unsupported_response_type", "response_type must be code")
                }
                _ if request.state.is_none() && has("state") => {
                    ("invalid_request", "state must come once, in 1024 bytes")
                }
                (None, _) => ("invalid_request", "it needs a code_challenge, with the code_challenge_method S256"),
                (_, None) => ("invalid_target", "resource is not an endpoint of this bridge"),
                (Some(challenge), Some(resource)) => {
                    (request.terms.challenge, request.terms.resource) = (challenge.into(), resource);
                    return Ok(request);
                }
            };
        let answer = request.answer(&self.issuer, &[("error", error), ("error_description", reason)]);
        Err(RequestError { reason: reason.into(), answer: Some(answer) })
    }

    async fn of_client(&self, id: Option<&str>, uri: Option<&str>, has_uri: bool) -> Result<AuthorizeRequest> {
        let id = id.context("it needs one client_id")?;
        let client = self.clients.find(id).await.context("the client is not known")?;
        let only = client.redirect_uris.first().filter(|_| !has_uri && client.redirect_uris.len() == 1);
        let redirect_uri = uri.or(only.map(String::as_str)).context("it needs one redirect_uri")?.to_owned();
        ensure!(client.has(&redirect_uri), "the client has not registered this redirect_uri");
        let (challenge, resource, state) = Default::default();
        let terms = Terms { client: hash(id), client_name: client.name, redirect_uri, challenge, resource };
        Ok(AuthorizeRequest { terms, publisher: web_url(id).map(|url| url.authority().into()), state })
    }
}

impl AuthorizeRequest {
    pub(crate) fn redirect(&self) -> Url {
        self.terms.redirect_uri.parse().expect("it was checked")
    }

    /// The address that takes these parameters to the client.
    pub(crate) fn answer(&self, issuer: &str, parameters: &[(&str, &str)]) -> String {
        let (mut url, state) = (self.redirect(), self.state.iter().map(|state| ("state", state)));
        url.query_pairs_mut().extend_pairs(parameters).extend_pairs(state).append_pair("iss", issuer);
        url.into()
    }
}
