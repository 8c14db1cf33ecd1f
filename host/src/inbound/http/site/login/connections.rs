//! `/connections`: where a person connects and disconnects the servers that want their own credentials.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use mcp_bridge_gate::Answer;
use percent_encoding::percent_decode_str;

use super::sign_in::{self, Purpose, SESSION};
use crate::access::login::LoginServer;
use crate::access::{Caller, hash};
use crate::config::personal::Credentials;
use crate::config::plan::PersonalPlan;
use crate::connections::{Connections, PATH, path};
use crate::inbound::http::site::page::{self, escape};
use crate::inbound::http::site::visit::Visit;
use crate::telemetry::{log, redaction};

const MAX_TARGET: usize = 1024;

/// As one person sees it.
struct Page<'a> {
    connections: &'a Connections,
    caller: Arc<Caller>,
    /// In each form. Another site cannot know it.
    token: String,
}

pub(super) async fn serve(server: &LoginServer, connections: &Connections, visit: &Visit<'_>) -> Answer {
    let session = visit.cookie(SESSION).unwrap_or_default();
    let Some(caller) = server.session_holder(session) else {
        let target = visit.head.uri.path_and_query().map(|it| it.as_str()).filter(|it| it.len() <= MAX_TARGET);
        return sign_in::form(server, visit, &Purpose::Visit(target.unwrap_or(PATH).into()), None);
    };
    let page = Page { connections, caller, token: hash(&format!("form {session}")) };
    let is_post = visit.method() == "POST";
    if is_post && visit.field("token").map(hash) != Some(hash(&page.token)) {
        return page::message(403, "Start again", "This form was made for another sign-in.");
    }
    if is_post && visit.field("action") == Some("sign-out") {
        _ = server.close_session(session).await;
        return page::redirect(PATH, vec![visit.set_cookie(SESSION, "", Duration::ZERO)]);
    }
    if visit.has_field("for") && visit.field("for") != Some(&connections.link_mark(page.caller.id)) {
        return page.show(403, &[], "This link was made for somebody else. If you were sent it, do not use it.");
    }
    let mut servers =
        Vec::from_iter(connections.servers.borrow().iter().filter(|it| page.caller.may_reach(&it.name)).cloned());
    let Some(below) = visit.path[PATH.len()..].strip_prefix('/') else { return page.show(200, &servers, "") };
    let (name, step) = below.split_once('/').unwrap_or((below, ""));
    servers.retain(|server| server.name == percent_decode_str(name).decode_utf8_lossy());
    let outcome = match (&servers[..], step) {
        ([_], "") if !is_post => return page.show(200, &servers, ""),
        ([server], "") => page.act(server, visit).await,
        ([server], "callback") => {
            connections.finish_login(&page.caller, server, |name| visit.field(name)).await.map(|()| path(server))
        }
        _ => return page::not_found(),
    };
    outcome.map(|location| page::redirect(&location, Vec::new())).unwrap_or_else(|error| {
        let (caller, server) = (&page.caller.name, &servers[0].name);
        log::warn_throttled("connect", || format!("{caller} cannot connect {server}: {error:#}"));
        // That error may quote the visitor, who could learn a secret from how it is redacted.
        let reason = match step {
            "callback" => "the login has failed, or was not begun by you. The bridge's log says why".into(),
            _ => redaction::redact(&format!("{error:#}")).into_owned(),
        };
        page.show(400, &servers, &format!("That has not worked: {reason}."))
    })
}

impl Page<'_> {
    /// Gives where the browser goes next.
    async fn act(&self, server: &PersonalPlan, visit: &Visit<'_>) -> Result<String> {
        let Self { connections, caller, .. } = self;
        match (visit.field("action"), &server.credentials) {
            (Some("disconnect"), _) => connections.disconnect(caller, server).await?,
            (_, Credentials::Login) => return Ok(connections.begin_login(caller, server).await?.into()),
            (_, Credentials::Secrets(names)) => {
                connections.save_secrets(caller, server, names, |name| visit.field(&format!("secret.{name}"))).await?
            }
        }
        Ok(path(server))
    }

    fn show(&self, status: u16, servers: &[Arc<PersonalPlan>], problem: &str) -> Answer {
        let mut cards = String::from_iter(servers.iter().map(|server| self.card(server)));
        if cards.is_empty() && problem.is_empty() {
            cards = "<p>No server here needs credentials of your own.</p>".into();
        }
        let (problem, name, form) = (escape(problem), escape(&self.caller.name), self.form(PATH));
        let main = format!(
            r#"<p class="error" role="alert">{problem}</p>{cards}{form}<p class="row spread"><span>Signed in as <strong>{name}</strong>.
            <a href="{PATH}">All connections</a></span><button name="action" value="sign-out">Sign out</button></p></form>"#
        );
        page::html(status, "Your connections", &main)
    }

    fn card(&self, server: &PersonalPlan) -> String {
        let connect = r#"<button class="primary" name="action" value="connect">Connect</button>"#;
        let field = |name: &String| {
            format!(r#"<label>{name} <input type="password" name="secret.{name}" autocomplete="off" required></label>"#)
        };
        let body = match &server.credentials {
            _ if self.connections.find(&self.caller, server).is_some() => {
                r#"<p class="ok">Connected. You can go back to your client.</p><p>To use another account or secret, disconnect first.</p><button name="action" value="disconnect">Disconnect</button>"#.into()
            }
            Credentials::Login => format!("<p>Not connected. You will log in for {}.</p>{connect}", escape(&server.plan.back.title())),
            Credentials::Secrets(names) => {
                format!("<p>Not connected. Only your own calls will use what you enter.</p>{}{connect}", String::from_iter(names.iter().map(field)))
            }
        };
        format!(
            r#"<section class="card"><h3>{}</h3>{}{body}</form></section>"#,
            escape(&server.name),
            self.form(&path(server))
        )
    }

    fn form(&self, action: &str) -> String {
        format!(r#"<form method="post" action="{action}"><input type="hidden" name="token" value="{}">"#, self.token)
    }
}
