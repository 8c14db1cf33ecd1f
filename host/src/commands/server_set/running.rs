//! The servers of a set as they run. Each has a thread, so a large message holds up only its own.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use mcp_bridge_common::config::{Grant, Member};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::error;

use crate::channel::{self, Inbox};
use crate::config::listener::{Forwarding, ListenerOptions};
use crate::config::members::{Members, RunningMember};
use crate::config::plan::{BackPlan, NamedPlan, ServerPlan};
use crate::engine::registry::Registered;
use crate::engine::status::Status;
use crate::engine::supervisor::{SharedResources, Supervisor};
use crate::inbound::http::{Forwarder, Route, Routes, mount};
use crate::os::runtime::block_on;
use crate::telemetry::log;

pub(super) struct RunningSet {
    shared: SharedResources,
    servers: Vec<RunningServer>,
    /// Of every thread, also of a server that has been removed.
    exit_codes: JoinSet<i32>,
    last_grant: Grant,
    /// With the path of each server's endpoint, where there is a listener.
    forwarding: Option<(Forwarding, String)>,
    routes: watch::Sender<Vec<Arc<Route>>>,
    members: Option<Members>,
}

struct RunningServer {
    name: Option<String>,
    fingerprint: String,
    route: Option<Arc<Route>>,
    member: RunningMember,
    registered: Arc<Registered>,
    stopping: CancellationToken,
}

impl RunningSet {
    pub(super) fn new(
        shared: SharedResources,
        listener: Option<&ListenerOptions>,
        merger: Option<&ServerPlan>,
    ) -> Self {
        let members = merger
            .and_then(|plan| if let BackPlan::Merge(members) = &plan.back { Some(members.clone()) } else { None });
        let forwarding = listener.map(|listener| (listener.forwarding(), listener.path.clone()));
        let (servers, exit_codes, last_grant, routes) = Default::default();
        Self { shared, servers, exit_codes, last_grant, forwarding, routes, members }
    }

    pub(super) fn routes(&self) -> Routes {
        Routes::new(self.routes.subscribe(), self.forwarding.as_ref().map(|(_, path)| path.clone()).unwrap_or_default())
    }

    /// Of those that could be set up.
    pub(super) fn names(&self) -> Vec<Option<String>> {
        self.servers
            .iter()
            .filter(|server| !server.member.inbox.is_closed())
            .map(|server| server.name.clone())
            .collect()
    }

    pub(super) fn has(&self, plan: &NamedPlan) -> bool {
        self.servers.iter().any(|server| server.is(plan))
    }

    /// Those that `plans` lacks, or has in another form.
    pub(super) fn beyond<'a>(&'a self, plans: &'a [NamedPlan]) -> impl Iterator<Item = &'a str> {
        self.servers
            .iter()
            .filter(|server| !plans.iter().any(|plan| server.is(plan)))
            .flat_map(|server| server.name.as_deref())
    }

    /// Starts those that are new, and lets those drain that are gone. Returns how many it has started.
    pub(super) async fn apply(&mut self, plans: Vec<NamedPlan>) -> Result<usize> {
        let (mut old, mut starts) = (std::mem::take(&mut self.servers), Vec::new());
        for plan in plans {
            let server = match old.iter().position(|server| server.is(&plan)) {
                Some(place) => old.swap_remove(place),
                None => self.start(plan, &mut starts)?,
            };
            self.servers.push(server);
        }
        let mut started = 0;
        for start in starts {
            started += usize::from(start.await.is_ok());
        }
        self.routes.send_replace(self.servers.iter().filter_map(|server| server.route.clone()).collect());
        self.shared.registry.send_modify(|all| {
            all.retain(|instance| instance.name.is_none());
            all.extend(self.servers.iter().map(|server| server.registered.clone()));
        });
        if let Some(members) = &self.members {
            members.send_replace(self.servers.iter().map(|server| server.member.clone()).collect());
        }
        old.iter().for_each(|server| server.stopping.cancel());
        Ok(started)
    }

    /// The worst exit code.
    pub(super) async fn wait(self) -> i32 {
        self.exit_codes.join_all().await.into_iter().max().unwrap_or(0)
    }

    /// Adds to `starts` what is dropped if it cannot be set up.
    fn start(&mut self, plan: NamedPlan, starts: &mut Vec<oneshot::Receiver<()>>) -> Result<RunningServer> {
        let NamedPlan { name, plan, prefix, fingerprint } = plan;
        let (inbox, status) = (channel::inbox(), Arc::<Status>::default());
        let shared = SharedResources { stopping: self.shared.stopping.child_token(), ..self.shared.clone() };
        let forwarder = |(options, _): &(Forwarding, _)| {
            Forwarder::new(*options, shared.core.is_foreign, inbox.0.clone(), status.clone())
        };
        let route = self.forwarding.as_ref().map(|it| Arc::new(Route { name: name.clone(), forwarder: forwarder(it) }));
        let wrong = || Registered { name: name.clone(), status: status.clone(), ..Registered::default() };
        let registered = plan.as_ref().map_or_else(|_| wrong(), |plan| Registered::new(plan, &status, &inbox.0)).into();
        self.last_grant += 1;
        let member = member(name.clone().unwrap_or_default(), prefix, self.last_grant, &inbox.0);
        let server = RunningServer {
            name: name.clone(),
            fingerprint,
            route,
            member,
            registered,
            stopping: shared.stopping.clone(),
        };

        let ((set_up, ready), (exited, exit_code)) = (oneshot::channel(), oneshot::channel());
        let (failure, own_status) = (server.member.failure.clone(), status.clone());
        let work = async move {
            let (mut supervisor, instance) = Supervisor::set_up(&plan?, &shared, inbox, status).await?;
            _ = set_up.send(());
            let outcome = supervisor.run_with_restarts(instance).await;
            supervisor.driver.grants.wait_for_processes().await;
            outcome
        };
        std::thread::Builder::new().spawn(move || {
            log::set_server(name);
            let outcome = block_on(async { tokio::spawn(work).await.map_err(|panic| anyhow!(panic)) });
            let code = outcome.flatten().flatten().inspect_err(|error| {
                error!("{error:#}");
                own_status.fail(failure.get_or_init(|| format!("{error:#}")).clone());
            });
            _ = exited.send(code.unwrap_or(1));
        })?;
        starts.push(ready);
        self.exit_codes.spawn(async { exit_code.await.unwrap_or(1) });
        Ok(server)
    }
}

impl RunningServer {
    fn is(&self, plan: &NamedPlan) -> bool {
        self.name == plan.name && self.fingerprint == plan.fingerprint
    }
}

fn member(name: String, prefix: Option<String>, grant: Grant, inbox: &Inbox) -> RunningMember {
    let config = Member { prefix: prefix.unwrap_or_else(|| name.clone()), name, grant };
    RunningMember { config, inbox: inbox.clone(), failure: Arc::new(OnceLock::new()) }
}

pub(super) fn announce(origin: &str, path: &str, names: &[Option<String>]) {
    for name in names {
        log::set_server(name.clone());
        log::announce(&format!("listening on {origin}{}{path}", mount(name.as_deref())));
    }
    log::set_server(None);
}
