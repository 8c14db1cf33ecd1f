//! The pages and endpoints of `--login`.

mod connections;
mod endpoints;
mod sign_in;

use std::sync::Arc;

use mcp_bridge_gate::Answer;

use super::page;
use super::visit::Visit;
use crate::access::login::{AUTHORIZE_PATH, CALLBACK_PATH, LoginServer};
use crate::connections::{Connections, PATH};

pub(super) struct LoginPages {
    pub(super) server: LoginServer,
    connections: Arc<Connections>,
}

impl LoginPages {
    pub(super) fn new(server: LoginServer, connections: Arc<Connections>) -> Self {
        _ = connections.origin.set(server.issuer.clone());
        Self { server, connections }
    }

    pub(super) fn owns(path: &str) -> bool {
        let is_below =
            |start| path.strip_prefix(start).is_some_and(|rest: &str| rest.is_empty() || rest.starts_with('/'));
        ["/oauth", PATH, endpoints::METADATA_PATH].into_iter().any(is_below)
    }

    pub(super) async fn serve(&self, visit: &Visit<'_>) -> Answer {
        let server = &self.server;
        if let Some(answer) = endpoints::serve(server, visit).await {
            return answer;
        }
        // A proxy may give us another `Host` than the browser's.
        let is_from_elsewhere = visit.is_from_elsewhere() && visit.header("origin") != Some(&server.issuer);
        match (visit.method(), visit.path) {
            ("POST", _) if is_from_elsewhere => page::message(403, "Refused", "This form came from another site."),
            ("GET", AUTHORIZE_PATH) => sign_in::ask_consent(server, visit).await,
            ("POST", sign_in::PATH) => sign_in::take_form(server, visit).await,
            ("GET", CALLBACK_PATH) => sign_in::take_callback(server, visit).await,
            ("GET" | "POST", path) if path.starts_with(PATH) => {
                connections::serve(server, &self.connections, visit).await
            }
            _ => page::not_found(),
        }
    }
}
