//! The page on which a person allows a client and signs in, and the way to the provider and back.
//!
//! Nothing is stored until the person is known. What is under way travels sealed, in the form and in cookies.

use std::time::Duration;

use anyhow::Result;
use mcp_bridge_gate::{Answer, Headers};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::warn;

use crate::access::login::{AuthorizeRequest, LoginServer, RequestError};
use crate::access::{Person, hash};
use crate::inbound::http::site::page::{self, escape};
use crate::inbound::http::site::visit::Visit;
use crate::net::urls::{is_loopback, web_url};
use crate::oauth::OpenIdRound;
use crate::os::clock::now_seconds;
use crate::os::random;
use crate::telemetry::{activity, log};

pub(super) const PATH: &str = "/oauth/sign-in";
/// These name a cookie, and the purpose of what is sealed.
pub(super) const SESSION: &str = "session";
const BROWSER: &str = "browser";
const ROUND: &str = "round";
const SESSION_TIME: Duration = Duration::from_secs(3600);
const FORM_TIME: Duration = Duration::from_secs(600);
const MAX_COOKIE: usize = 3900;

/// What a sign-in is for.
#[derive(Deserialize, Serialize)]
pub(super) enum Purpose {
    Authorize(Box<AuthorizeRequest>),
    /// A page of ours.
    Visit(String),
}

