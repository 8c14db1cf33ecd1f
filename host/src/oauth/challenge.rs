//! What a server's refusal says about the token that it wants.

use std::net::IpAddr;

use hyper::header::WWW_AUTHENTICATE;
use hyper::{Response, StatusCode};
use hyper_util::client::legacy::connect::HttpInfo;

use super::www_authenticate;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Challenge {
    /// Whether the server named the Bearer scheme, or else none at all.
    pub(super) may_want_token: bool,
    /// Whether the token is good, but not for this.
    pub(super) lacks_scope: bool,
    pub(super) scope: Option<String>,
    pub(super) resource_metadata: Option<String>,
    /// Who answered: the server, or a proxy.
    pub(crate) peer: Option<IpAddr>,
}

impl Challenge {
    /// None unless another token may get a better answer.
    pub(crate) fn of<B>(response: &Response<B>) -> Option<Self> {
        let status = response.status();
        if status != StatusCode::UNAUTHORIZED && status != StatusCode::FORBIDDEN {
            return None;
        }
        let fields = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let fields: Vec<_> = fields.map(|field| String::from_utf8_lossy(field.as_bytes())).collect();
        let mut challenge = Self::parse(&fields.join(","));
        challenge.peer = response.extensions().get::<HttpInfo>().map(|info| info.remote_addr().ip());
        (status == StatusCode::UNAUTHORIZED || challenge.lacks_scope).then_some(challenge)
    }

    fn parse(text: &str) -> Self {
        // Only OAuth has this parameter, whatever scheme stands before it.
        let stray = || www_authenticate::parameters(&format!("Bearer {}", &text[text.find("resource_metadata")?..]));
        let Some(mut parameters) = www_authenticate::parameters(text).or_else(stray) else {
            return Self { may_want_token: text.trim().is_empty(), ..Self::default() };
        };
        let mut take = |name| parameters.remove(name).filter(|value| !value.trim().is_empty());
        Self {
            may_want_token: true,
            lacks_scope: take("error").as_deref() == Some("insufficient_scope"),
            scope: take("scope"),
            resource_metadata: take("resource_metadata"),
            peer: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_challenge_counts() {
        for (text, scope) in [
            (r#"Bearer scope="a b""#, Some("a b")),
            (r#"bearer realm="x" SCOPE = a"#, Some("a")),
            (r#"Basic scope="no", Negotiate abc==, Bearer scope="yes", DPoP scope="no""#, Some("yes")),
            (r#"Bearer error_description="lacks \"x\", scope=\"no\"",scope="a\\b""#, Some(r"a\b")),
            (r#"Bearer scope="cut off"#, Some("cut off")),
            (r#"Bearer scope="", =, é"#, None),
        ] {
            let challenge = Challenge::parse(text);
            assert_eq!((challenge.may_want_token, challenge.scope.as_deref()), (true, scope), "{text}");
        }
        assert_eq!(Challenge::parse(r#"Basic realm="Bearer scope=a""#), Challenge::default());
    }
}
