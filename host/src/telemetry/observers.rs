//! What consumes the core's reports of traffic. None of them can change it.

use anyhow::Result;
use tracing::error;

use super::devtools::{DevTools, DevToolsOptions};
use super::printer::Printer;
use super::recorder::Recorder;
use crate::config::observers::{BrowserChoice, ObserverOptions};
use crate::wasm::machine::Trace;

type Tap = Box<dyn FnMut(&Trace) + Send>;

pub(crate) struct Observers {
    printer: Option<Printer>,
    recorder: Option<Recorder>,
    devtools: Option<DevTools>,
    /// For `doctor`.
    pub(crate) tap: Option<Tap>,
}

impl Observers {
    /// Call it inside the runtime. `target` names the server.
    pub(crate) fn start(options: &ObserverOptions, target: String) -> Result<Self> {
        let view = |BrowserChoice { name, path }| DevToolsOptions { target, browser: name, browser_path: path };
        Ok(Self {
            printer: options.trace.then(Printer::start),
            recorder: options.record.as_deref().map(Recorder::create).transpose()?,
            devtools: options.devtools.clone().map(view).map(DevTools::start).transpose()?,
            tap: None,
        })
    }

    pub(crate) fn observe(&mut self, trace: &Trace) {
        if let Some(printer) = &mut self.printer {
            printer.print(trace);
        }
        if let Some(tap) = &mut self.tap {
            tap(trace);
        }
        if let Some(devtools) = &self.devtools {
            devtools.observe(trace);
        }
        if let Some(Err(error)) = self.recorder.as_mut().map(|recorder| recorder.record(trace)) {
            error!("the recording stops here: {error}");
            self.recorder = None;
        }
    }
}
