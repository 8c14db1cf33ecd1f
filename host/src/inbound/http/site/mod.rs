//! What the host serves itself, beside the MCP endpoints.

mod metrics;
mod page;
mod status;

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::http::request::Parts;
use mcp_bridge_gate::Answer;
pub(super) use metrics::Metrics;
use page::Visit;
use status::StatusPage;

use crate::access::{Caller, Callers};
use crate::config::observing::ObservingOptions;
use crate::engine::registry::Registry;

#[derive(Clone)]
pub(crate) struct Site {
    pub(super) callers: Arc<Callers>,
    pub(super) metrics: Option<Arc<Metrics>>,
    status: Option<Arc<StatusPage>>,
}

impl Site {
    pub(crate) fn new(options: &ObservingOptions, callers: Arc<Callers>, registry: Registry) -> Self {
        let metrics = options.metrics.then(|| Metrics::new(&options.metrics_keys, registry.clone()).into());
        Self { status: options.status.then(|| StatusPage::new(callers.clone(), registry).into()), metrics, callers }
    }

    /// `endpoint` is the path that clients are given, if there is one.
    pub(super) fn announce(&self, origin: &str, endpoint: Option<Endpoint>) {
        self.status.iter().for_each(|status| status.announce(origin, endpoint.clone()));
    }

    /// Those that admit their visitors themselves.
    pub(super) fn has_page(&self, path: &str) -> bool {
        self.status.is_some() && StatusPage::owns(path)
    }

    /// `caller` is whoever the request's headers name, if anybody.
    pub(super) async fn serve_page(
        &self,
        head: &Parts,
        body: Incoming,
        caller: Option<Arc<Caller>>,
        is_secure: bool,
    ) -> Answer {
        match (Visit::read(head, body, is_secure).await, &self.status) {
            (Ok(visit), Some(status)) => status.serve(&visit, caller).await,
            (Ok(_), None) => page::not_found(),
            (Err(answer), _) => answer,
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
