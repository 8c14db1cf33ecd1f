//! Serves a component's `wasi:http` export, with an instance for each request.
//!
//! The gate and the credentials stay here, so the component gets no secret but the sealing keys.

mod context;
mod egress;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use context::Context;
use egress::Egress;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HOST, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use mcp_bridge_gate::{CALLER_HEADER, CREDENTIAL_HEADERS, Rules};
use tokio::sync::{oneshot, watch};
use wasmtime::Store;
use wasmtime_wasi_http::p2::bindings::ProxyPre;
use wasmtime_wasi_http::p2::bindings::http::types::Scheme;
use wasmtime_wasi_http::p2::body::HyperOutgoingBody;
use wasmtime_wasi_http::{Error, WasiBody, WasiHttpView};

use crate::fronts::http::{Attended, Handler, HttpFront, Refusal};
use crate::log::{self, log};
use crate::plan::{Back, Front, Plan};
use crate::restraints::CORE_FAILED;
use crate::runtime::{self, Limits, Loader, Pace};
use crate::status::Health;
use crate::{cli, urls};

/// How long an instance may go on when its client has gone, to cancel a call or end a session.
const AFTERMATH: Duration = Duration::from_secs(5);
const FIRST_REPLY: Duration = Duration::from_secs(30);

pub(crate) struct Options {
    /// The keys that seal session ids, with commas between.
    pub(crate) secret: Option<String>,
    pub(crate) forwards_auth: bool,
}

pub(crate) struct Program {
    linked: ProxyPre<Context>,
    pub(crate) is_foreign: bool,
}

struct Edge {
    program: Program,
    environment: Vec<(&'static str, String)>,
    egress: Arc<Egress>,
    limits: Limits,
    rules: Rules,
    forwards_auth: bool,
}

/// Its instance knows by the sender that somebody still reads.
type EdgeBody = Attended<HyperOutgoingBody, oneshot::Sender<()>>;

pub(crate) async fn serve(program: Program, plan: Plan, mut stopping: watch::Receiver<bool>) -> Result<i32> {
    let (Front::Http { options, path, .. }, Back::Remote(target), Some(Options { secret, forwards_auth })) =
        (plan.front, plan.back, plan.edge)
    else {
        unreachable!("the edge is an HTTP front on a URL")
    };
    let environment = vec![
        ("MCP_BRIDGE_HOST_CONFIG", serde_json::to_string(&plan.config)?),
        ("TARGET_URL", urls::bare(&target.url)),
        ("MCP_BRIDGE_SECRET", secret.unwrap_or_default()),
        ("MCP_BRIDGE_FORWARD_AUTH", forwards_auth.to_string()),
    ];
    let egress = Arc::new(Egress::new(*target, plan.max_message, program.is_foreign)?);
    let edge = Edge { program, environment, egress, limits: plan.limits, rules: options.rules.clone(), forwards_auth };
    tokio::time::timeout(FIRST_REPLY, edge.try_settings()).await.context("the component answers no request")??;
    let front = HttpFront::start(*options, edge)?;
    log::announce(&format!("listening on {}{path}", front.origin));
    _ = stopping.wait_for(|is_stopping| *is_stopping).await;
    front.finish(plan.drain_timeout).await;
    Ok(0)
}

impl Options {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        self.secret.iter().flat_map(|keys| keys.split([',', '\n'])).map(|key| key.trim().to_owned())
    }
}

impl Program {
    pub(crate) fn load(loader: &Loader, file: Option<&Path>) -> Result<Self> {
        let (component, is_foreign) = runtime::component(loader, file)?;
        loader.expect_checksums_used()?;
        let linked = context::link(&component).with_context(|| runtime::lacks(file, "wasi:http/incoming-handler"))?;
        Ok(Self { linked, is_foreign })
    }
}

impl Edge {
    /// A component that cannot work with its settings answers any request with 500.
    async fn try_settings(&self) -> Result<()> {
        let request = Request::options("/").body(Empty::new().map_err(|never| match never {}).boxed_unsync())?;
        let response = self.run(request, None).await.map_err(|_| anyhow!("the component answers no request"))?;
        if response.status() != StatusCode::INTERNAL_SERVER_ERROR {
            return Ok(());
        }
        let body = Limited::new(response.into_body(), 64 * 1024).collect().await.map_err(|error| anyhow!(error))?;
        let reply: serde_json::Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
        Err(cli::usage(reply["error"]["message"].as_str().unwrap_or("the component refuses its settings")))
    }

    async fn run(
        &self,
        mut request: Request<WasiBody>,
        authorization: Option<HeaderValue>,
    ) -> Result<Response<EdgeBody>, Refusal> {
        // WASI needs a name, and the gate has judged the real one.
        request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
        let context = Context::new(&self.environment, self.egress.outbound(authorization), self.limits);
        let (program, limits) = (self.program.linked.clone(), self.limits);
        let ((outlet, reply), (presence, departure)) = (oneshot::channel(), oneshot::channel::<()>());
        tokio::spawn(async move {
            let mut store = Store::new(program.engine(), context);
            store.limiter(|context| &mut context.allowance);
            let pace = Pace::set(&mut store, limits, || true);
            let handle = async {
                let request = store.data_mut().http().new_incoming_request(Scheme::Http, request)?;
                let outlet = store.data_mut().http().new_response_outparam(outlet)?;
                let instance = program.instantiate_async(&mut store).await?;
                instance.wasi_http_incoming_handler().call_handle(&mut store, request, outlet).await
            };
            let outcome = tokio::select! {
                outcome = pace.watch(handle) => outcome,
                () = async { _ = departure.await; tokio::time::sleep(AFTERMATH).await } => Ok(()),
            };
            if let Err(error) = outcome {
                log!(Error, "the core {}", store.data().allowance.explain(&error, "--max-memory", "--step-timeout"));
            }
        });
        let response = reply.await.ok().and_then(Result::ok).ok_or(CORE_FAILED)?;
        crate::restraints::check_status(response.status().as_u16()).map_err(|reason| {
            log!(Warn, "refused an action of the core: {reason}");
            CORE_FAILED
        })?;
        Ok(response.map(|body| Attended(body, presence)))
    }
}

impl Handler for Edge {
    type Body = EdgeBody;

    fn health(&self, path: &str, health_paths: &[String]) -> Option<Health> {
        health_paths.iter().any(|health| health == path).then_some(Health::Good)
    }

    async fn handle(&self, mut head: Parts, body: Incoming, caller: u64) -> Result<Response<EdgeBody>, Refusal> {
        let authorization = head.headers.remove(AUTHORIZATION).filter(|_| self.forwards_auth);
        CREDENTIAL_HEADERS.iter().for_each(|name| _ = head.headers.remove(*name));
        head.headers.insert(CALLER_HEADER, caller.into());
        head.headers.append(CALLER_HEADER, self.rules.identity(caller).into());
        self.run(Request::from_parts(head, body.map_err(Error::Hyper).boxed_unsync()), authorization).await
    }
}
