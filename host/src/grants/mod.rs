//! All that a core may open. It names a grant by its number, and can choose no command, origin or file.

mod catalog;
mod client_pool;
mod files;
mod http;
mod members;
mod pins;
mod plugins;
mod process;
mod running;
mod wasm_server;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
pub(crate) use http::HttpGrant;
use mcp_bridge_process::Stop;
use plugins::Plugins;
use process::ProcessGrant;
use tokio::sync::broadcast;

use crate::access::Callers;
use crate::channel::ChannelHandle;
use crate::config::files::FileGrants;
use crate::config::grant_numbers::{BACK_END, CATALOG};
use crate::config::members::Members;
use crate::config::plan::{BackPlan, ServerPlan};
use crate::net::headers::HeaderFilter;
use crate::wasm::machine::{Fetch, Grant};
use crate::wasm::{Loader, WasmLimits};

/// Those of one server.
pub(crate) struct Grants {
    back_end: BackEnd,
    plugins: Plugins,
    files: FileGrants,
    catalog: Option<PathBuf>,
}

enum BackEnd {
    Process(Box<ProcessGrant>),
    Http(HttpGrant, HeaderFilter),
    Merge(Members, Arc<Callers>),
    None,
}

impl Grants {
    /// Call it inside the runtime. A transparent process gets the `signals`.
    pub(crate) async fn load(
        plan: &ServerPlan,
        headers: HeaderFilter,
        limits: WasmLimits,
        loader: &Loader,
        signals: &broadcast::Sender<Stop>,
        callers: &Arc<Callers>,
    ) -> Result<Self> {
        let back_end = match &plan.back {
            BackPlan::Process(launch) => {
                let signals = plan.is_transparent().then(|| signals.clone());
                BackEnd::Process(Box::new(ProcessGrant::new(launch.clone(), signals, limits, loader)?))
            }
            BackPlan::Remote(target) => BackEnd::Http(HttpGrant::new(*target.clone())?, headers),
            BackPlan::Merge(members) => BackEnd::Merge(members.clone(), callers.clone()),
            BackPlan::None => BackEnd::None,
        };
        let plugins = Plugins::load(&plan.plugins, loader).await?;
        files::watch(&plan.files);
        Ok(Self { back_end, plugins, files: plan.files.clone(), catalog: plan.catalog.clone() })
    }

    pub(crate) fn open(&mut self, grant: Grant, handle: &mut ChannelHandle) -> Result<(), String> {
        match (grant, &mut self.back_end) {
            (BACK_END, BackEnd::Process(process)) => process.spawn(handle),
            (BACK_END, _) => Err(format!("grant {grant} is not a process")),
            (CATALOG, _) => {
                tokio::spawn(catalog::serve(self.catalog.clone().ok_or("there is no catalog")?, handle.output()));
                Ok(())
            }
            _ if self.plugins.has(grant) => {
                self.plugins.open(grant, handle);
                Ok(())
            }
            _ => files::open(&self.files, grant, handle),
        }
    }

    pub(crate) fn fetch(&mut self, fetch: Fetch, handle: &mut ChannelHandle) -> Result<(), String> {
        match &self.back_end {
            BackEnd::Http(http, headers) if fetch.grant == BACK_END => http.fetch(fetch, *headers, handle),
            BackEnd::Merge(members, callers) => members::fetch(members, callers, fetch, handle),
            _ => Err(format!("grant {} is not a URL", fetch.grant)),
        }
    }

    /// Returns when nothing that was started is left. Every channel must have been closed.
    pub(crate) async fn wait_for_processes(&mut self) {
        if let BackEnd::Process(process) = &mut self.back_end {
            process.wait_for_all().await;
        }
    }
}
