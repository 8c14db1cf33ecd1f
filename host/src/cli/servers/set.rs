//! Turns the flags of `serve` or `connect` into the plan for a set of servers.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use mcp_bridge_common::config::{Back, Front, Http, Isolation, Merge};
use mcp_bridge_process::Launch;

use super::backend::EntryFlags;
use super::flags::ListFlags;
use super::members::{Member, listener_for, members};
use super::merge::MergeFlags;
use crate::cli::child::ChildFlags;
use crate::cli::common::{ChosenServer, CommonFlags};
use crate::cli::guard_check::GuardCheck;
use crate::cli::listener::ListenerFlags;
use crate::cli::logging::LogFlags;
use crate::cli::oauth::OAuthFlags;
use crate::cli::remote::RemoteFlags;
use crate::config::grant_numbers::MEMBERS;
use crate::config::listener::ListenerOptions;
use crate::config::personal::Credentials;
use crate::config::plan::{BackPlan, Mode, NamedPlan, PersonalPlan, Plan, ServerPlan, SetFront, SetPlan, WatchedList};
use crate::config::sandbox_rules::may_write;
use crate::config::source::FileWatch;
use crate::config::usage;
use crate::inbound::http::mount;

const SHARED_ROOTS: &str = "these servers are shared, so they cannot take their folders from one client's roots; \
                            name the folders in the list, or add --isolate session or --isolate caller";
/// A client has the other members to go on with, so it should soon hear of one that is down.
const MEMBER_RETRY: Duration = Duration::from_secs(1);
/// What MCP allows a tool.
const LONGEST_NAME: usize = 128;

/// All that bears on a server behind HTTP. It is kept for as long as the list is watched.
pub(in crate::cli) struct ServingFlags {
    pub(in crate::cli) list: ListFlags,
    pub(in crate::cli) merge: MergeFlags,
    pub(in crate::cli) child: ChildFlags,
    pub(in crate::cli) listener: ListenerFlags,
    pub(in crate::cli) common: CommonFlags,
    pub(in crate::cli) isolate: Isolation,
    pub(in crate::cli) max_isolated: Option<usize>,
    pub(in crate::cli) cancel_grace: Option<Duration>,
    pub(in crate::cli) turn_timeout: Option<Duration>,
    /// Those of the command line, each with its name. The one with none has the usual paths.
    pub(in crate::cli) commands: Vec<(Option<String>, Vec<OsString>)>,
    /// Whether the one client is on stdio, so that the servers' HTTP fronts serve the merger alone.
    pub(in crate::cli) is_stdio: bool,
}

