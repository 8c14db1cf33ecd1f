//! From a server's refusal to its authorization server (RFC 9728).

use anyhow::{Context, Result, bail};
use reqwest::Url;
use serde_json::Value;

use super::challenge::Challenge;
use super::http::{OAuthHttp, TransientError, TransientKind};
use super::provider::{Provider, texts};
use super::record::StoredLogin;
use crate::config::oauth::{IssuerSource, OAuthOptions, ResourceChoice};
use crate::net::address_scope::AddressScope;
use crate::net::issuer::{is_same_issuer, metadata_urls};
use crate::net::urls::bare;

const MAX_ISSUERS: usize = 4;

#[derive(Default)]
pub(super) struct Discovery {
    /// What tokens are asked for.
    pub(super) resource: Option<String>,
    /// Whether the server is its own issuer, as under 2025-03-26, which had no `resource` parameter.
    pub(super) is_resource_optional: bool,
    pub(super) scopes: Vec<String>,
    pub(super) provider: Provider,
    /// Whether nothing but a 401 suggests OAuth.
    pub(super) is_guess: bool,
}

/// The server's metadata.
#[derive(Default)]
struct ResourceMetadata {
    names: Vec<String>,
    issuers: Vec<String>,
    scopes: Vec<String>,
}

/// The first document that would do, and the first thing that went wrong before it.
struct Search<T> {
    found: Option<T>,
    error: Option<anyhow::Error>,
}

/// None if nothing suggests that the server uses OAuth. Of several issuers, that of `known` is preferred.
pub(super) async fn discover(
    http: &OAuthHttp<'_>,
    options: &OAuthOptions,
    challenge: &Challenge,
    known: Option<&StoredLogin>,
) -> Result<Option<Discovery>> {
    let is_skipped = matches!(options.issuer_source, IssuerSource::Endpoints { authorization: None, .. });
    let metadata = if is_skipped { None } else { find_resource(http, challenge, known).await? };
    let (has_metadata, ResourceMetadata { names, issuers, scopes }) =
        (metadata.is_some(), metadata.unwrap_or_default());
    let resource = match &options.resource {
        ResourceChoice::Discovered if !is_skipped => Some(choose_resource(names, &http.target.url)?),
        choice => choice.given().cloned(),
    };
    let given = given_provider(http, options).await?;
    let is_own_issuer = given.is_none() && issuers.is_empty();
    let provider = match given {
        Some(provider) => provider,
        None if is_own_issuer => own_provider(http, options).await?,
        None => listed_provider(http, options, issuers, known).await?,
    };
    let is_guess = is_own_issuer && !has_metadata && !provider.is_published;
    let is_resource_optional = is_own_issuer && !has_metadata && options.resource.given().is_none();
    let found = Discovery { resource, is_resource_optional, scopes, provider, is_guess };
    Ok((!is_guess || challenge.may_want_token).then_some(found))
}

impl Discovery {
    /// Whether `login` was made at this issuer, for this resource.
    pub(super) fn led_to(&self, login: &StoredLogin) -> bool {
        is_same_issuer(&login.issuer.id, &self.provider.issuer.id)
            && (login.resource == self.resource || (self.is_resource_optional && login.resource.is_none()))
    }
}

async fn find_resource(
    http: &OAuthHttp<'_>,
    challenge: &Challenge,
    known: Option<&StoredLogin>,
) -> Result<Option<ResourceMetadata>> {
    let server = &http.target.url;
    let root = server.origin().ascii_serialization() + "/.well-known/oauth-protected-resource";
    let named = challenge.resource_metadata.as_ref();
    let named = named.map(|url| server.join(url).map_or_else(|_| url.clone(), String::from));
    let by_path = format!("{root}{}", server.path().trim_end_matches('/'));
    let by_query = server.query().map(|query| format!("{by_path}?{query}"));
    let urls = named.into_iter().chain([by_path]).chain(by_query).chain([root]).collect();
    let read = |metadata: &Value| {
        let list = |name: &str| texts(&metadata[name]).unwrap_or_default();
        Ok(ResourceMetadata {
            names: list("resource"),
            issuers: list("authorization_servers"),
            scopes: list("scopes_supported"),
        })
    };
    let search = Search::run(http, urls, ["resource", "authorization_servers"], read).await;
    // Another resource would mean another login.
    let wanted = known.and_then(|login| login.resource.as_ref());
    let is_other = search.found.as_ref().zip(wanted).is_some_and(|(found, wanted)| !found.names.contains(wanted));
    match search.error {
        Some(error) if is_other && error.is::<TransientError>() => Err(error),
        _ => search.into_result(),
    }
}

/// The nearest of the names that the server goes by.
fn choose_resource(names: Vec<String>, server: &Url) -> Result<String> {
    match (names.iter().filter(|name| covers(name, server)).max_by_key(|name| name.len()), names.first()) {
        (Some(name), _) => Ok(name.clone()),
        (None, None) => Ok(bare(server)),
        (None, Some(name)) => bail!(
            "the server asks for a token for {name:.200}, which is another resource; \
             if that is right, name it with --resource, or send none with --disable-resource-parameter"
        ),
    }
}

