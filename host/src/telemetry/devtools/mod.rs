//! Shows the traffic in the Network panel of Chrome DevTools.
//!
//! The bridge only appends to a bounded history. Sockets and the browser belong to another thread,
//! where each viewer reads that history at its own pace, so none of them can hold up the traffic.

mod browser;
mod history;
mod installed;
mod listener;
mod rows;
mod viewer;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use history::{History, TrafficLine};
use listener::ViewerListener;
use tokio::sync::watch;
use tracing::warn;

use super::{log, redaction};
use crate::wasm::machine::Trace;

pub(crate) struct DevToolsOptions {
    /// The command line, or the URL's origin and path.
    pub(crate) target: String,
    /// The kind of browser to look for first.
    pub(crate) browser: Option<String>,
    /// The browser to start, with no search.
    pub(crate) browser_path: Option<PathBuf>,
}

/// Dropping it ends the browser and removes its profile.
pub(crate) struct DevTools {
    history: watch::Sender<History>,
    stop: watch::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl DevTools {
    /// A browser that is missing or fails is only a warning: the user can still attach one.
    pub(crate) fn start(options: DevToolsOptions) -> Result<Self> {
        let program = options.browser_path.or_else(|| installed::find(options.browser.as_deref()));
        let tasks = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen for DevTools")?;
        let (history, readable_history) = watch::channel(History::default());
        let (stop, stopped) = watch::channel(());
        let viewers = {
            let _in_its_runtime = tasks.enter();
            ViewerListener::new(listener)?
        };
        let page = viewers.page();
        log::announce(&format!("to attach DevTools, paste this into the address bar of Chrome or Edge: {page}"));

        let site = rows::site(&redaction::redact(&options.target));
        let thread = std::thread::spawn(move || {
            let show = async {
                let Some(program) = program else { return warn!("found no Chrome, Chromium or Edge to start") };
                if let Err(error) = browser::show(program, &page, stopped.clone()).await {
                    warn!("cannot open DevTools: {error:#}");
                }
            };
            tasks.block_on(async { tokio::join!(show, viewers.serve(site, readable_history, stopped.clone())) });
        });
        Ok(Self { history, stop, thread: Some(thread) })
    }

    pub(crate) fn observe(&self, trace: &Trace) {
        let line = TrafficLine::new(trace);
        self.history.send_modify(|history| history.push(line));
    }
}

impl Drop for DevTools {
    fn drop(&mut self) {
        _ = self.stop.send(());
        _ = self.thread.take().map(JoinHandle::join);
    }
}
