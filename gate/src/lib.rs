//! The rules that decide which HTTP requests reach the core. They perform no I/O and read no
//! clock, so that any driver can apply them.

mod origin;
mod rate;

use mcp_bridge_common::code;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub use mcp_bridge_common::url::normalize_origin;
use rate::Buckets;

/// In which our host names the caller to a component that it serves through `wasi:http`. It comes twice: with the
/// caller's number, and then with its [identity](Rules::identity).
pub const CALLER_HEADER: &str = "mcp-bridge-caller";
/// What a replica has learned of the server leaves it in this header of its reply. Whatever runs the replicas takes
/// the header out, and gives its value to the next ones in the variable. docs/cores.md has the rules.
pub const MEMO_HEADER: &str = "mcp-bridge-memo";
/// On a request of a replica that merges, for our host: the place of its server in the list.
pub const SERVER_HEADER: &str = "mcp-bridge-server";
pub const MEMO_VARIABLE: &str = "MCP_BRIDGE_MEMO";
/// In which our host gives a replica the rights of its one caller.
pub const RIGHTS_VARIABLE: &str = "MCP_BRIDGE_RIGHTS";

/// The request headers that the core never sees.
pub const CREDENTIAL_HEADERS: [&str; 4] = ["authorization", "proxy-authorization", "x-api-key", "cookie"];

#[derive(Clone, Default)]
pub struct Rules {
    /// The names that clients may use besides the loopback ones; none if any name will do.
    pub hosts: Option<Vec<String>>,
    /// The web origins that may call, besides this machine's, as `normalize_origin` gives them.
    pub origins: Vec<String>,
    pub allows_any_origin: bool,
    pub api_keys: Vec<String>,
    /// Whether there are other keys too, which the driver looks up.
    pub has_named_keys: bool,
    /// Whether `Authorization` is the server's to read. Then it cannot carry our key.
    pub forwards_authorization: bool,
    /// Requests a second for each caller.
    pub rate_limit: Option<f64>,
}

impl Rules {
    /// A number for the caller that does not depend on its key's place in the list. A token's is that already.
    pub fn identity(&self, caller: u64) -> u64 {
        let Some(key) = usize::try_from(caller).ok().and_then(|number| self.api_keys.get(number.checked_sub(1)?))
        else {
            return caller;
        };
        number_of_key(&Sha256::new().chain_update("mcp-bridge api key ").chain_update(key).finalize().into())
    }
}

/// The top two bits keep it apart from those of tokens, and from nobody's.
pub fn number_of_key(digest: &[u8; 32]) -> u64 {
    digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)) >> 2 | 1 << 62
}

/// What the rules look at.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub method: &'a str,
    pub host: Option<&'a str>,
    pub origin: Option<&'a str>,
    pub authorization: Option<&'a str>,
    pub api_key: Option<&'a str>,
    /// `Access-Control-Request-Headers`
    pub requested_headers: Option<&'a str>,
    /// Tells callers apart where there are no keys, such as the peer's address.
    pub peer: u128,
}

impl<'a> Request<'a> {
    /// `field` gives a header by its name in lower case.
    pub fn new(method: &'a str, field: impl Fn(&'static str) -> Option<&'a str>) -> Self {
        Self {
            method,
            host: field("host"),
            origin: field("origin"),
            authorization: field("authorization"),
            api_key: field("x-api-key"),
            requested_headers: (method == "OPTIONS").then(|| field("access-control-request-headers")).flatten(),
            peer: 0,
        }
    }

    /// The SHA-256 of each text in it that may be a key.
    pub fn key_digests(&self, rules: &Rules) -> impl Iterator<Item = [u8; 32]> + use<'a> {
        let offered = [self.bearer().filter(|_| !rules.forwards_authorization), self.api_key];
        offered.into_iter().flatten().map(|key| Sha256::digest(key).into())
    }

    /// The token in `Authorization: Bearer TOKEN`.
    pub fn bearer(&self) -> Option<&'a str> {
        let (scheme, token) = self.authorization?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }
}

pub type Headers = Vec<(&'static str, String)>;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// Pass it on, and add `headers` to the reply.
    Admit { caller: u64, headers: Headers },
    /// Send this reply in the core's place.
    Answer(Answer),
}

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub status: u16,
    pub headers: Headers,
    pub body: String,
    /// If it is a refusal.
    pub cause: Option<Cause>,
}

/// Why a request was refused, for the log. It holds no credential.
#[derive(Debug, PartialEq)]
pub struct Cause {
    pub reason: &'static str,
    /// What was got and what was expected, which the client is not told.
    pub detail: Option<String>,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.reason)?;
        self.detail.iter().try_for_each(|detail| write!(f, "; {detail}"))
    }
}

impl Answer {
    /// A JSON-RPC error. `reason` is our own text, with nothing in it that needs escaping.
    pub fn refusal(status: u16, reason: &'static str, mut headers: Headers) -> Self {
        let code = match status {
            401 | 403 => code::UNAUTHORIZED,
            413 => code::TOO_LARGE,
            429 | 503 => code::OVERLOADED,
            400..500 => code::INVALID_REQUEST,
            _ => code::CONNECTION_LOST,
        };
        headers.push(("content-type", "application/json".into()));
        let body = format!(r#"{{"jsonrpc":"2.0","error":{{"code":{code},"message":"{reason}"}}}}"#);
        Self { status, headers, body, cause: Some(Cause { reason, detail: None }) }
    }

    /// Adds to a refusal what the log should say of it.
    pub fn with_detail(self, detail: String) -> Self {
        Self { cause: self.cause.map(|cause| Cause { detail: Some(detail), ..cause }), ..self }
    }

    pub fn health(is_healthy: bool) -> Self {
        let (status, body) = if is_healthy { (200, "ok") } else { (503, "unavailable") };
        Self { status, headers: vec![("content-type", "text/plain".into())], body: body.into(), cause: None }
    }
}

pub struct Gate {
    rules: Rules,
    /// Digests, so that comparing them takes the same time whatever their lengths.
    key_digests: Vec<[u8; 32]>,
    buckets: Buckets,
    /// By address, and apart from the callers', so that guessing locks no good key out.
    wrong_credentials: Buckets,
}

impl Gate {
    pub fn new(rules: Rules) -> Self {
        let key_digests = rules.api_keys.iter().map(|key| Sha256::digest(key).into()).collect();
        Self { rules, key_digests, buckets: Buckets::default(), wrong_credentials: Buckets::default() }
    }