async fn given_provider(http: &OAuthHttp<'_>, options: &OAuthOptions) -> Result<Option<Provider>> {
    match &options.issuer_source {
        IssuerSource::Server => Ok(None),
        IssuerSource::Metadata(url) => {
            let metadata = OAuthHttp { address_scope: AddressScope::Machine, ..*http }.document(url.as_str()).await?;
            let metadata = metadata.with_context(|| format!("{} holds no OAuth metadata", bare(url)))?;
            Provider::read(&metadata, metadata["issuer"].as_str().unwrap_or(url.as_str()), None).map(Some)
        }
        IssuerSource::Endpoints { authorization, token } => {
            let origin = authorization.as_ref().unwrap_or(token).origin().ascii_serialization();
            let issuer = options.client.as_ref().and_then(|client| client.issuer.as_ref()).unwrap_or(&origin);
            Ok(Some(Provider::at(issuer, authorization.as_ref(), token)))
        }
    }
}

/// Under 2025-03-26 a server is its own issuer. Some keep their metadata under their path.
async fn own_provider(http: &OAuthHttp<'_>, options: &OAuthOptions) -> Result<Provider> {
    let mut issuers = vec![http.target.url.origin().ascii_serialization(), bare(&http.target.url)];
    issuers.dedup();
    for issuer in &issuers {
        if let Some(provider) = find_provider(http, options, issuer, metadata_urls(&Url::parse(issuer)?)).await? {
            return Ok(provider);
        }
    }
    Provider::by_default(&issuers[0])
}

async fn listed_provider(
    http: &OAuthHttp<'_>,
    options: &OAuthOptions,
    mut issuers: Vec<String>,
    known: Option<&StoredLogin>,
) -> Result<Provider> {
    let is_known = |issuer: &str| known.is_some_and(|known| is_same_issuer(issuer, &known.issuer.id));
    issuers.sort_by_key(|issuer| !is_known(issuer));
    let mut first_error = None;
    for issuer in issuers.iter().take(MAX_ISSUERS) {
        let found = async {
            let url = http.check_url(issuer).await?;
            // Some answer only at the root, whatever their path.
            let urls = [metadata_urls(&url), metadata_urls(&url.join("/")?)].concat();
            find_provider(http, options, issuer, urls).await
        };
        match found.await {
            Ok(Some(provider)) => return Ok(provider),
            Ok(None) => {}
            // Another issuer would mean another login.
            Err(error) if error.is::<TransientError>() && is_known(issuer) => return Err(error),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    first_error.map_or_else(|| Provider::by_default(&issuers[0]), Err)
}

pub(super) async fn find_provider(
    http: &OAuthHttp<'_>,
    options: &OAuthOptions,
    issuer: &str,
    urls: Vec<String>,
) -> Result<Option<Provider>> {
    let read = |metadata: &Value| Provider::read(metadata, issuer, options.allowed_issuer.as_deref());
    Search::run(http, urls, ["issuer", "token_endpoint"], read).await.into_result()
}

impl<T> Search<T> {
    /// Some servers answer every path with JSON, so a document counts only if it has one of `keys`.
    async fn run(
        http: &OAuthHttp<'_>,
        mut urls: Vec<String>,
        keys: [&str; 2],
        read: impl Fn(&Value) -> Result<T>,
    ) -> Self {
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let mut first_error = None;
        while let Some(url) = urls.first().cloned() {
            urls.retain(|other| *other != url);
            let document = http.document(&url).await;
            let document = document.map(|found| found.filter(|found| keys.iter().any(|key| found.get(key).is_some())));
            match document.and_then(|document| document.as_ref().map(&read).transpose()) {
                Ok(None) => {}
                Ok(found) => return Self { found, error: first_error },
                Err(error) => {
                    if TransientError::kind_of(&error) == Some(TransientKind::Unreachable) {
                        urls.retain(|other| origin(other) != origin(&url));
                    }
                    first_error.get_or_insert(error);
                }
            }
        }
        Self { found: None, error: first_error }
    }

    fn into_result(self) -> Result<Option<T>> {
        match self {
            Self { found: None, error: Some(error) } => Err(error),
            Self { found, .. } => Ok(found),
        }
    }
}

/// Otherwise a server could have us fetch it a token that is good at another.
fn covers(resource: &str, server: &Url) -> bool {
    let folder = |url: &Url| url.path().trim_end_matches('/').to_owned() + "/";
    Url::parse(resource).is_ok_and(|url| url.origin() == server.origin() && folder(server).starts_with(&folder(&url)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_the_urls_under_it() {
        let server = Url::parse("https://example.com/team/mcp?key=1").unwrap();
        for resource in ["https://example.com", "https://EXAMPLE.com:443/team/", "https://example.com/team/mcp/"] {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in ["https://example.com/te", "https://example.com/other", "https://example.com:8", "urn:a", ""] {
            assert!(!covers(resource, &server), "{resource}");
        }
    }
}
