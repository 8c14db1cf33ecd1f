//! The servers of a list that a bridge can serve, and the listener for them.

use anyhow::{Result, anyhow, ensure};
use mcp_bridge_common::config::Http;

use super::backend::EntryFlags;
use super::flags::ListFlags;
use super::loops;
use crate::cli::common::ChosenServer;
use crate::cli::listener::ListenerFlags;
use crate::config::listener::ListenerOptions;
use crate::config::personal::{Credentials, NEEDS_LOGIN};
use crate::config::plan::BackPlan;
use crate::config::server_list::{self, Entry, EntryState, ListedServer};
use crate::config::target::Login;
use crate::config::usage;

/// A server of a set.
pub(in crate::cli) struct Member {
    /// None for the one at the usual paths.
    pub(in crate::cli) name: Option<String>,
    pub(in crate::cli) server: Result<ChosenServer>,
    pub(in crate::cli) prefix: Option<String>,
    pub(in crate::cli) fingerprint: String,
    /// If each caller brings their own.
    pub(in crate::cli) credentials: Option<Credentials>,
}

/// Those of a list that are switched on. One that is wrong fails alone.
pub(in crate::cli) fn members(
    list: &ListFlags,
    entry_flags: &EntryFlags,
    has_default: bool,
    warnings: &mut Vec<String>,
) -> Result<Vec<Member>> {
    if list.file().is_some_and(server_list::was_started_by) {
        return Err(usage("an entry of this list has started this bridge, which would start that entry again"));
    }
    let mut members = Vec::new();
    for Entry { name, state, warnings: notes, fingerprint } in
        list.entries(entry_flags.child, entry_flags.guards, warnings)?
    {
        warnings.extend(notes);
        let mut skip = |cause: &str| warnings.push(format!("the server {name} is skipped: {cause}"));
        match state {
            EntryState::Off(_) => {}
            EntryState::Skipped(cause) => skip(&cause),
            EntryState::On(server)
                if entry_flags.guards.listener.map_or(Ok(false), |it| leads_here(&server, it, has_default))? =>
            {
                skip(loops::CAUSE)
            }
            EntryState::On(mut server) => {
                let (prefix, credentials) = (server.prefix.clone(), server.credentials.take());
                let has_login = entry_flags.guards.listener.is_some_and(|listener| listener.login.login);
                ensure!(credentials.is_none() || has_login, usage(format!("{name}: {NEEDS_LOGIN}")));
                let server = entry_flags.choose(&name, *server, warnings)?;
                members.push(Member { server, name: Some(name), prefix, fingerprint, credentials })
            }
            EntryState::Wrong(cause) => members.push(Member {
                server: Err(anyhow!(cause)),
                name: Some(name),
                prefix: None,
                fingerprint,
                credentials: None,
            }),
        }
    }
    Ok(members)
}

/// For a server that is served alone.
pub(in crate::cli) fn expect_no_loop(name: &str, server: &ListedServer, listener: &ListenerFlags) -> Result<()> {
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
pub(in crate::cli) fn listener_for<'a>(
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
