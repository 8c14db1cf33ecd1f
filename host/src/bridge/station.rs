//! One server's core, with all that outlives an instance of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use mcp_bridge_process::Stop;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{broadcast, watch};

use crate::backs::{Back, Processes, Remote};
use crate::channel::{Inbox, Input};
use crate::driver::Driver;
use crate::log::log;
use crate::observers::Observers;
use crate::plan::{self, Plan};
use crate::plugins::Plugins;
use crate::restraints::Restraints;
use crate::runtime::machine::Event;
use crate::runtime::{Core, Instance, Limits, Loader};
use crate::status::{self, Status};

const PAUSE_AFTER_TRAP: Duration = Duration::from_millis(250);

/// What all the servers of one process share.
#[derive(Clone)]
pub(crate) struct Commons {
    pub(crate) core: Core,
    pub(crate) loader: Loader,
    pub(crate) passed_signals: broadcast::Sender<Stop>,
    /// Becomes true when the user asks the bridge to stop.
    pub(crate) stopping: watch::Receiver<bool>,
}

pub(crate) struct Station {
    pub(crate) driver: Driver,
    commons: Commons,
    config: String,
    limits: Limits,
}

impl Station {
    /// Also makes the first instance, so that whatever cannot work shows before a client comes.
    pub(crate) async fn set_up(
        plan: &Plan,
        commons: &Commons,
        (inbox, inputs): (Inbox, UnboundedReceiver<Input>),
        status: Arc<Status>,
    ) -> Result<(Self, Instance)> {
        let back = match &plan.back {
            plan::Back::Process { launch, is_transparent } => {
                let signals = is_transparent.then(|| commons.passed_signals.clone());
                Back::Process(Box::new(Processes::new(launch.clone(), signals, plan.limits, &commons.loader)?))
            }
            plan::Back::Remote(target) => Back::Remote(Remote::new(*target.clone())?),
            plan::Back::None { .. } | plan::Back::Several(_) => Back::None,
        };
        let plugins = Plugins::load(&plan.plugins, &commons.loader).await?;
        let mut config = plan.config.clone();
        if !matches!(plan.front, plan::Front::Stdio(_)) {
            config.insert("statusGrant".into(), status::GRANT.into());
        }
        let config = serde_json::to_string(&config)?;
        let instance = commons.core.instantiate(&config, plan.limits)?;
        plan.files.watch();
        tokio::spawn(announce_shutdown(commons.stopping.clone(), inbox.clone()));
        let driver = Driver {
            inbox,
            inputs,
            slots: HashMap::new(),
            back,
            files: plan.files.clone(),
            plugins,
            observers: Observers::start(&plan.observers, plan.back.title())?,
            status,
            status_channel: None,
            restraints: Restraints::new(plan, commons.core.is_foreign),
        };
        Ok((Self { driver, commons: commons.clone(), config, limits: plan.limits }, instance))
    }

    /// Drives one instance after another, until one exits. Returns its code.
    pub(super) async fn outlast_traps(&mut self, instance: Instance) -> Result<i32> {
        let outcome = self.drive_instances(instance).await;
        self.driver.retire();
        outcome
    }

    async fn drive_instances(&mut self, mut instance: Instance) -> Result<i32> {
        loop {
            match self.driver.drive(instance).await {
                Ok(code) => return Ok(code),
                Err(trap) => log!(Error, "{trap:#}; open requests have failed, and sessions have ended"),
            }
            if *self.commons.stopping.borrow() {
                return Ok(1);
            }
            tokio::time::sleep(PAUSE_AFTER_TRAP).await;
            instance = self.commons.core.instantiate(&self.config, self.limits)?;
        }
    }
}

async fn announce_shutdown(mut stopping: watch::Receiver<bool>, inbox: Inbox) {
    if stopping.wait_for(|is_stopping| *is_stopping).await.is_ok() {
        inbox.send(Input::Event(Event::Shutdown));
    }
}
