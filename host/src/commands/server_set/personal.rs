//! The instances of a server that each caller reaches with their own credentials. One starts when its caller first
//! needs it, and takes no other's link.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcp_bridge_common::config::{Http, Member};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use super::thread;
use crate::access::Caller;
use crate::config::members::{Instance, Instances};
use crate::config::plan::PersonalPlan;
use crate::connections::Connections;
use crate::engine::supervisor::SharedResources;
use crate::telemetry::redaction;

/// One with no link is stopped at the next of these.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct PersonalInstances {
    server: Arc<PersonalPlan>,
    connections: Arc<Connections>,
    shared: SharedResources,
    running: Mutex<HashMap<u64, Running>>,
    /// It has a receiver for each thread that has not ended.
    threads: watch::Sender<()>,
    runtime: Handle,
}

struct Running {
    /// Of the connection that it was started with.
    serial: u32,
    instance: Arc<Instance>,
    _stop: DropGuard,
}

impl PersonalInstances {
    pub(super) fn new(server: Arc<PersonalPlan>, connections: Arc<Connections>, shared: SharedResources) -> Arc<Self> {
        let (running, threads) = Default::default();
        Arc::new(Self { server, connections, shared, running, threads, runtime: Handle::current() })
    }

    /// Calls `announce` when a caller may see the server differently. Returns when it is stopped, and all have ended.
    pub(super) async fn supervise(&self, announce: impl Fn()) {
        let (mut connections, mut callers) =
            (self.connections.changed.subscribe(), self.shared.callers.changed.subscribe());
        let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
        loop {
            tokio::select! {
                _ = connections.changed() => announce(),
                _ = callers.changed() => {}
                _ = sweeps.tick() => self.running().retain(|_, it| Arc::strong_count(&it.instance) > 1),
                () = self.shared.stopping.cancelled() => break,
            }
            self.running().retain(|caller, running| self.serial(*caller) == Some(running.serial));
        }
        self.threads.closed().await;
    }

    fn start(&self, caller: u64) -> Result<Arc<Instance>> {
        let caller = self.caller(caller).context("you may not use it")?;
        let connection = self.connections.find(&caller, &self.server).context("you are not connected")?;
        let mut running = self.running();
        match running.remove(&caller.id) {
            Some(it) if it.serial == connection.serial && !it.instance.inbox.is_closed() => {
                return Ok(running.entry(caller.id).or_insert(it).instance.clone());
            }
            _ => {}
        }
        let limit = self.server.plan.config.http().map_or(0, Http::max_isolated);
        if running.len() >= limit {
            running.retain(|_, it| Arc::strong_count(&it.instance) > 1);
        }
        ensure!(running.len() < limit, "{limit} callers are using it already (--max-isolated)");
        let stopping = self.shared.stopping.child_token();
        let shared = SharedResources { stopping: stopping.clone(), ..self.shared.clone() };
        let plan = self.connections.plan(&caller, &self.server, &connection);
        let secrets = redaction::hold_secrets(connection.secrets.into_values().collect());
        let thread::Started { instance, exit_code, .. } = thread::start(Some(self.server.name.clone()), plan, shared)?;
        let thread = self.threads.subscribe();
        self.runtime.spawn(async move { drop((exit_code.await, thread, secrets)) });
        let started = Running { serial: connection.serial, instance: instance.clone(), _stop: stopping.drop_guard() };
        running.insert(caller.id, started);
        Ok(instance)
    }

    fn serial(&self, caller: u64) -> Option<u32> {
        Some(self.connections.find(&*self.caller(caller)?, &self.server)?.serial)
    }

    fn caller(&self, id: u64) -> Option<Arc<Caller>> {
        self.shared.callers.get(id).filter(|caller| caller.may_reach(&self.server.name))
    }

    fn running(&self) -> MutexGuard<'_, HashMap<u64, Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Instances for PersonalInstances {
    /// Each connection has a grant of its own, above those of the list, so that a merger takes it for a new member.
    fn describe(&self, member: Member, caller: u64) -> Member {
        match self.serial(caller) {
            Some(serial) => Member { grant: member.grant + ((1 + serial % 0x7fff) << 16), ..member },
            None => Member { connect: Some(self.connections.link(caller, &self.server)), ..member },
        }
    }

    fn of(self: Arc<Self>, caller: u64) -> Result<Arc<Instance>, String> {
        self.start(caller).map_err(|error| format!("{error:#}"))
    }
}
