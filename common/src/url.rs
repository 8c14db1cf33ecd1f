//! Where a server may send the bridge, by a redirect or an endpoint of its own: nowhere but to itself.
//!
//! The core has no room for a full URL parser, so this takes only URLs that need no escaping.

/// The URL that the user gave for a server.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerUrl {
    origin: String,
    path: String,
    /// A credential.
    query: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UrlError {
    Malformed,
    HasUser,
    OtherOrigin,
}

/// How to reach an origin that is the server's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnOrigin {
    /// At the origin that the user gave.
    AsGiven,
    /// The same host over https, where the user gave http. Both are at their default ports.
    Upgraded,
}

impl ServerUrl {
    pub fn parse(url: &str) -> Result<Self, UrlError> {
        let (origin, rest) = split_origin(url).filter(|_| is_plain(url)).ok_or(UrlError::Malformed)?;
        if origin.contains('@') {
            return Err(UrlError::HasUser);
        }
        let is_http = |origin: &String| origin.starts_with("http://") || origin.starts_with("https://");
        let origin = normalize_origin(origin).filter(is_http).ok_or(UrlError::Malformed)?;
        let (path, query) = split_query(rest);
        Ok(Self { origin, path: if path.is_empty() { "/" } else { path }.into(), query: query.into() })
    }

    /// Without the query.
    pub fn bare(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }

    pub fn query(&self) -> &str {
        &self.query
    }

    /// The whole URL for a reference that the server gave, with our query.
    pub fn resolve(&self, reference: &str) -> Result<String, UrlError> {
        if !is_plain(reference) {
            return Err(UrlError::Malformed);
        }
        let scheme = self.origin.split("//").next().filter(|_| reference.starts_with("//"));
        let reference = format!("{}{reference}", scheme.unwrap_or_default());
        let (named, rest) = split_origin(&reference).map_or((None, &*reference), |(named, rest)| (Some(named), rest));
        let origin = match named.map(|named| own_origin(&self.origin, named)) {
            None | Some(Some(OwnOrigin::AsGiven)) => self.origin.clone(),
            Some(Some(OwnOrigin::Upgraded)) => self.origin.replacen("http", "https", 1),
            Some(None) => return Err(UrlError::OtherOrigin),
        };
        let (path, query) = split_query(rest);
        let base = match path.as_bytes().first() {
            None if named.is_some() => "/",
            None => &self.path,
            Some(b'/') => "",
            Some(_) => self.path.trim_end_matches(|letter| letter != '/'),
        };
        let query = merge_queries(&self.query, query);
        Ok(format!("{origin}{base}{path}{}{query}", if query.is_empty() { "" } else { "?" }))
    }
}

/// None if the origin that the server has `named` is another server's. `given` is the user's, normalized.
pub fn own_origin(given: &str, named: &str) -> Option<OwnOrigin> {
    let named = normalize_origin(named)?;
    match (given.split_once("://")?, named.split_once("://")?) {
        (ours, theirs) if ours == theirs => Some(OwnOrigin::AsGiven),
        // Behind a proxy that ends TLS, a server takes its own scheme for http.
        (("https", ours), ("http", theirs)) if host(ours) == host(theirs) => Some(OwnOrigin::AsGiven),
        (("http", ours), ("https", theirs)) if ours == theirs && ours == host(ours) => Some(OwnOrigin::Upgraded),
        _ => None,
    }
}

/// The query that the server has `named`, and then those of the user's parameters that it lacks.
pub fn merge_queries(given: &str, named: &str) -> String {
    let is_absent = |ours: &&str| pairs(named).all(|theirs| theirs.split('=').next() != ours.split('=').next());
    let named = Some(named).filter(|named| !named.is_empty());
    Vec::from_iter(named.into_iter().chain(pairs(given).filter(is_absent))).join("&")
}

/// An origin as a browser would send it; none if `text` is not one.
pub fn normalize_origin(text: &str) -> Option<String> {
    let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
    let (scheme, authority) = text.split_once("://")?;
    let default_port = if scheme == "https" { ":443" } else { ":80" };
    let host = authority.strip_suffix(default_port).unwrap_or(authority);
    let is_foreign = |letter: char| letter.is_whitespace() || letter.is_control() || "/?#@*".contains(letter);
    let is_bare = !host.is_empty() && !host.ends_with(default_port) && !host.contains(is_foreign);
    is_bare.then(|| format!("{scheme}://{host}"))
}

/// None for a URL that is not absolute.
pub fn split_origin(url: &str) -> Option<(&str, &str)> {
    let start = url.find("://").filter(|end| !url[..*end].contains(['/', '?', '#']))? + "://".len();
    Some(url.split_at(url[start..].find(['/', '?', '#']).map_or(url.len(), |length| start + length)))
}

pub(crate) fn pairs(query: &str) -> impl Iterator<Item = &str> {
    query.split('&').filter(|pair| !pair.is_empty())
}

fn split_query(reference: &str) -> (&str, &str) {
    let reference = reference.split('#').next().unwrap_or_default();
    reference.split_once('?').unwrap_or((reference, ""))
}

fn host(authority: &str) -> &str {
    let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    authority.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(authority, |(host, _)| host)
}

fn is_plain(url: &str) -> bool {
    url.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}
