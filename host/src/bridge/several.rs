//! Several servers behind one port. Each has a thread, so a large message holds up only its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;

use super::{Commons, Station};
use crate::channel;
use crate::fronts::http::{self, Forwarder, HttpFront, Route, Routes, mount};
use crate::log::{self, log};
use crate::plan::{Back, Front, Mounted, Plan};
use crate::status::Status;

struct Running {
    name: Option<String>,
    /// Dropped if it could not be set up.
    ready: oneshot::Receiver<()>,
    exit_code: oneshot::Receiver<i32>,
}

pub(super) async fn serve(plan: Plan, commons: Commons) -> Result<i32> {
    let (Front::Http { options, path, .. }, Back::Several(servers)) = (plan.front, plan.back) else {
        unreachable!("several servers need paths")
    };
    let started: Result<Vec<_>> = servers.into_iter().map(|server| start(server, &options, commons.clone())).collect();
    let (routes, started): (Vec<_>, Vec<_>) = started?.into_iter().unzip();
    let mut running = Vec::new();
    for Running { name, ready, exit_code } in started {
        if ready.await.is_ok() {
            running.push((name, exit_code));
        }
    }
    anyhow::ensure!(!running.is_empty(), "no server can be started");
    commons.loader.expect_checksums_used()?;

    let front = HttpFront::start(*options, Routes::new(routes, path.clone()))?;
    for (name, _) in &running {
        log::speak_for(name.clone());
        log::announce(&format!("listening on {}{}{path}", front.origin, mount(name.as_deref())));
    }
    log::speak_for(None);
    let mut worst = 0;
    for (_, exit_code) in running {
        worst = worst.max(exit_code.await.unwrap_or(1));
    }
    front.finish(Duration::ZERO).await;
    Ok(worst)
}

fn start(Mounted { name, plan }: Mounted, options: &http::Options, commons: Commons) -> Result<(Route, Running)> {
    let (way_in, status) = (channel::inbox(), Arc::<Status>::default());
    let route = Route { name: name.clone(), forwarder: Forwarder::new(options, way_in.0.clone(), status.clone()) };
    let ((set_up, ready), (exited, exit_code)) = (oneshot::channel(), oneshot::channel());
    let own_status = status.clone();
    let work = async move {
        let (mut station, instance) = Station::set_up(&plan?, &commons, way_in, status).await?;
        _ = set_up.send(());
        let outcome = station.outlast_traps(instance).await;
        station.driver.back.wind_down().await;
        outcome
    };
    let own_name = name.clone();
    std::thread::Builder::new().spawn(move || {
        log::speak_for(own_name);
        let outcome = crate::block_on(async { tokio::spawn(work).await.map_err(|panic| anyhow!(panic)) });
        let code = outcome.flatten().flatten().inspect_err(|error| {
            log!(Error, "{error:#}");
            own_status.fail(format!("{error:#}"));
        });
        _ = exited.send(code.unwrap_or(1));
    })?;
    Ok((route, Running { name, ready, exit_code }))
}
