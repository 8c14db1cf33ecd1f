//! What has happened. A core sends one small report for each request, and the audit, the metrics, the spans and the
//! status page are all made from those. With none of them asked for, nothing here runs.

mod audit;
mod backlog;
mod counters;
mod history;
mod inventory;
mod otlp;
mod report;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::Result;
use audit::Audit;
use backlog::Backlog;
pub(crate) use backlog::Reporter;
pub(crate) use counters::{BOUNDS, Counters};
use history::History;
pub(crate) use inventory::ServerFacts;
use mcp_bridge_common::code::guard_in;
use mcp_bridge_common::config::{Config, Front, Reports};
use mcp_bridge_common::rights::DEFAULT_SERVER;
use otlp::Exporter;
use report::{Refusal, Report, Request};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::config::grant_numbers::REPORTS;
use crate::config::observing::ObservingOptions;

static ACTIVITY: OnceLock<Activity> = OnceLock::new();

pub(crate) struct Activity {
    options: ObservingOptions,
    audit: Option<Audit>,
    exporter: Option<Exporter>,
    backlog: Backlog,
    state: Mutex<State>,
    /// Sent when a server has given a whole list.
    pub(crate) lists: watch::Sender<()>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) servers: BTreeMap<String, ServerFacts>,
    pub(crate) counters: Counters,
    pub(crate) history: History,
}

/// Gives a caller's name by its number.
pub(crate) type CallerNames<'a> = &'a dyn Fn(u64) -> Option<String>;

/// Roles need the servers' lists, to check their patterns.
pub(crate) fn start(options: &ObservingOptions, has_roles: bool, is_stdio: bool) -> Result<()> {
    if options.wants_requests() || has_roles {
        let audit = options.audit.as_deref().map(Audit::start).transpose()?;
        let exporter = options
            .otlp
            .clone()
            .map(|otlp| Exporter::start(otlp, is_stdio, || get().map(|it| it.state().counters.clone())))
            .transpose()?;
        let activity = ACTIVITY.get_or_init(|| Activity {
            options: options.clone(),
            audit,
            exporter,
            state: Mutex::default(),
            backlog: Backlog::default(),
            lists: Default::default(),
        });
        std::thread::Builder::new().spawn(|| {
            loop {
                activity.backlog.wait();
                activity.catch_up();
            }
        })?;
    }
    Ok(())
}

pub(crate) fn get() -> Option<&'static Activity> {
    ACTIVITY.get()
}

/// Asks a core for the reports that are wanted. One that lives for a single request cannot ask for lists.
pub(crate) fn configure(config: &mut Config, is_lasting: bool) {
    let Some(Activity { options, .. }) = get() else { return };
    if let Front::Http(http) = &mut config.front {
        http.metrics = options.metrics && is_lasting;
    }
    config.reporting.reports = Some(Reports {
        grant: REPORTS,
        requests: options.wants_requests(),
        arguments: options.audits_arguments,
        audit: options.audit.is_some(),
        sample_rate: options.otlp.as_ref().filter(|otlp| otlp.traces.is_some()).map(|otlp| otlp.sample_rate),
        stderr: options.status,
        asks: is_lasting
            && (options.metrics
                || options.status
                || config.access.roles
                || options.otlp.as_ref().is_some_and(|it| it.metrics.is_some())),
    });
}

/// Something other than a request, for the audit: a login, or a change of keys, roles or servers.
pub(crate) fn event(name: &str, fields: Value) {
    if let Some(audit) = get().and_then(|activity| activity.audit.as_ref()) {
        audit.write_event(name, fields);
    }
}