pub(super) async fn ask_consent(server: &LoginServer, visit: &Visit<'_>) -> Answer {
    match server.read_request(|name| visit.field(name), |name| visit.has_field(name)).await {
        Ok(request) => form(server, visit, &Purpose::Authorize(request.into()), None),
        // Anybody can register any address, so a redirect with no click would lend our name to it.
        Err(RequestError { reason, answer }) => {
            let link = answer.map(|url| format!(r#"<p><a href="{}">Tell the client</a></p>"#, escape(&url)));
            let text = format!("<p>The client's request is refused: {}.</p>", escape(&reason));
            page::html(400, "Cannot log in", &(text + &link.unwrap_or_default()))
        }
    }
}

/// `problem` is why the last try failed.
pub(super) fn form(server: &LoginServer, visit: &Visit, purpose: &Purpose, problem: Option<&str>) -> Answer {
    // The form works only in the browser that was shown it.
    let browser = visit.cookie(BROWSER).filter(|it| it.len() == 43).map_or_else(random::secret, Into::into);
    let ticket = server.store.seal.close(BROWSER, &(hash(&browser), purpose), now_seconds() + FORM_TIME.as_secs());
    let (title, about, verb, denial) = match purpose {
        Purpose::Authorize(request) => {
            let denial = r#"<button name="choice" value="deny" formnovalidate>Deny</button>"#;
            ("Allow access?", describe(request), "Allow, and sign in", denial)
        }
        Purpose::Visit(_) => ("Sign in", "<p>Sign in to see your connections.</p>".into(), "Sign in", ""),
    };
    let start = format!(
        r#"<form class="card" method="post" action="{PATH}"><input type="hidden" name="ticket" value="{ticket}">"#
    );
    let at_provider = server.provider.iter().flat_map(|provider| web_url(&provider.options.issuer)).map(|url| {
        format!(
            r#"<button class="primary" name="choice" value="provider">{verb} at {}</button>"#,
            escape(url.authority())
        )
    });
    let with_key = server.takes_keys.then(|| {
        let field =
            r#"<label>Your key <input type="password" name="key" autocomplete="current-password" required></label>"#;
        format!(r#"{field}<button class="primary" name="choice" value="key">{verb} with your key</button>"#)
    });
    let forms = String::from_iter(at_provider.chain(with_key).map(|way| format!("{start}{way} {denial}</form>")));
    let alert =
        problem.map(|text| format!(r#"<p class="error" role="alert">{}</p>"#, escape(text))).unwrap_or_default();
    let mut answer = page::html(if problem.is_some() { 403 } else { 200 }, title, &format!("{alert}{about}{forms}"));
    answer.headers.push(visit.set_cookie(BROWSER, &browser, FORM_TIME));
    answer
}

pub(super) async fn take_form(server: &LoginServer, visit: &Visit<'_>) -> Answer {
    let ticket = visit.field("ticket").and_then(|ticket| server.store.seal.open::<(String, Purpose)>(BROWSER, ticket));
    let Some((_, purpose)) = ticket.filter(|(browser, _)| visit.cookie(BROWSER).map(hash).as_ref() == Some(browser))
    else {
        let text = format!("This form has expired, or was not opened in this browser at {}.", server.issuer);
        return page::message(403, "Start again", &text);
    };
    match (visit.field("choice"), &purpose, &server.provider) {
        (Some("deny"), Purpose::Authorize(request), _) => {
            page::redirect(&request.answer(&server.issuer, &[("error", "access_denied")]), Vec::new())
        }
        (Some("provider"), _, Some(provider)) => match provider.client.begin().await {
            Ok((round, url)) => {
                let (name, expiry) = (round_cookie(&round.state), now_seconds() + FORM_TIME.as_secs());
                let sealed = server.store.seal.close(ROUND, &(round, &purpose), expiry);
                match sealed.len() <= MAX_COOKIE {
                    true => page::redirect(url.as_str(), vec![visit.set_cookie(&name, &sealed, FORM_TIME)]),
                    false => page::message(400, "Cannot log in", "The client's request is too long."),
                }
            }
            Err(error) => refuse(server, visit, &purpose, "the provider cannot be reached", &format!("{error:#}")),
        },
        _ => match visit.field("key").and_then(|key| server.key_holder(key)) {
            Some(person) => finish(server, visit, &purpose, person, Vec::new()).await,
            None => refuse(server, visit, &purpose, "that key is not known, or has expired", ""),
        },
    }
}

/// Only a browser that has consented has the cookie.
pub(super) async fn take_callback(server: &LoginServer, visit: &Visit<'_>) -> Answer {
    let state = visit.field("state").unwrap_or_default();
    let name = round_cookie(state);
    let begun = visit.cookie(&name).and_then(|sealed| server.store.seal.open::<(OpenIdRound, Purpose)>(ROUND, sealed));
    let Some(((round, purpose), provider)) =
        begun.filter(|(round, _)| round.state == state).zip(server.provider.as_ref())
    else {
        let text = format!("This sign-in has expired, or was not begun in this browser at {}.", server.issuer);
        return page::message(400, "Start again", &text);
    };
    let spent = vec![visit.set_cookie(&name, "", Duration::ZERO)];
    match provider.finish(&round, |name| visit.field(name)).await {
        Ok(person) => finish(server, visit, &purpose, person, spent).await,
        Err(error) => {
            let advice = if format!("{error:#}").contains("invalid_client") {
                "; check --login-client-id and --login-client-secret"
            } else {
                ""
            };
            let reason = "the provider has not confirmed who you are. The bridge's log says why";
            let mut answer = refuse(server, visit, &purpose, reason, &format!("{error:#}{advice}"));
            answer.headers.extend(spent);
            answer
        }
    }
}

async fn finish(
    server: &LoginServer,
    visit: &Visit<'_>,
    purpose: &Purpose,
    person: Person,
    mut cookies: Headers,
) -> Answer {
    let name = person.subject.name.clone();
    if server.caller(&person).is_none_or(|caller| caller.has_no_role()) {
        let reason = format!("{name} has no role here; ask whoever runs this bridge for one");
        let groups =
            format!("the provider gave the groups {:?} (--groups-claim, --login-scope)", person.subject.groups);
        return refuse(server, visit, purpose, &reason, if person.provider.is_some() { &groups } else { "" });
    }
    let outcome: Result<String> = async {
        // A cookie knows no ports, so on loopback it would go to the client with the code.
        if matches!(purpose, Purpose::Visit(_)) || !web_url(&server.issuer).is_some_and(|url| is_loopback(&url)) {
            cookies.push(visit.set_cookie(SESSION, &server.open_session(&person, SESSION_TIME).await?, SESSION_TIME));
        }
        match purpose {
            Purpose::Authorize(request) => server.allow(request, person).await,
            Purpose::Visit(target) => {
                activity::event("login", json!({ "caller": name, "outcome": "ok" }));
                Ok(target.clone())
            }
        }
    }
    .await;
    outcome.map_or_else(
        |error| {
            warn!("the store of --login has failed: {error:#}");
            page::message(503, "Cannot log in", "The bridge cannot store your login. Its log says why.")
        },
        |location| page::redirect(&location, cookies),
    )
}

/// `detail` is for the log alone. It may quote the visitor, who could learn a secret from how it is redacted.
fn refuse(server: &LoginServer, visit: &Visit, purpose: &Purpose, reason: &str, detail: &str) -> Answer {
    log::warn_throttled("sign-in", || format!("refused a sign-in: {reason}. {detail}"));
    activity::event("login", json!({ "caller": null, "outcome": "refused", "reason": reason }));
    form(server, visit, purpose, Some(&format!("You are not signed in: {reason}.")))
}

/// An editor may open the logins of several servers at once.
fn round_cookie(state: &str) -> String {
    format!("{ROUND}-{:.8}", hash(state))
}

fn describe(request: &AuthorizeRequest) -> String {
    let (terms, url) = (&request.terms, request.redirect());
    let [name, resource, uri] = [&terms.client_name, &terms.resource, &terms.redirect_uri].map(|text| escape(text));
    let origin = match &request.publisher {
        Some(host) => format!("Its description comes from <strong>{}</strong>.", escape(host)),
        None => "It has chosen that name itself.".into(),
    };
    let (place, warning) = match url.scheme() {
        "https" if !is_loopback(&url) => {
            (escape(url.authority()), "Allow it only if you trust that site, and have just asked it to connect.")
        }
        scheme => (
            if scheme.starts_with("http") {
                "a program on this device".into()
            } else {
                format!("whatever opens {scheme}: links")
            },
            "Any program here can use that name. Allow it only if you have just asked one to connect.",
        ),
    };
    format!(
        r#"<p><strong><bdi>{name}</bdi></strong> wants to use {resource} in your name, with all your rights and connections there. {origin}</p>
        <p>The access goes to <strong>{place}</strong>, at <code>{uri}</code>.</p><p class="warning">{warning}</p>"#
    )
}
