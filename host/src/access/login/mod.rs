//! `--login`: the bridge as the authorization server of its own endpoints. The pages and the HTTP are in `inbound`.

mod clients;
mod documents;
mod provider;
mod request;
mod token_endpoint;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clients::Clients;
use provider::Provider;
pub(crate) use request::{AuthorizeRequest, RequestError};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
pub(crate) use token_endpoint::OAuthError;
use tracing::{info, warn};

use super::authorizations::{self, Authorizations, Person};
use super::tokens::{Issuer, Resources, TokenValidator};
use super::{Caller, Callers, Subject};
use crate::config::listener::TokenPolicy;
use crate::config::login::LoginOptions;
use crate::os::clock::now_seconds;
use crate::os::random;
use crate::store::Store;
use crate::telemetry::activity;

pub(crate) const AUTHORIZE_PATH: &str = "/oauth/authorize";
pub(crate) const CALLBACK_PATH: &str = "/oauth/callback";
const SESSIONS: &str = "sessions";
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) struct LoginServer {
    /// Our origin.
    pub(crate) issuer: String,
    pub(crate) store: Store,
    pub(crate) takes_keys: bool,
    pub(crate) provider: Option<Provider>,
    authorizations: Arc<Authorizations>,
    clients: Clients,
    resources: Resources,
    callers: Arc<Callers>,
}

impl LoginServer {
    pub(crate) fn start(
        options: &LoginOptions,
        store: Store,
        resources: Resources,
        callers: Arc<Callers>,
    ) -> Result<Self> {
        let issuer = resources.origin();
        let redirect = format!("{issuer}{CALLBACK_PATH}");
        options.provider.iter().for_each(|it| info!("{} must know the redirect URI {redirect}", it.issuer));
        tokio::spawn(keep_sweeping(store.clone()));
        Ok(Self {
            provider: options.provider.clone().map(|it| Provider::start(it, redirect.parse()?)).transpose()?,
            authorizations: Authorizations::new(store.clone(), options).into(),
            clients: Clients::new(store.clone(), options),
            takes_keys: options.takes_keys,
            issuer,
            store,
            resources,
            callers,
        })
    }

    /// What admits the tokens that it issues.
    pub(crate) fn validator(&self, policy: TokenPolicy) -> TokenValidator {
        let provider = self.provider.as_ref().map(|provider| provider.options.issuer.clone());
        let issuer = Issuer::Own { authorizations: self.authorizations.clone(), provider };
        TokenValidator::new(TokenPolicy { issuer: self.issuer.clone(), ..policy }, self.resources.clone(), issuer)
    }

    /// By RFC 8414.
    pub(crate) fn metadata(&self) -> Value {
        let at = |path: &str| format!("{}{path}", self.issuer);
        json!({
            "issuer": self.issuer,
            "authorization_endpoint": at(AUTHORIZE_PATH),
            "token_endpoint": at("/oauth/token"),
            "registration_endpoint": at("/oauth/register"),
            "revocation_endpoint": at("/oauth/revoke"),
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": clients::AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": clients::AUTH_METHODS,
            "authorization_response_iss_parameter_supported": true,
            "client_id_metadata_document_supported": true,
        })
    }

    /// By RFC 7591.
    pub(crate) fn register(&self, body: &[u8]) -> Result<Value, OAuthError> {
        let metadata = serde_json::from_slice(body).map_err(Into::into);
        metadata.and_then(|metadata| self.clients.register(&metadata)).map_err(|error| {
            let is_about_uri = error.is::<clients::BadRedirect>();
            OAuthError::new(if is_about_uri { "invalid_redirect_uri" } else { "invalid_client_metadata" }, error)
        })
    }

    pub(crate) fn key_holder(&self, key: &str) -> Option<Person> {
        let caller = self.callers.key_holder(&Sha256::digest(key.trim()).into())?;
        let subject = Subject { id: caller.id, name: caller.name.clone(), groups: Vec::new(), issued: now_seconds() };
        Some(Person { subject, provider: None })
    }

    /// None if the person's key has been revoked, or the provider is another by now.
    pub(crate) fn caller(&self, person: &Person) -> Option<Arc<Caller>> {
        let provider = self.provider.as_ref().map(|provider| &provider.options.issuer);
        person.is_of(provider).then(|| self.callers.admit(&person.subject, now_seconds()))?
    }

    /// Gives the secret for a browser's cookie. A person's groups may not fit in one.
    pub(crate) async fn open_session(&self, person: &Person, lifetime: Duration) -> Result<String> {
        let (secret, person, expiry) = (random::secret(), person.clone(), now_seconds() + lifetime.as_secs());
        let slot = self.store.slot(SESSIONS, &secret);
        self.store.exclusively(move || slot.write(&person, expiry)).await.map(|()| secret)
    }

    pub(crate) fn session_holder(&self, secret: &str) -> Option<Arc<Caller>> {
        self.caller(&self.store.slot(SESSIONS, &secret).read().ok()??)
    }

    pub(crate) async fn close_session(&self, secret: &str) -> Result<()> {
        let slot = self.store.slot(SESSIONS, &secret);
        self.store.exclusively(move || slot.remove()).await
    }

    /// Gives the address that takes the code to the client.
    pub(crate) async fn allow(&self, request: &AuthorizeRequest, person: Person) -> Result<String> {
        let (caller, client) = (person.subject.name.clone(), &request.terms.client_name);
        self.clients.note_used(&request.terms.client).await?;
        let code = self.authorizations.create(person, request.terms.clone()).await?;
        info!("{caller} has logged in with {client:?}");
        activity::event("login", json!({ "caller": caller, "client": client, "outcome": "ok" }));
        Ok(request.answer(&self.issuer, &[("code", &code)]))
    }
}

async fn keep_sweeping(store: Store) {
    loop {
        for kind in [authorizations::KIND, clients::KIND, SESSIONS] {
            _ = store.sweep(kind).await.inspect_err(|error| warn!("cannot delete expired logins: {error:#}"));
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