/// Of an HTTP request that never became a call. `fields` go in the audit too.
pub(crate) fn refusal(status: u16, reason: &str, mut fields: Value) {
    let guard = guard_in(reason).unwrap_or(match status {
        401 => "authentication",
        403 if reason.contains("Host") || reason.contains("Origin") => "origin",
        403 => "authorization",
        _ => "protocol",
    });
    if let Some(activity) = get() {
        activity.state().counters.refuse(guard);
        (fields["outcome"], fields["guard"], fields["status"]) = (json!("refused"), json!(guard), json!(status));
        fields["reason"] = json!(Some(reason).filter(|reason| !reason.is_empty()));
        event("refusal", fields);
    }
}

/// Tells why calls must be refused, for as long as they must.
pub(crate) fn outage() -> Option<watch::Receiver<Option<String>>> {
    Some(get()?.audit.as_ref()?.outage())
}

/// Writes and sends what is queued.
pub(crate) fn finish() {
    let Some(activity) = get() else { return };
    activity.catch_up();
    activity.state().settle(Duration::ZERO);
    activity.audit.iter().for_each(Audit::flush);
    activity.exporter.iter().for_each(Exporter::flush);
}

impl Activity {
    /// For a core that lasts, and has more calls to get on with.
    pub(crate) fn take_later(&self, reporter: &Arc<Reporter>, lines: &[u8]) {
        if self.backlog.push(reporter, lines) {
            self.catch_up();
        }
    }

    /// Returns when all that has been reported has been taken.
    pub(crate) fn catch_up(&self) {
        self.backlog.drain(|reporter, lines| self.take(reporter.server.as_deref(), lines, &*reporter.name_of_caller));
    }

    /// Whole lines from the core of the server `own`, or of a merger if there is none.
    pub(crate) fn take(&self, own: Option<&str>, lines: &[u8], names: CallerNames) {
        let mut state = self.state();
        for report in
            lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).flat_map(serde_json::from_slice)
        {
            match report {
                Report::Request(request) => self.take_request(&mut state, own, &request, names),
                Report::List(list) => {
                    let is_whole = !list.has_more;
                    let server = own.or(list.server.as_deref()).unwrap_or(DEFAULT_SERVER).to_owned();
                    state.servers.entry(server).or_default().take_page(list);
                    if is_whole {
                        state.settle(counters::WAIT_FOR_LIST);
                        self.lists.send_replace(());
                    }
                }
                Report::Server(news) => {
                    if let Some(server) = own {
                        state.servers.entry(server.into()).or_default().take_news(news);
                    }
                }
                Report::Refusal(Refusal { status, code, reason, caller, method }) => {
                    drop(state);
                    refusal(
                        status,
                        &reason,
                        json!({ "caller": caller.and_then(names), "server": own, "method": method, "code": code }),
                    );
                    state = self.state();
                }
            }
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With every request counted that has been reported, though one may first wait a moment for its server's list.
    pub(crate) async fn settled_counters(&self) -> Counters {
        self.catch_up();
        if self.state().counters.has_pending() {
            tokio::time::sleep(counters::WAIT_FOR_LIST).await;
        }
        let mut state = self.state();
        state.settle(counters::WAIT_FOR_LIST);
        state.counters.clone()
    }

    fn take_request(&self, state: &mut State, own: Option<&str>, request: &Request, names: CallerNames) {
        let (server, caller) = (own.or(request.server.as_deref()), names(request.caller));
        let facts = server.and_then(|server| state.servers.get(server));
        let is_listed = request.named().is_some_and(|name| facts.is_some_and(|facts| facts.has(name)));
        self.audit.iter().for_each(|audit| audit.write_request(request, server, caller.as_deref()));
        self.exporter.iter().for_each(|exporter| exporter.add_span(request, server, caller.as_deref(), is_listed));
        state.counters.add(request, server.unwrap_or_default(), is_listed);
        if state.counters.has_overdue() {
            state.settle(counters::WAIT_FOR_LIST);
        }
        if self.options.status {
            state.history.add(request, server, caller);
        }
    }
}

impl State {
    fn settle(&mut self, patience: Duration) {
        self.counters.settle(patience, |server, name| self.servers.get(server).is_some_and(|facts| facts.has(name)));
    }
}