    /// Applies every rule. `now` is in seconds, from any start.
    pub fn judge(&mut self, request: &Request, now: f64) -> Verdict {
        self.judge_with(request, None, now)
    }

    /// `named` is the caller whose named key the request has, if any.
    pub fn judge_with(&mut self, request: &Request, named: Option<u64>, now: f64) -> Verdict {
        let mut headers = match self.screen(request) {
            Ok(headers) => headers,
            Err(answer) => return Verdict::Answer(answer),
        };
        let is_open = self.key_digests.is_empty() && !self.rules.has_named_keys;
        let Some(caller) = named.or_else(|| self.key_holder(request)).or(is_open.then_some(0)) else {
            headers.push(("www-authenticate", r#"Bearer realm="mcp-bridge""#.into()));
            let reason = match self.rules.forwards_authorization {
                true => "unauthorized: send the API key in X-API-Key",
                false => "unauthorized: send the API key as a Bearer token or in X-API-Key",
            };
            let got = match (request.api_key, request.bearer(), request.authorization) {
                (Some(_), ..) => "a key in X-API-Key that is not known",
                (_, Some(_), _) if !self.rules.forwards_authorization => "a Bearer token that is not a known key",
                (_, None, Some(_)) => "an Authorization that is no Bearer token",
                _ => "no key",
            };
            let refusal = Answer::refusal(401, reason, headers).with_detail(format!("got {got}"));
            return Verdict::Answer(self.refuse_credentials(request, refusal, now));
        };
        self.admit(request, caller, headers, now)
    }

    /// The rules that come before the caller is known. Gives the headers that any reply must have.
    pub fn screen(&self, request: &Request) -> Result<Headers, Answer> {
        let forbid = |reason, got: Option<&str>, listed: &[String]| {
            let expected = Vec::from_iter(["localhost"].into_iter().chain(listed.iter().map(String::as_str)));
            let detail = format!("got {:.200}, expected {}", got.unwrap_or("none"), expected.join(" or "));
            Err(Answer::refusal(403, reason, Vec::new()).with_detail(detail))
        };
        let hosts = self.rules.hosts.as_deref().unwrap_or_default();
        if !origin::is_allowed_host(&self.rules, request.host) {
            return forbid("forbidden: this Host is not allowed; allow it with --public-host", request.host, hosts);
        }
        if request.origin.is_some_and(|origin| !origin::is_allowed_origin(&self.rules, origin)) {
            let reason = "forbidden: this Origin is not allowed; allow it with --allow-origin or --cors";
            return forbid(reason, request.origin, &[hosts, &self.rules.origins].concat());
        }
        let headers = origin::cors_headers(&self.rules, request);
        if request.method == "OPTIONS" && request.origin.is_some() {
            return Err(Answer { status: 204, headers, body: String::new(), cause: None });
        }
        Ok(headers)
    }

    /// For a reply that is given whatever the rules say.
    pub fn cors_headers(&self, request: &Request) -> Headers {
        origin::cors_headers(&self.rules, request)
    }

    /// The rule that comes after. `caller` is 0 for nobody in particular.
    pub fn admit(&mut self, request: &Request, caller: u64, headers: Headers, now: f64) -> Verdict {
        let bucket = if caller == 0 { request.peer } else { caller.into() };
        match self.rules.rate_limit.and_then(|rate| self.buckets.take(bucket, rate, now)) {
            Some(wait) => Verdict::Answer(self.too_many("too many requests (--rate-limit)", wait, headers)),
            None => Verdict::Admit { caller, headers },
        }
    }

    /// A 401 for wrong credentials becomes a 429 past the rate. One for none stays, since it starts a login.
    pub fn refuse_credentials(&mut self, request: &Request, mut refusal: Answer, now: f64) -> Answer {
        let is_guess = refusal.status == 401 && request.authorization.or(request.api_key).is_some();
        let rate = self.rules.rate_limit.filter(|_| is_guess);
        let Some(wait) = rate.and_then(|rate| self.wrong_credentials.take(request.peer, rate, now)) else {
            return refusal;
        };
        refusal.headers.retain(|(name, _)| *name != "content-type");
        self.too_many("too many requests with wrong credentials (--rate-limit)", wait, refusal.headers)
    }

    fn too_many(&self, reason: &'static str, wait: f64, mut headers: Headers) -> Answer {
        headers.push(("retry-after", wait.ceil().to_string()));
        let detail = format!("expected at most {} a second", self.rules.rate_limit.unwrap_or_default());
        Answer::refusal(429, reason, headers).with_detail(detail)
    }

    /// The number of the key that was sent, from 1.
    pub fn key_holder(&self, request: &Request) -> Option<u64> {
        if self.key_digests.is_empty() {
            return None;
        }
        request.key_digests(&self.rules).find_map(|offered| {
            let keys = (1..).zip(&self.key_digests);
            keys.fold(None, |found, (caller, key)| if key.ct_eq(&offered).into() { Some(caller) } else { found })
        })
    }
}
