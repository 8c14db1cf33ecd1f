//! The clients that ask for a login: registered ones (RFC 7591), and those whose id is the URL of a document.
//!
//! A registration is sealed into its own client id. So anybody may make any number, and nothing is stored of one
//! until a person has allowed it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::documents::Documents;
use crate::access::authorizations::hash;
use crate::config::login::LoginOptions;
use crate::net::urls::{is_loopback, is_secure, web_url};
use crate::os::clock::now_seconds;
use crate::os::random;
use crate::store::Store;

pub(super) const KIND: &str = "clients";
pub(super) const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];
const MAX_NAME: usize = 100;
const MAX_URI: usize = 512;
/// Of all that a registration holds, since its id must fit in a URL.
const MAX_URIS_LENGTH: usize = 2048;
/// After the last login with it.
const USED_SECONDS: u64 = 365 * 24 * 3600;
/// A browser would run these, or show them as our own page.
const BROWSER_SCHEMES: &str = "about blob data file filesystem ftp http javascript vbscript view-source ws wss";

pub(super) struct Clients {
    store: Store,
    documents: Documents,
    timeout: Duration,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Client {
    #[serde(rename = "n")]
    pub(super) name: String,
    #[serde(rename = "r")]
    pub(super) redirect_uris: Vec<String>,
    /// Its hash.
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct BadRedirect(String);

impl Clients {
    pub(super) fn new(store: Store, options: &LoginOptions) -> Self {
        Self { store, documents: Documents::new(options.allows_private_clients), timeout: options.registration_timeout }
    }

    /// The answer to a request to register.
    pub(super) fn register(&self, metadata: &Value) -> Result<Value> {
        let mut client = Client::read(metadata)?;
        let length = client.redirect_uris.iter().map(|uri| uri.len() + 3).sum::<usize>();
        ensure!(length <= MAX_URIS_LENGTH, BadRedirect(format!("together they have over {MAX_URIS_LENGTH} bytes")));
        // RFC 7591 has Basic as the default, but clients that name no method send no secret.
        let method = metadata["token_endpoint_auth_method"].as_str().unwrap_or("none");
        ensure!(
            AUTH_METHODS.contains(&method),
            "token_endpoint_auth_method must be one of {}",
            AUTH_METHODS.join(", ")
        );
        let (secret, now) = ((method != "none").then(random::secret), now_seconds());
        client.secret = secret.as_deref().map(hash);
        let mut answer = json!({
            "client_id": self.store.seal.close(KIND, &client, now + self.timeout.as_secs() + 1),
            "client_id_issued_at": now,
            "client_name": client.name,
            "redirect_uris": client.redirect_uris,
            "token_endpoint_auth_method": method,
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
        });
        if let Some(secret) = secret {
            (answer["client_secret"], answer["client_secret_expires_at"]) = (json!(secret), json!(0));
        }
        // Clients ask for what comes back here.
        metadata.get("scope").filter(|it| it.is_string()).into_iter().for_each(|it| answer["scope"] = it.clone());
        Ok(answer)
    }

    pub(super) async fn find(&self, id: &str) -> Result<Client> {
        let Some(url) = web_url(id) else { return self.registered(id) };
        let metadata =
            self.documents.fetch(id, &url, self.is_used(id)?).await.context("its metadata document cannot be used")?;
        ensure!(metadata["client_id"] == id, "its metadata document is about another client_id");
        let methods = [&metadata["token_endpoint_auth_method"], &metadata["token_endpoint_auth_methods_supported"]];
        let is_public = methods[0].is_null()
            || methods[0] == "none"
            || methods[1].as_array().is_some_and(|it| it.contains(&json!("none")));
        ensure!(is_public, "its metadata document must allow the token_endpoint_auth_method none");
        Client::read(&metadata)
    }

    /// One with a document has no secret, and PKCE alone proves it.
    pub(super) fn authenticate(&self, id: &str, secret: Option<&str>) -> Result<()> {
        let expected = if web_url(id).is_some() { None } else { self.registered(id)?.secret };
        ensure!(expected.is_none() || expected == secret.map(hash), "its secret is wrong or missing");
        Ok(())
    }

    /// `client` is the hash of an id.
    pub(super) async fn note_used(&self, client: &str) -> Result<()> {
        let slot = self.store.slot(KIND, &client);
        self.store.exclusively(move || slot.write(&true, now_seconds() + USED_SECONDS)).await
    }

    fn is_used(&self, id: &str) -> Result<bool> {
        Ok(self.store.slot(KIND, &hash(id)).read()?.unwrap_or_default())
    }

    fn registered(&self, id: &str) -> Result<Client> {
        let (expiry, client) = self.store.seal.open_with_expiry(KIND, id).context("it is not registered here")?;
        let is_current = expiry > now_seconds() || self.is_used(id)?;
        if is_current { Ok(client) } else { bail!("its registration has expired, and it must register again") }
    }
}

impl Client {
    fn read(metadata: &Value) -> Result<Self> {
        let uris = Vec::<String>::deserialize(&metadata["redirect_uris"]).ok().filter(|uris| !uris.is_empty());
        let redirect_uris = uris.ok_or_else(|| anyhow!(BadRedirect("redirect_uris must be a list of URIs".into())))?;
        if let Some(uri) = redirect_uris.iter().find(|uri| !is_fit(uri)) {
            let rule = format!("must be https, loopback or an app's, with no fragment and up to {MAX_URI} bytes");
            bail!(BadRedirect(format!("the redirect URI {uri:.100} {rule}")));
        }
        let name = metadata["client_name"].as_str().map(str::trim).filter(|name| !name.is_empty());
        let name = name.unwrap_or("A client with no name").chars().take(MAX_NAME).collect();
        Ok(Self { name, redirect_uris, secret: None })
    }

    /// Letter for letter, except that an app on the person's machine takes whichever port is free (RFC 8252).
    pub(super) fn has(&self, uri: &str) -> bool {
        let is_same = |own: &String| own == uri || without_port(own).is_some_and(|own| Some(own) == without_port(uri));
        is_fit(uri) && self.redirect_uris.iter().any(is_same)
    }
}

fn is_fit(uri: &str) -> bool {
    let is_plain = uri.len() <= MAX_URI && uri.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\\".contains(&byte));
    let is_of_app = |url: &Url| BROWSER_SCHEMES.split(' ').all(|scheme| scheme != url.scheme());
    is_plain && Url::parse(uri).is_ok_and(|url| !url.authority().contains('@') && (is_secure(&url) || is_of_app(&url)))
}

/// What stands before and after the port of a loopback URI.
fn without_port(uri: &str) -> Option<(String, &str)> {
    let url = web_url(uri).filter(is_loopback)?;
    let start = format!("{}://{}", url.scheme(), url.host_str()?);
    let rest = uri.strip_prefix(&start)?;
    Some((start, rest.strip_prefix(':').map_or(rest, |port| port.trim_start_matches(|it: char| it.is_ascii_digit()))))
}
