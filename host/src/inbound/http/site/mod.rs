//! What the host serves itself, beside the MCP endpoints.

mod login;
mod metrics;
mod page;
mod status;
mod visit;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use login::LoginPages;
use mcp_bridge_gate::Answer;
pub(super) use metrics::Metrics;
use status::StatusPage;
use visit::Visit;

use crate::access::login::LoginServer;
use crate::access::{Caller, Callers, Resources, TokenValidator};
use crate::config::listener::ListenerOptions;
use crate::config::observing::ObservingOptions;
use crate::connections::Connections;
use crate::engine::registry::Registry;

const MAX_BODY: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Site {
    pub(super) callers: Arc<Callers>,
    pub(super) metrics: Option<Arc<Metrics>>,
    /// Under `--login`, as is the next once we listen.
    pub(crate) connections: Option<Arc<Connections>>,
    login: Option<Arc<LoginPages>>,
    status: Option<Arc<StatusPage>>,
}

impl Site {
    pub(crate) fn new(
        options: &ObservingOptions,
        callers: Arc<Callers>,
        registry: Registry,
        connections: Option<Arc<Connections>>,
    ) -> Self {
        let metrics = options.metrics.then(|| Metrics::new(&options.metrics_keys, registry.clone()).into());
        let status = options.status.then(|| StatusPage::new(callers.clone(), registry).into());
        Self { status, metrics, callers, connections, login: None }
    }

    /// What admits tokens, if any are taken. Under `--login`, the pages that issue them start too.
    pub(super) fn start_tokens(
        &mut self,
        options: &ListenerOptions,
        scheme: &str,
        bound: &[SocketAddr],
    ) -> Result<Option<TokenValidator>> {
        let Some(policy) = options.oauth.clone() else { return Ok(None) };
        let resources = Resources::new(&policy, scheme, bound, &options.mounts);
        let Some((login, connections)) = options.login.as_ref().zip(self.connections.clone()) else {
            return TokenValidator::start(policy, resources).map(Some);
        };
        let server = LoginServer::start(login, connections.store.clone(), resources, self.callers.clone())?;
        let validator = server.validator(policy);
        self.login = Some(LoginPages::new(server, connections).into());
        Ok(Some(validator))
    }

    /// `endpoint` is the path that clients are given, if there is one.
    pub(super) fn announce(&self, origin: &str, endpoint: Option<Endpoint>) {
        self.status.iter().for_each(|status| status.announce(origin, endpoint.clone()));
    }

    /// Those that admit their visitors themselves.
    pub(super) fn has_page(&self, path: &str) -> bool {
        (self.status.is_some() && StatusPage::owns(path)) || (self.login.is_some() && LoginPages::owns(path))
    }

    /// `caller` is whoever the request's headers name, if anybody.
    pub(super) async fn serve_page(
        &self,
        head: &Parts,
        body: Incoming,
        caller: Option<Arc<Caller>>,
        is_secure: bool,
    ) -> Answer {
        let login = self.login.as_ref().filter(|_| LoginPages::owns(head.uri.path()));
        // A proxy may give us another `Host` than the browser's.
        let is_secure = login.map_or(is_secure, |login| login.server.issuer.starts_with("https:"));
        let Ok(Ok(body)) = tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await else {
            return Answer::refusal(413, "the body is over 64 KiB, or has stalled", Vec::new());
        };
        let visit = Visit::new(head, body.to_bytes(), is_secure);
        match (login, &self.status) {
            (Some(login), _) => login.serve(&visit).await,
            (None, Some(status)) => status.serve(&visit, caller).await,
            (None, None) => page::not_found(),
        }
    }
}

/// How a client reaches the servers.
#[derive(Clone, serde::Serialize)]
pub(super) struct Endpoint {
    pub(super) path: String,
    /// Otherwise each server is only below its own name.
    pub(super) is_at_root: bool,
    pub(super) needs_key: bool,
}
