//! Each caller's own credentials for the servers that want them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::header::HeaderValue;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::access::Caller;
use crate::config::login::LoginOptions;
use crate::config::oauth::PersonalLogin;
use crate::config::personal::{Credentials, with_secrets};
use crate::config::plan::{BackPlan, PersonalPlan, ServerPlan};
use crate::config::target::{Login, Target};
use crate::oauth::Account;
use crate::os::random;
use crate::store::{NEVER, Slot, Store};
use crate::telemetry::activity;

pub(crate) const PATH: &str = "/connections";
const KIND: &str = "connections";
const MAX_SECRET: usize = 8192;
/// How soon a change shows that another replica has made.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Connections {
    pub(crate) store: Store,
    /// Ours, once we listen.
    pub(crate) origin: OnceLock<String>,
    pub(crate) servers: watch::Sender<Vec<Arc<PersonalPlan>>>,
    /// Sent when somebody has connected or disconnected.
    pub(crate) changed: watch::Sender<()>,
    provider: Option<String>,
}

/// That one caller is connected to one server. The tokens of a login have a record of their own.
#[derive(Deserialize, Serialize)]
pub(crate) struct Connection {
    /// Tells it from the one that it has replaced.
    pub(crate) serial: u32,
    pub(crate) secrets: BTreeMap<String, String>,
}

impl Connections {
    pub(crate) fn open(options: &LoginOptions) -> Result<Arc<Self>> {
        let store = Store::open(&options.store, options.store_key.as_deref());
        let store = store.with_context(|| format!("cannot use the store {}", options.store.display()))?;
        let (origin, servers, changed) = Default::default();
        let provider = options.provider.as_ref().map(|provider| provider.issuer.clone());
        let connections = Arc::new(Self { store, origin, servers, changed, provider });
        tokio::spawn(connections.clone().follow_store());
        Ok(connections)
    }

    /// None unless it has all that the entry asks for now.
    pub(crate) fn find(&self, caller: &Caller, server: &PersonalPlan) -> Option<Connection> {
        let found = self.slot(KIND, caller, server).read().inspect_err(|error| warn!("{error:#}")).ok()?;
        found.filter(|Connection { secrets, .. }| match &server.credentials {
            Credentials::Login => secrets.is_empty(),
            Credentials::Secrets(names) => names.iter().all(|name| secrets.contains_key(name)),
        })
    }

    /// The page at which this caller, and no other, connects.
    pub(crate) fn link(&self, caller: u64, server: &PersonalPlan) -> String {
        format!("{}?for={}", self.url(server), self.link_mark(caller))
    }

    pub(crate) fn link_mark(&self, caller: u64) -> String {
        self.store.seal.name(&("link", caller))
    }

    /// The server's plan, with the caller's credentials in it.
    pub(crate) fn plan(&self, caller: &Caller, server: &PersonalPlan, connection: &Connection) -> Result<ServerPlan> {
        let (mut plan, secrets) = (server.plan.clone(), &connection.secrets);
        match &mut plan.back {
            BackPlan::Process(launch) => {
                for (_, value) in &mut launch.env {
                    *value = with_secrets(&value.to_string_lossy(), secrets).into();
                }
            }
            BackPlan::Remote(target) if secrets.is_empty() => **target = self.target(caller, server)?,
            BackPlan::Remote(target) => {
                target.login = Login::Secret { link: self.link(caller.id, server) };
                for value in target.headers.values_mut() {
                    *value = HeaderValue::try_from(with_secrets(str::from_utf8(value.as_bytes())?, secrets))?;
                    value.set_sensitive(true);
                }
            }
            BackPlan::Merge(_) | BackPlan::None => {}
        }
        Ok(plan)
    }

    /// `field` gives what the person has entered for a name.
    pub(crate) async fn save_secrets<'a>(
        &self,
        caller: &Caller,
        server: &PersonalPlan,
        names: &[String],
        field: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<()> {
        let mut secrets = BTreeMap::new();
        for name in names {
            let secret = field(name).unwrap_or_default().trim();
            let is_fit = (1..=MAX_SECRET).contains(&secret.len()) && !secret.contains(char::is_control);
            ensure!(is_fit, "{name} must be one line, of 1 to {MAX_SECRET} bytes");
            secrets.insert(name.clone(), secret.into());
        }
        self.save(caller, server, secrets).await
    }

