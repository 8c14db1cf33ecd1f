//! A set of servers behind one port, as a list or the command line names them.

mod backend;
mod flags;
mod loops;

use anyhow::{Result, anyhow, ensure};
pub(super) use backend::{EntryFlags, target};
pub(super) use flags::ListFlags;
use mcp_bridge_common::config::{Front, Http};

use super::common::{ChosenServer, CommonFlags};
use super::listener::ListenerFlags;
use crate::config::listener::ListenerOptions;
use crate::config::plan::{BackPlan, Mode, NamedPlan, ServerPlan};
use crate::config::server_list::{self, Entry, EntryState, ListedServer};
use crate::config::target::Login;
use crate::config::usage;
use crate::inbound::http::mount;

/// A server of a set.
pub(super) struct Member {
    /// None for the one at the usual paths.
    pub(super) name: Option<String>,
    pub(super) server: Result<ChosenServer>,
}

/// Those of a list that are switched on. One that is wrong fails alone.
pub(super) fn members(
    list: &ListFlags,
    entry_flags: &EntryFlags,
    listener: &ListenerFlags,
    has_default: bool,
    warnings: &mut Vec<String>,
) -> Result<Vec<Member>> {
    if list.file().is_some_and(server_list::was_started_by) {
        return Err(usage("an entry of this list has started this bridge, which would start that entry again"));
    }
    let mut members = Vec::new();
    for Entry { name, state, warnings: notes } in list.entries(entry_flags.child, entry_flags.guards, warnings)? {
        warnings.extend(notes);
        let mut skip = |cause: &str| warnings.push(format!("the server {name} is skipped: {cause}"));
        match state {
            EntryState::Off(_) => {}
            EntryState::Skipped(cause) => skip(&cause),
            EntryState::On(server) if leads_here(&server, listener, has_default)? => skip(loops::CAUSE),
            EntryState::On(server) => {
                members.push(Member { server: entry_flags.choose(&name, *server, warnings)?, name: Some(name) })
            }
            EntryState::Wrong(cause) => members.push(Member { server: Err(anyhow!(cause)), name: Some(name) }),
        }
    }
    Ok(members)
}

/// For a server that is served alone.
pub(super) fn expect_no_loop(name: &str, server: &ListedServer, listener: &ListenerFlags) -> Result<()> {
    ensure!(!leads_here(server, listener, true)?, usage(format!("{name}: {}", loops::CAUSE)));
    Ok(())
}

/// `has_default` says whether a server has the usual paths.
fn leads_here(server: &ListedServer, listener: &ListenerFlags, has_default: bool) -> Result<bool> {
    let ((options, _), http) = (listener.options(0, false)?, listener.http(Http::default()));
    let own_paths = [http.path.as_str(), &http.sse_path];
    let own_paths = if has_default { &own_paths[..] } else { &[] };
    Ok(loops::leads_here(&server.transport, &options, listener.public_hosts(), own_paths))
}

/// The listener for these back ends, which lose their logins if anyone could use them.
pub(super) fn listener_for<'a>(
    backs: impl IntoIterator<Item = &'a mut BackPlan>,
    mut holds_credentials: bool,
    listener: &ListenerFlags,
    max_message: usize,
    warnings: &mut Vec<String>,
) -> Result<ListenerOptions> {
    let may_log_in = listener.may_share_login(max_message);
    for back in backs {
        if let BackPlan::Remote(target) = back {
            if !may_log_in && target.oauth().is_some() {
                target.login = Login::Withheld;
            }
            holds_credentials |= target.has_credentials();
        }
    }
    let (options, exposures) = listener.options(max_message, holds_credentials)?;
    warnings.extend(exposures);
    Ok(options)
}

/// `plan_server` is given each server with its name, and a list for its warnings.
pub(super) fn server_set(
    mut members: Vec<Member>,
    listener: &ListenerFlags,
    common: &CommonFlags,
    plan_server: impl Fn(ChosenServer, Option<&str>, &mut Vec<String>) -> Result<ServerPlan>,
    warnings: &mut Vec<String>,
) -> Result<Mode> {
    check(&members, common, warnings).map_err(|error| usage(format!("{error:#}")))?;
    let backs = members.iter_mut().flat_map(|member| &mut member.server).map(|server| &mut server.back);
    let mut listener = listener_for(backs, false, listener, common.max_message(), warnings)?;
    listener.mounts = members.iter().map(|member| mount(member.name.as_deref())).collect();

    // The flags are every server's, and so is a mistake or a warning that shows here.
    let (mut servers, mut of_flags) = (Vec::new(), Vec::new());
    for Member { name, server } in members {
        let plan = match server {
            Ok(server) => {
                of_flags.clear();
                Ok(mounted(plan_server(server, name.as_deref(), &mut of_flags)?, name.as_deref()))
            }
            Err(error) => Err(error),
        };
        servers.push(NamedPlan { name, plan });
    }
    warnings.extend(of_flags);
    if servers.len() > 1 && servers.iter().flat_map(|server| &server.plan).any(|plan| plan.observers.want_stderr()) {
        return Err(usage("--record and --devtools work with only one server; pick it with --server NAME"));
    }
    Ok(Mode::ServerSet { listener, servers })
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

fn check(members: &[Member], common: &CommonFlags, warnings: &[String]) -> Result<()> {
    ensure!(!common.interceptors.is_replay(), "--replay replaces one server; pick it with --server NAME");
    // The log has not started, and these say why one was skipped.
    let notes: String = warnings.iter().map(|note| format!(" ({note})")).collect();
    ensure!(!members.is_empty(), "every server is disabled or skipped{notes}");
    for (place, member) in members.iter().enumerate() {
        let is_new = members[..place].iter().all(|earlier| earlier.name != member.name);
        ensure!(is_new, "two servers are named {}", member.name.as_deref().unwrap_or_default());
    }
    let fault = |member: &Member| {
        Some(format!("{}: {:#}", member.name.as_deref().unwrap_or_default(), member.server.as_ref().err()?))
    };
    let faults: Option<Vec<String>> = members.iter().map(fault).collect();
    faults.map_or(Ok(()), |faults| Err(anyhow!("no server can be started: {}", faults.join("; "))))
}