impl ServingFlags {
    pub(in crate::cli) fn guards(&self) -> GuardCheck<'_> {
        GuardCheck { listener: (!self.is_stdio).then_some(&self.listener), policy: &self.common.policy }
    }

    pub(in crate::cli) fn server_plan(
        &self,
        mut server: ChosenServer,
        name: Option<&str>,
        warnings: &mut Vec<String>,
    ) -> Result<ServerPlan> {
        server.remote.ping_interval = self.listener.ping_interval();
        if self.merge.merge {
            server.remote.retry_for = MEMBER_RETRY;
        }
        // The one client of stdio has every server to itself, whatever an entry says.
        let isolate = server.isolate.filter(|_| !self.is_stdio).unwrap_or(self.isolate);
        ensure!(
            isolate != Isolation::Caller || !self.listener.is_open(),
            usage("a process for each caller needs callers: give --keys, --api-key or --oauth-issuer")
        );
        ensure!(
            !(isolate == Isolation::Session && self.listener.stateless),
            usage("--isolate session needs sessions, and --stateless has none")
        );
        let http = Http { links: self.merge.merge, isolate, ..self.http() };
        let mut plan = self.common.server_plan(Front::Http(http), server, name, warnings)?;
        self.listener.apply(&mut plan)?;
        let timeouts = &mut plan.config.timeouts;
        timeouts.cancel_grace = self.cancel_grace.unwrap_or(timeouts.cancel_grace);
        timeouts.turn = self.turn_timeout.unwrap_or(timeouts.turn);
        self.merge.make_lazy(&mut plan)?;
        Ok(plan)
    }

    /// `client` is the command that is to talk over stdio, if the bridge's own streams are not.
    pub(in crate::cli) fn into_set_plan(
        self,
        client: Option<Launch>,
        mut warnings: Vec<String>,
    ) -> Result<(Plan, LogFlags)> {
        let has_default = self.commands.iter().any(|(name, _)| name.is_none());
        ensure!(
            !(self.merge.merge && has_default),
            usage("--merge serves the whole list at the usual path; put the command in the list")
        );
        let file = self.list.file().filter(|_| self.merge.watch).map(FileWatch::new);
        let (servers, listener) = self.servers(&mut warnings)?;
        let front = listener.map_or(SetFront::Stdio { client }, |listener| SetFront::Http(listener.into()));
        let merged = servers.iter().flat_map(|it| it.personal.as_ref().map(|it| &it.plan).or(it.plan.as_ref().ok()));
        let is_shared = |plan: &ServerPlan| {
            matches!(plan.back, BackPlan::Process(_))
                && plan.config.http().is_some_and(|http| http.isolate == Isolation::None)
        };
        let mut merger =
            self.merge.merge.then(|| self.merger(&Vec::from_iter(merged), self.merge.config())).transpose()?;
        if let Some(merger) = merger.as_mut().filter(|_| servers.iter().flat_map(|it| &it.plan).any(is_shared)) {
            merger.notices.push(SHARED_ROOTS.into());
        }
        let (mut plan, logging) =
            self.common.plan(Mode::ServerSet(SetPlan { front, servers, merger, list: None }), warnings);
        if let (Mode::ServerSet(set), Some(file)) = (&mut plan.mode, file) {
            let read = Box::new(move |warnings: &mut Vec<String>| Ok(self.servers(warnings)?.0));
            set.list = Some(WatchedList { file, read });
        }
        Ok((plan, logging))
    }

    fn http(&self) -> Http {
        Http { isolate: self.isolate, max_isolated: self.max_isolated, ..self.listener.http(Http::default()) }
    }

    /// Each member applies the interceptors, the tool policy and the time-outs for itself.
    fn merger(&self, members: &[&ServerPlan], merge: Merge) -> Result<ServerPlan> {
        let plans = || members.iter().copied();
        let isolation = |plan: &ServerPlan| plan.config.http().map(|http| http.isolate);
        // A member can tell sessions apart only if the merger does. It always tells callers apart.
        let has_sessions =
            self.isolate == Isolation::Session || plans().any(|it| isolation(it) == Some(Isolation::Session));
        let http = Http { isolate: if has_sessions { Isolation::Session } else { Isolation::None }, ..self.http() };
        let front = if self.is_stdio { Front::Stdio { transparent: false } } else { Front::Http(http) };
        let mut config = self.common.config(front, Back::Merge)?;
        (config.server, config.timeouts.call) = Default::default();
        config.merge = Some(Merge { members_grant: Some(MEMBERS), ..merge });
        let mut plan = ServerPlan::bare(config, BackPlan::Merge(Default::default()));
        self.listener.apply(&mut plan)?;
        Ok(plan)
    }

    /// The merger that stands at its path, and the server as each caller's instance is to be.
    fn personal(
        &self,
        name: &str,
        credentials: Credentials,
        mut plan: ServerPlan,
    ) -> Result<(ServerPlan, PersonalPlan)> {
        ensure!(
            !plan.observers.want_stderr(),
            usage(format!("--record and --devtools cannot watch {name}, which has many instances"))
        );
        if let Front::Http(http) = &mut plan.config.front {
            http.links = true;
        }
        // A catalog would show one caller's lists to another.
        (plan.catalog, plan.config.server.lazy) = (None, None);
        let front = self.merger(&[&plan], Merge { max_name_length: LONGEST_NAME, ..Merge::default() })?;
        Ok((front, PersonalPlan { name: name.into(), credentials, plan }))
    }

    fn servers(&self, warnings: &mut Vec<String>) -> Result<(Vec<NamedPlan>, Option<ListenerOptions>)> {
        let mut members = self.members(warnings)?;
        let names = Vec::from_iter(members.iter().filter_map(|member| member.name.as_deref()));
        warnings.extend(self.common.policy.unmatched_servers(&names));
        self.check(&members, warnings).map_err(|error| usage(format!("{error:#}")))?;
        let mounts = members
            .iter()
            .map(|member| mount(member.name.as_deref()))
            .chain(self.merge.merge.then(String::new))
            .collect();
        let backs = members.iter_mut().flat_map(|member| &mut member.server).map(|server| &mut server.back);
        let listener =
            (!self.is_stdio).then(|| listener_for(backs, false, &self.listener, self.common.max_message(), warnings));
        let listener = listener.transpose()?.map(|listener| ListenerOptions { mounts, ..listener });

        // The flags are every server's, and so is a mistake or a warning that shows here.
        let (mut servers, mut of_flags) = (Vec::new(), Vec::new());
        for Member { name, server, prefix, fingerprint, credentials } in members {
            let mut personal = None;
            let plan = match server {
                Ok(server) => {
                    of_flags.clear();
                    let mut plan = self.server_plan(server, name.as_deref(), &mut of_flags)?;
                    if let Some((name, credentials)) = name.as_deref().zip(credentials) {
                        (plan, personal) =
                            self.personal(name, credentials, plan).map(|(front, it)| (front, Some(it.into())))?;
                    }
                    Ok(mounted(plan, name.as_deref()))
                }
                Err(error) => Err(error),
            };
            servers.push(NamedPlan { name, plan, prefix, fingerprint, personal });
        }
        warnings.extend(of_flags);
        let is_observed = servers.iter().flat_map(|server| &server.plan).any(|plan| plan.observers.want_stderr());
        if is_observed && (servers.len() > 1 || self.merge.watch) {
            return Err(usage("--record and --devtools work with only one server; pick it with --server NAME"));
        }
        Ok((servers, listener))
    }

    fn members(&self, warnings: &mut Vec<String>) -> Result<Vec<Member>> {
        let (guards, remote, oauth) = (&self.guards(), &RemoteFlags::default(), &OAuthFlags::default());
        let entry_flags = EntryFlags { child: Some(&self.child), sandbox: &self.child.sandbox, remote, oauth, guards };
        let mut all = Vec::new();
        for (name, command) in &self.commands {
            let server = match self.child.launch(command.clone(), guards, warnings) {
                Err(error) if name.is_none() => return Err(error),
                launch => launch.map(|launch| BackPlan::Process(launch).into()),
            };
            all.push(Member {
                name: name.clone(),
                server,
                prefix: None,
                fingerprint: String::new(),
                credentials: None,
            });
        }
        let has_default = self.merge.merge || all.iter().any(|member| member.name.is_none());
        all.extend(members(&self.list, &entry_flags, has_default, warnings)?);
        warnings.extend(self.list.file().and(self.child.sharing_warning()));
        Ok(all)
    }

    fn check(&self, members: &[Member], warnings: &[String]) -> Result<()> {
        ensure!(!self.common.interceptors.is_replay(), "--replay replaces one server; pick it with --server NAME");
        // The log has not started, and these say why one was skipped.
        let notes: String = warnings.iter().map(|note| format!(" ({note})")).collect();
        ensure!(!members.is_empty(), "every server is disabled or skipped{notes}");
        for (place, member) in members.iter().enumerate() {
            let name = member.name.as_deref().unwrap_or_default();
            ensure!(members[..place].iter().all(|earlier| earlier.name != member.name), "two servers are named {name}");
            if let (Ok(ChosenServer { back: BackPlan::Process(launch), .. }), Some(file)) =
                (&member.server, self.list.file())
            {
                ensure!(
                    !(self.merge.watch && may_write(launch, file)),
                    "the confined server {name} may write to {}, and under --watch could so start any command; \
                     move the list, or add it to `denyWrite`",
                    file.display()
                );
            }
        }
        let fault = |member: &Member| {
            Some(format!("{}: {:#}", member.name.as_deref().unwrap_or_default(), member.server.as_ref().err()?))
        };
        let faults: Option<Vec<String>> = members.iter().map(fault).collect();
        faults.map_or(Ok(()), |faults| Err(anyhow!("no server can be started: {}", faults.join("; "))))
    }
}

/// With its paths below those of its name.
fn mounted(mut plan: ServerPlan, name: Option<&str>) -> ServerPlan {
    if let Front::Http(http) = &mut plan.config.front {
        for path in [&mut http.path, &mut http.sse_path, &mut http.message_path] {
            path.insert_str(0, &mount(name));
        }
    }
    plan
}