    /// The page at which the person logs in.
    pub(crate) async fn begin_login(&self, caller: &Caller, server: &PersonalPlan) -> Result<Url> {
        // Each server has an address of its own, so that no issuer's code can be taken for another's (RFC 9700).
        self.account(caller, server)?.begin_in_web(&format!("{}/callback", self.url(server)).parse()?).await
    }

    /// `answer` gives the parameters with which the browser has come back.
    pub(crate) async fn finish_login<'a>(
        &self,
        caller: &Caller,
        server: &PersonalPlan,
        answer: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<()> {
        self.account(caller, server)?.finish_in_web(answer).await?;
        self.save(caller, server, BTreeMap::new()).await
    }

    pub(crate) async fn disconnect(&self, caller: &Caller, server: &PersonalPlan) -> Result<()> {
        let slot = self.slot(KIND, caller, server);
        self.store.exclusively(move || slot.remove()).await?;
        self.announce("disconnect", caller, server);
        match server.credentials {
            Credentials::Login => self.account(caller, server)?.forget().await,
            Credentials::Secrets(_) => Ok(()),
        }
    }

    async fn save(&self, caller: &Caller, server: &PersonalPlan, secrets: BTreeMap<String, String>) -> Result<()> {
        let (slot, serial) = (self.slot(KIND, caller, server), u32::from_le_bytes(random::bytes()));
        self.store.exclusively(move || slot.write(&Connection { serial, secrets }, NEVER)).await?;
        self.announce("connect", caller, server);
        Ok(())
    }

    fn announce(&self, event: &str, caller: &Caller, server: &PersonalPlan) {
        self.changed.send_replace(());
        info!("{} has {event}ed {}", caller.name, server.name);
        activity::event(event, json!({ "caller": caller.name, "server": server.name }));
    }

    fn account(&self, caller: &Caller, server: &PersonalPlan) -> Result<Account> {
        let target = self.target(caller, server)?;
        Ok(Account::new(&target, target.oauth().expect("it was given a login")))
    }

    /// With the caller's own login.
    fn target(&self, caller: &Caller, server: &PersonalPlan) -> Result<Target> {
        let target = if let BackPlan::Remote(target) = &server.plan.back { Some(target) } else { None };
        let (target, options) = target.and_then(|it| Some((it, it.oauth()?))).context("this server has no login")?;
        let (mut options, link) = (options.clone(), self.link(caller.id, server));
        if link.starts_with("https:") {
            options.client_metadata.insert("application_type".into(), "web".into());
        }
        let [tokens, connection] = ["logins", KIND].map(|kind| self.slot(kind, caller, server));
        (options.personal, options.may_log_in) = (Some(PersonalLogin { tokens, connection, link }), false);
        Ok(Target { login: Login::OAuth(options.into()), ..*target.clone() })
    }

    /// A credential stays with the URL that it was given for, and with the provider whose subject gave it.
    fn slot(&self, kind: &str, caller: &Caller, server: &PersonalPlan) -> Slot {
        let url = matches!(server.plan.back, BackPlan::Remote(_)).then(|| server.plan.back.title());
        let provider = self.provider.as_ref().filter(|_| caller.is_subject());
        self.store.slot(kind, &(provider, caller.id, &caller.name, &server.name, url))
    }

    fn url(&self, server: &PersonalPlan) -> String {
        format!("{}{}", self.origin.get().map_or("", String::as_str), path(server))
    }

    /// It sleeps while no server wants credentials.
    async fn follow_store(self: Arc<Self>) {
        let (mut servers, mut seen) = (self.servers.subscribe(), self.store.changed_at(KIND));
        while servers.wait_for(|servers| !servers.is_empty()).await.is_ok() {
            tokio::time::sleep(POLL_INTERVAL).await;
            if std::mem::replace(&mut seen, self.store.changed_at(KIND)) != seen {
                self.changed.send_replace(());
            }
        }
    }
}

/// Of a server's own page.
pub(crate) fn path(server: &PersonalPlan) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    format!("{PATH}/{}", utf8_percent_encode(&server.name, ESCAPED))
}
