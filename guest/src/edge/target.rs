//! The one server that the edge may reach, and the credentials for it.

use mcp_bridge_gate::normalize_origin;

use crate::io::Headers;

pub(super) struct Target {
    origin: String,
    path: String,
    /// A credential, like all of `headers`.
    query: String,
    pub(super) headers: Headers,
    pub(super) forwards_auth: bool,
}

impl Target {
    /// The error does not repeat the URL, which may hold a credential.
    pub(super) fn parse(url: &str) -> Result<Self, &'static str> {
        const SHAPE: &str = "it must look like https://example.com/mcp";
        let (origin, rest) = split_origin(url).filter(|_| is_plain(url)).ok_or(SHAPE)?;
        if origin.contains('@') {
            return Err("a user name and a password belong in AUTH, as a Basic value");
        }
        let is_http = |origin: &String| origin.starts_with("http://") || origin.starts_with("https://");
        let origin = normalize_origin(origin).filter(is_http).ok_or(SHAPE)?;
        let (path, query) = split_query(rest);
        let path = if path.is_empty() { "/" } else { path };
        Ok(Self { origin, path: path.into(), query: query.into(), headers: Vec::new(), forwards_auth: false })
    }

    /// Without credentials.
    pub(super) fn name(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }

    pub(super) fn has_credentials(&self) -> bool {
        !self.headers.is_empty() || !self.query.is_empty()
    }

    /// The whole URL for a reference that the server gave, if it lies in the server's origin.
    pub(super) fn resolve(&self, reference: Option<&str>) -> Result<String, String> {
        let reference = reference.unwrap_or_default();
        let scheme = if reference.starts_with("//") { self.origin.split("//").next() } else { None };
        let reference = format!("{}{reference}", scheme.unwrap_or_default());
        let named = split_origin(&reference).map(|(origin, rest)| (self.admit(origin), rest));
        let origin = named.as_ref().and_then(|(origin, _)| origin.as_ref()).unwrap_or(&self.origin);
        let (path, query) = match named {
            _ if !is_plain(&reference) => return Err("the server leads to something that is no URL".to_owned()),
            Some((Some(_), rest)) => {
                let (path, query) = split_query(rest);
                (if path.is_empty() { "/" } else { path }, query)
            }
            Some(_) => {
                return Err("the server leads to another origin; if you trust it, put it in TARGET_URL".to_owned());
            }
            None => split_query(&reference),
        };
        let base = match path.as_bytes().first() {
            None => &self.path,
            Some(b'/') => "",
            Some(_) => self.path.trim_end_matches(|letter| letter != '/'),
        };
        let is_absent = |ours: &&str| pairs(query).all(|theirs| theirs.split('=').next() != ours.split('=').next());
        let query = pairs(query).chain(pairs(&self.query).filter(is_absent)).collect::<Vec<_>>().join("&");
        Ok(format!("{origin}{base}{path}{}{query}", if query.is_empty() { "" } else { "?" }))
    }

    /// Where to go for an origin that the server names, if that is the server itself.
    fn admit(&self, named: &str) -> Option<String> {
        let named = normalize_origin(named)?;
        match (self.origin.split_once("://")?, named.split_once("://")?) {
            (ours, theirs) if ours == theirs => Some(named),
            // Behind a proxy that ends TLS, a server takes its own scheme for http.
            (("https", ours), ("http", theirs)) if host(ours) == host(theirs) => Some(self.origin.clone()),
            (("http", ours), ("https", theirs)) if ours == theirs && ours == host(ours) => Some(named),
            _ => None,
        }
    }

    pub(super) fn with_credentials(&self, mut fields: Headers) -> Headers {
        fields.retain(|(name, _)| name == "accept" || self.headers.iter().all(|(ours, _)| ours != name));
        fields.extend(self.headers.iter().cloned());
        fields
    }

    pub(super) fn redact(&self, text: String) -> String {
        // The token in "Bearer TOKEN" may be repeated without its scheme.
        let tokens = self.headers.iter().filter_map(|(_, value)| value.rsplit(' ').next());
        let secrets = tokens.chain(pairs(&self.query).filter_map(|pair| pair.splitn(2, '=').last()));
        mcp_bridge_common::redaction::redact(&text, secrets).into_owned()
    }
}

fn host(authority: &str) -> &str {
    let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    authority.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(authority, |(host, _)| host)
}

fn is_plain(url: &str) -> bool {
    url.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

/// None for a URL that is not absolute.
pub(super) fn split_origin(url: &str) -> Option<(&str, &str)> {
    let start = url.find("://").filter(|end| !url[..*end].contains(['/', '?', '#']))? + "://".len();
    Some(url.split_at(url[start..].find(['/', '?', '#']).map_or(url.len(), |length| start + length)))
}

fn split_query(reference: &str) -> (&str, &str) {
    let reference = reference.split('#').next().unwrap_or_default();
    reference.split_once('?').unwrap_or((reference, ""))
}

fn pairs(query: &str) -> impl Iterator<Item = &str> {
    query.split('&').filter(|pair| !pair.is_empty())
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn a_redirect_may_change_the_scheme_only_to_stay_on_https_or_to_reach_it() {
        for (ours, named, resolved) in [
            ("https://a.test/mcp/", "http://a.test/mcp", Some("https://a.test/mcp")),
            ("https://a.test:8443/mcp/?key=k", "http://A.test:8000/mcp", Some("https://a.test:8443/mcp?key=k")),
            ("https://[::1]/mcp/", "http://[::1]:80/mcp", Some("https://[::1]/mcp")),
            ("http://a.test/mcp", "https://a.test/mcp", Some("https://a.test/mcp")),
            ("https://a.test/mcp", "http://b.test/mcp", None),
            ("https://a.test/mcp", "http://a.test:1@b.test/mcp", None),
            ("https://a.test/mcp", "https://a.test:8443/mcp", None),
            ("http://a.test/mcp", "https://a.test:8443/mcp", None),
            ("http://a.test:81/mcp", "https://a.test:81/mcp", None),
        ] {
            assert_eq!(Target::parse(ours).unwrap().resolve(Some(named)).ok().as_deref(), resolved, "{named}");
        }
    }
}
