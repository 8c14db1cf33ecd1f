//! `--status`: one page, its data, and its two actions.

mod data;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mcp_bridge_gate::{Answer, Request, Rules};
use serde_json::json;
use sha2::{Digest, Sha256};
use tracing::info;

use super::Endpoint;
use super::page;
use super::visit::Visit;
use crate::access::{Caller, Callers};
use crate::engine::registry::Registry;
use crate::os::random;
use crate::telemetry::{activity, log};

const PATH: &str = "/status";
const DATA_PATH: &str = "/status.json";
const COOKIE: &str = "status";
const SESSION: Duration = Duration::from_secs(12 * 3600);
const MAX_SESSIONS: usize = 256;
/// No form can send a header, and another site's script may not.
const ACTION_HEADER: &str = "x-mcp-bridge-action";

pub(super) struct StatusPage {
    token: String,
    callers: Arc<Callers>,
    registry: Registry,
    endpoint: OnceLock<Endpoint>,
    /// The hash of each cookie, when it was given, and to whom.
    sessions: Mutex<VecDeque<([u8; 32], Instant, Visitor)>>,
}

#[derive(Clone, Copy)]
enum Visitor {
    WithToken,
    Caller(u64),
}

impl StatusPage {
    pub(super) fn new(callers: Arc<Callers>, registry: Registry) -> Self {
        Self { token: random::secret(), callers, registry, endpoint: OnceLock::new(), sessions: Mutex::default() }
    }

    pub(super) fn owns(path: &str) -> bool {
        path == DATA_PATH || path.strip_prefix(PATH).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// On stderr alone, since a server that we run may be able to read the log's file.
    pub(super) fn announce(&self, origin: &str, endpoint: Option<Endpoint>) {
        endpoint.into_iter().for_each(|endpoint| _ = self.endpoint.set(endpoint));
        log::prompt(&format!("the status page is at {origin}{PATH}?token={}", self.token));
    }

    pub(super) async fn serve(&self, visit: &Visit<'_>, caller: Option<Arc<Caller>>) -> Answer {
        if let Some(secret) = visit.field("token").filter(|_| visit.path == PATH) {
            return self.sign_in(visit, &Sha256::digest(secret.trim()).into());
        }
        let request = Request::new(visit.method(), |name| visit.header(name));
        let of_header = request.key_digests(&Rules::default()).find_map(|digest| self.holder_of(&digest));
        let visitor = of_header.or(caller.map(|caller| Visitor::Caller(caller.id))).or_else(|| self.of_cookie(visit));
        let Some(name) = visitor.and_then(|visitor| self.admit(visitor)) else {
            return match visit.path {
                PATH => sign_in_page(401, ""),
                _ => Answer::refusal(
                    if visitor.is_some() { 403 } else { 401 },
                    "the status page needs its token, or a role with `status: true`",
                    Vec::new(),
                ),
            };
        };
        match (visit.method(), visit.path.strip_prefix(PATH).unwrap_or_default()) {
            ("GET", "") => page::html(200, "Status", include_str!("status.html")),
            ("GET", "/status.js") => {
                page::reply(200, "text/javascript; charset=utf-8", include_str!("status.js").into())
            }
            ("GET", ".json") => page::json(200, &data::gather(&self.registry, self.endpoint.get()).await),
            ("POST", _) if visit.is_from_elsewhere() || visit.header(ACTION_HEADER).is_none() => Answer::refusal(
                403,
                "an action must come from the status page, with the header X-MCP-Bridge-Action",
                Vec::new(),
            ),
            ("POST", action @ ("/restart" | "/accept")) => match self.act(&action[1..], visit, &name).await {
                Ok(()) => page::json(200, &json!({})),
                Err(error) => page::json(409, &json!({ "error": { "message": format!("{error:#}") } })),
            },
            _ => page::not_found(),
        }
    }

    async fn act(&self, action: &str, visit: &Visit<'_>, visitor: &str) -> Result<()> {
        let name = visit.field("server");
        let server = self.registry.borrow().iter().find(|it| name.is_some() && it.name.as_deref() == name).cloned();
        let server = server.context("there is no such server")?;
        if action == "restart" {
            server
                .inbox
                .as_ref()
                .filter(|inbox| !inbox.is_closed())
                .context("this server cannot be restarted from here")?;
            server.status.restart.notify_one();
        } else {
            let (tool, seen) =
                visit.field("tool").zip(visit.field("sha256")).context("it needs `tool` and `sha256`")?;
            let (tool, seen) = (tool.to_owned(), seen.to_owned());
            server
                .pins
                .as_ref()
                .context("this server has no pins")?
                .update(move |pins| pins.accept(&tool, &seen))
                .await?;
        }
        info!("{visitor} has used the status page: {action} {}", name.unwrap_or_default());
        activity::event(action, json!({ "caller": visitor, "server": name, "tool": visit.field("tool") }));
        Ok(())
    }

    /// The reply leads on, so that the token does not stay in the address bar.
    fn sign_in(&self, visit: &Visit, digest: &[u8; 32]) -> Answer {
        let visitor = self.holder_of(digest).filter(|_| visit.method() == "GET" || !visit.is_from_elsewhere());
        let Some(visitor) = visitor.filter(|visitor| self.admit(*visitor).is_some()) else {
            activity::refusal(401, "a wrong token for the status page", json!({}));
            return sign_in_page(
                401,
                "That is not this run's token, nor the key of a caller whose role has <code>status: true</code>.",
            );
        };
        let (secret, mut sessions) = (random::secret(), self.sessions.lock().unwrap_or_else(PoisonError::into_inner));
        sessions.truncate(MAX_SESSIONS - 1);
        sessions.push_front((Sha256::digest(&secret).into(), Instant::now(), visitor));
        page::redirect(PATH, vec![visit.set_cookie(COOKIE, &secret, SESSION)])
    }

    fn holder_of(&self, digest: &[u8; 32]) -> Option<Visitor> {
        let is_token = digest[..] == Sha256::digest(&self.token)[..];
        is_token.then_some(Visitor::WithToken).or_else(|| Some(Visitor::Caller(self.callers.key_holder(digest)?.id)))
    }

    fn of_cookie(&self, visit: &Visit) -> Option<Visitor> {
        let (digest, sessions) =
            (Sha256::digest(visit.cookie(COOKIE)?), self.sessions.lock().unwrap_or_else(PoisonError::into_inner));
        sessions
            .iter()
            .find(|(known, since, _)| known[..] == digest[..] && since.elapsed() < SESSION)
            .map(|(.., visitor)| *visitor)
    }

    /// Its name, if it may see the page now.
    fn admit(&self, visitor: Visitor) -> Option<String> {
        match visitor {
            Visitor::WithToken => Some("status:token".into()),
            Visitor::Caller(id) => {
                self.callers.get(id).filter(|caller| caller.may_see_status).map(|caller| caller.name.clone())
            }
        }
    }
}

/// `problem` is HTML.
fn sign_in_page(status: u16, problem: &str) -> Answer {
    let form = format!(
        r#"<p class="error" role="alert">{problem}</p><form class="card" method="post" action="{PATH}">
        <p>Open the link that the bridge printed when it started. Or enter its token here, or a key whose role has <code>status: true</code>.</p>
        <label>Token or key <input type="password" name="token" required autofocus></label><button class="primary">Open</button></form>"#
    );
    page::html(status, "Status", &form)
}
