//! Turns an entry of a list into a back end.

use std::num::NonZeroU16;

use anyhow::Result;
use mcp_bridge_common::config::{Remote, Transport};
use mcp_bridge_process::Launch;

use crate::cli::child::ChildFlags;
use crate::cli::common::{self, ChosenServer};
use crate::cli::guard_check::GuardCheck;
use crate::cli::oauth::OAuthFlags;
use crate::cli::remote::RemoteFlags;
use crate::cli::sandbox::SandboxFlags;
use crate::config::plan::BackPlan;
use crate::config::server_list::{Endpoint, EntryTransport, ListedServer, Program};
use crate::config::target::{Login, Target};

/// The flags that bear on an entry. A verb that lacks some has their defaults.
pub(in crate::cli) struct EntryFlags<'a> {
    pub(in crate::cli) child: Option<&'a ChildFlags>,
    pub(in crate::cli) sandbox: &'a SandboxFlags,
    pub(in crate::cli) remote: &'a RemoteFlags,
    pub(in crate::cli) oauth: &'a OAuthFlags,
    pub(in crate::cli) guards: &'a GuardCheck<'a>,
}

impl EntryFlags<'_> {
    /// The outer error lies in the flags, or leaves a guard open. The inner one concerns this server alone.
    pub(in crate::cli) fn choose(
        &self,
        name: &str,
        server: ListedServer,
        warnings: &mut Vec<String>,
    ) -> Result<Result<ChosenServer>> {
        let mut remote = Remote::default();
        let back = match server.transport {
            EntryTransport::Program(program) => {
                self.guards.check_entry(name, &program, warnings)?;
                self.launch(program, warnings)?.map(BackPlan::Process)
            }
            EntryTransport::Endpoint(endpoint) => {
                if endpoint.is_sse {
                    remote.transport = Transport::SseFirst;
                }
                target(&endpoint, self.remote, self.oauth, None).map(|target| BackPlan::Remote(Box::new(target)))
            }
        };
        Ok(back.map(|back| ChosenServer {
            back,
            remote,
            tools: server.tools,
            isolate: server.isolate,
            name: Some(name.into()),
        }))
    }

    fn launch(
        &self,
        Program { command, env, unset, cwd, sandbox }: Program,
        warnings: &mut Vec<String>,
    ) -> Result<Result<Launch>> {
        let mut launch = common::launch(command.into_iter().map(Into::into).collect());
        let of_flags = self.child.map(ChildFlags::variables).transpose()?.unwrap_or_default().iter().cloned();
        let all = of_flags.filter(|(name, _)| !unset.contains(name)).chain(env);
        launch.env = all.map(|(name, value)| (name.into(), value.into())).collect();
        launch.hidden_env.extend(unset.into_iter().map(Into::into));
        launch.cwd = Some(cwd);
        let confined = self.sandbox.apply(&mut launch, *sandbox, warnings)?;
        Ok(confined.and_then(|()| Ok(launch.check()?)).map(|()| launch))
    }
}

/// The flags beat the entry. `callback_port` is one that followed the URL.
pub(in crate::cli) fn target(
    endpoint: &Endpoint,
    remote: &RemoteFlags,
    oauth: &OAuthFlags,
    callback_port: Option<NonZeroU16>,
) -> Result<Target> {
    let target = remote.target(&endpoint.url, endpoint.headers.clone())?;
    let preset = endpoint.login.clone().or_else(|| oauth.is_used().then(Default::default));
    let options = preset.map(|preset| oauth.options_for(&target, remote, &endpoint.url, callback_port, &preset));
    Ok(Target { login: options.transpose()?.map_or(Login::Off, |options| Login::OAuth(options.into())), ..target })
}
