//! A set of servers behind one port, as a list or the command line names them.

mod backend;
mod flags;
mod loops;

use anyhow::{Result, anyhow, ensure};
pub(super) use backend::{EntryFlags, target};
pub(super) use flags::ListFlags;
use serde_json::Value;

use super::common::CommonFlags;
use super::listener::ListenerFlags;
use super::logging::LogFlags;
use crate::config::plan::{BackPlan, FrontPlan, NamedPlan, Plan};
use crate::config::server_list::{self, Entry, EntryState, ListedServer};
use crate::config::usage;
use crate::inbound::http::mount;

/// A server of a set.
pub(super) struct Member {
    /// None for the one at the usual paths.
    pub(super) name: Option<String>,
    /// With its own part of the core's configuration.
    pub(super) back: Result<(BackPlan, Value)>,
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
                members.push(Member { back: entry_flags.back(&name, *server, warnings)?, name: Some(name) })
            }
            EntryState::Wrong(cause) => members.push(Member { back: Err(anyhow!(cause)), name: Some(name) }),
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
    let (FrontPlan::Http { options, .. }, _) = listener.front(0, false, false)? else { return Ok(false) };
    let paths = listener.paths_below("");
    let own_paths = Vec::from_iter(["path", "ssePath"].iter().filter_map(|key| paths[key].as_str()));
    let own_paths = if has_default { &own_paths[..] } else { &[] };
    Ok(loops::leads_here(&server.transport, &options, listener.public_hosts(), own_paths))
}

/// The front for these back ends, which lose their logins if anyone could use them.
pub(super) fn front<'a>(
    backs: impl IntoIterator<Item = &'a mut BackPlan>,
    mut holds_credentials: bool,
    listener: &ListenerFlags,
    max_message: usize,
    warnings: &mut Vec<String>,
) -> Result<FrontPlan> {
    let may_log_in = listener.may_lend_login(max_message);
    for back in backs {
        if let BackPlan::Remote(target) = back {
            target.is_login_withheld = target.oauth.take_if(|_| !may_log_in).is_some();
            holds_credentials |= target.has_credentials();
        }
    }
    let (front, exposures) = listener.front(max_message, holds_credentials, false)?;
    warnings.extend(exposures);
    Ok(front)
}

/// `settings` are the parts of the core's configuration that all the members share.
pub(super) fn into_plan(
    mut members: Vec<Member>,
    listener: &ListenerFlags,
    common: CommonFlags,
    settings: &[Value],
    mut warnings: Vec<String>,
) -> Result<(Plan, LogFlags)> {
    check(&members, &common, &warnings).map_err(|error| usage(format!("{error:#}")))?;
    let backs = members.iter_mut().flat_map(|member| &mut member.back).map(|(back, _)| back);
    let mut front = front(backs, false, listener, common.max_message(), &mut warnings)?;
    if let FrontPlan::Http { options, .. } = &mut front {
        options.mounts = members.iter().map(|member| mount(member.name.as_deref())).collect();
    }

    let mut servers = Vec::new();
    for Member { name, back } in members {
        let plan = match back {
            Ok((back, own)) => {
                let settings = [settings, &[listener.paths_below(&mount(name.as_deref())), own]].concat();
                // A mistake that shows here lies in the flags, and so is every server's.
                Ok(common.plan(FrontPlan::Shared, back, name.as_deref(), &settings, Vec::new())?)
            }
            Err(error) => Err(error),
        };
        servers.push(NamedPlan { name, plan });
    }
    let is_one = servers.len() == 1;
    let (plan, logging) = common.into_plan(front, BackPlan::Set(servers), settings, warnings)?;
    if !is_one && plan.observers.want_stderr() {
        return Err(usage("--record and --devtools follow one server; pick it with --server NAME"));
    }
    Ok((plan, logging))
}

fn check(members: &[Member], common: &CommonFlags, warnings: &[String]) -> Result<()> {
    ensure!(!common.interceptors.is_replay(), "--replay stands in for one server, and not for a list of them");
    // The log has not started, and these say why one was skipped.
    let notes: String = warnings.iter().map(|note| format!(" ({note})")).collect();
    ensure!(!members.is_empty(), "every server is disabled or skipped{notes}");
    for (place, member) in members.iter().enumerate() {
        let is_new = members[..place].iter().all(|earlier| earlier.name != member.name);
        ensure!(is_new, "two servers are named {}", member.name.as_deref().unwrap_or_default());
    }
    let fault = |member: &Member| {
        Some(format!("{}: {:#}", member.name.as_deref().unwrap_or_default(), member.back.as_ref().err()?))
    };
    let faults: Option<Vec<String>> = members.iter().map(fault).collect();
    faults.map_or(Ok(()), |faults| Err(anyhow!("no server can be started: {}", faults.join("; "))))
}
