//! The servers of a set as they run.

use std::sync::Arc;

use anyhow::Result;
use mcp_bridge_common::config::{Grant, Member};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::personal::PersonalInstances;
use super::thread;
use crate::config::listener::{Forwarding, ListenerOptions};
use crate::config::members::{Instance, Instances, Members, RunningMember};
use crate::config::plan::{BackPlan, NamedPlan, PersonalPlan, ServerPlan};
use crate::connections::Connections;
use crate::engine::registry::Registered;
use crate::engine::supervisor::SharedResources;
use crate::inbound::http::{Forwarder, Route, Routes, mount};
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
    connections: Option<Arc<Connections>>,
}

struct RunningServer {
    name: Option<String>,
    fingerprint: String,
    route: Option<Arc<Route>>,
    instance: Arc<Instance>,
    member: RunningMember,
    personal: Option<Arc<PersonalPlan>>,
    registered: Arc<Registered>,
    stopping: CancellationToken,
}

impl RunningSet {
    pub(super) fn new(
        shared: SharedResources,
        listener: Option<&ListenerOptions>,
        merger: Option<&ServerPlan>,
        connections: Option<Arc<Connections>>,
    ) -> Self {
        let members = merger.and_then(members_of);
        let forwarding = listener.map(|listener| (listener.forwarding(), listener.path.clone()));
        let (servers, exit_codes, last_grant, routes) = Default::default();
        Self { shared, servers, exit_codes, last_grant, forwarding, routes, members, connections }
    }

    pub(super) fn routes(&self) -> Routes {
        Routes::new(self.routes.subscribe(), self.forwarding.as_ref().map(|(_, path)| path.clone()).unwrap_or_default())
    }

    /// Of those that could be set up.
    pub(super) fn names(&self) -> Vec<Option<String>> {
        self.servers
            .iter()
            .filter(|server| !server.instance.inbox.is_closed())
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
        if let Some(connections) = &self.connections {
            connections
                .servers
                .send_replace(self.servers.iter().filter_map(|server| server.personal.clone()).collect());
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
        let NamedPlan { name, plan, prefix, fingerprint, personal } = plan;
        let shared = SharedResources { stopping: self.shared.stopping.child_token(), ..self.shared.clone() };
        self.last_grant += 1;
        let own_name = name.clone().unwrap_or_default();
        let config = Member {
            prefix: prefix.unwrap_or(own_name.clone()),
            name: own_name,
            grant: self.last_grant,
            connect: None,
        };
        let instances = personal.clone().zip(plan.as_ref().ok());
        let instances = instances.map(|(server, front)| self.start_personal(server, front, &config, &shared));

        let copy = plan.as_ref().ok().cloned();
        let thread::Started { instance, status, ready, exit_code } = thread::start(name.clone(), plan, shared.clone())?;
        starts.push(ready);
        self.exit_codes.spawn(async { exit_code.await.unwrap_or(1) });
        let forwarder = |(options, _): &(Forwarding, _)| {
            Forwarder::new(*options, shared.core.is_foreign, instance.inbox.clone(), status.clone())
        };
        let route = self.forwarding.as_ref().map(|it| Arc::new(Route { name: name.clone(), forwarder: forwarder(it) }));
        let registered = match personal.as_ref().map(|it| &it.plan).or(copy.as_ref()) {
            Some(plan) if personal.is_some() => {
                Registered { inbox: None, ..Registered::new(plan, &status, &instance.inbox) }
            }
            Some(plan) => Registered::new(plan, &status, &instance.inbox),
            None => Registered { name: name.clone(), status, ..Registered::default() },
        };
        let member = RunningMember { config, instances: instances.unwrap_or(instance.clone()) };
        let (registered, stopping) = (registered.into(), shared.stopping);
        Ok(RunningServer { name, fingerprint, route, instance, member, personal, registered, stopping })
    }

    /// `front` is the merger at the server's own path, whose only member it becomes.
    fn start_personal(
        &mut self,
        server: Arc<PersonalPlan>,
        front: &ServerPlan,
        config: &Member,
        shared: &SharedResources,
    ) -> Arc<dyn Instances> {
        let connections = self.connections.clone().expect("such an entry needs --login");
        let instances = PersonalInstances::new(server, connections, shared.clone());
        let alone =
            RunningMember { config: Member { prefix: String::new(), ..config.clone() }, instances: instances.clone() };
        let own_list = members_of(front).inspect(|members| _ = members.send_replace(vec![alone]));
        let (lists, supervised) = (Vec::from_iter(own_list.into_iter().chain(self.members.clone())), instances.clone());
        self.exit_codes.spawn(async move {
            supervised.supervise(|| lists.iter().for_each(|list| list.send_modify(|_| {}))).await;
            0
        });
        instances
    }
}

impl RunningServer {
    fn is(&self, plan: &NamedPlan) -> bool {
        self.name == plan.name && self.fingerprint == plan.fingerprint
    }
}

fn members_of(plan: &ServerPlan) -> Option<Members> {
    if let BackPlan::Merge(members) = &plan.back { Some(members.clone()) } else { None }
}

pub(super) fn announce(origin: &str, path: &str, names: &[Option<String>]) {
    for name in names {
        log::set_server(name.clone());
        log::announce(&format!("listening on {origin}{}{path}", mount(name.as_deref())));
    }
    log::set_server(None);
}
