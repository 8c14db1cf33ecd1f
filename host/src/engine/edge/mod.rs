//! Serves a component's `wasi:http` export, with an instance for each request.
//!
//! The gate and the credentials stay here, so the component gets no secret but the sealing keys.

mod context;
mod egress;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use context::EdgeContext;
use egress::Egress;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::header::{HOST, HeaderValue};
use hyper::{Request, Response, StatusCode};
use mcp_bridge_common::rights::DEFAULT_SERVER;
use mcp_bridge_gate::{MEMO_HEADER, MEMO_VARIABLE, RIGHTS_VARIABLE};
use tokio::sync::oneshot;
use tracing::{error, warn};
use wasmtime::Store;
use wasmtime::component::Component;
use wasmtime_wasi_http::p2::bindings::ProxyPre;
use wasmtime_wasi_http::p2::bindings::http::types::Scheme;
use wasmtime_wasi_http::p2::body::HyperOutgoingBody;
use wasmtime_wasi_http::{WasiBody, WasiHttpView};

use super::limits::{self, CORE_FAILED};
use crate::access::Caller;
use crate::config;
use crate::config::edge::{EdgePlan, MergedList};
use crate::net::guarded_body::GuardedBody;
use crate::net::urls;
use crate::telemetry::activity;
use crate::wasm::{self, CpuTimer, Loader, WasmLimits};

/// How long an instance may go on when its client has gone, to cancel a call or end a session.
const GRACE_AFTER_DISCONNECT: Duration = Duration::from_secs(5);

pub(crate) struct EdgeComponent {
    linked: ProxyPre<EdgeContext>,
    pub(crate) is_foreign: bool,
}

pub(crate) struct Replica {
    component: EdgeComponent,
    /// None if it merges.
    server: Option<Arc<str>>,
    environment: Vec<(&'static str, String)>,
    /// What instances leave for later ones. None for a foreign core, which may refuse a variable that it does not know.
    memo: Option<Mutex<String>>,
    egress: Arc<Egress>,
    limits: WasmLimits,
}

/// Its instance knows by the sender that somebody still reads.
pub(crate) type EdgeBody = GuardedBody<HyperOutgoingBody, oneshot::Sender<()>>;

impl EdgeComponent {
    pub(crate) fn component(&self) -> &Component {
        self.linked.instance_pre().component()
    }

    pub(crate) fn load(loader: &Loader, file: Option<&Path>) -> Result<Self> {
        let (component, is_foreign) = wasm::component(loader, file)?;
        loader.expect_checksums_used()?;
        let linked =
            context::link(&component).with_context(|| wasm::missing_interface(file, "wasi:http/incoming-handler"))?;
        Ok(Self { linked, is_foreign })
    }
}

impl Replica {
    pub(crate) fn new(component: EdgeComponent, plan: EdgePlan, limits: WasmLimits) -> Result<Self> {
        let EdgePlan { mut config, targets, merged, secret, forwards_auth } = plan;
        activity::configure(&mut config, false);
        let server = merged.is_none().then(|| config.access.server_name.as_deref().unwrap_or(DEFAULT_SERVER).into());
        let mut environment = vec![
            ("MCP_BRIDGE_HOST_CONFIG", config.to_json()),
            ("MCP_BRIDGE_SECRET", secret.unwrap_or_default()),
            ("MCP_BRIDGE_FORWARD_AUTH", forwards_auth.to_string()),
        ];
        match merged {
            Some(MergedList { list, merge, .. }) => environment.extend([
                ("TARGET_SERVERS", list),
                ("MCP_BRIDGE_SEARCH", merge.search.to_string()),
                ("MCP_BRIDGE_MAX_NAME_LENGTH", merge.max_name_length.to_string()),
            ]),
            None => environment.push(("TARGET_URL", urls::bare(&targets[0].url))),
        }
        let egress = Arc::new(Egress::new(targets, config.limits.max_message, component.is_foreign)?);
        Ok(Self { memo: (!component.is_foreign).then(Mutex::default), component, server, environment, egress, limits })
    }

    /// A component that cannot work with its settings answers any request with 500.
    pub(crate) async fn try_settings(&self) -> Result<()> {
        let request = Request::options("/").body(Empty::new().map_err(|never| match never {}).boxed_unsync())?;
        let response =
            self.run(request, None, None).await.map_err(|_| anyhow!("the core did not answer a trial request"))?;
        if response.status() != StatusCode::INTERNAL_SERVER_ERROR {
            return Ok(());
        }
        let body = Limited::new(response.into_body(), 64 * 1024).collect().await.map_err(|error| anyhow!(error))?;
        let reply: serde_json::Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
        Err(config::usage(reply["error"]["message"].as_str().unwrap_or("the core refuses its settings")))
    }

    /// `authorization` is the client's, where that is to be passed on.
    pub(crate) async fn run(
        &self,
        mut request: Request<WasiBody>,
        authorization: Option<HeaderValue>,
        caller: Option<&Caller>,
    ) -> Result<Response<EdgeBody>, (u16, &'static str)> {
        // WASI needs a name, and the gate has judged the real one.
        request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
        let memo = || self.memo.as_ref().map(|memo| memo.lock().unwrap_or_else(PoisonError::into_inner));
        let mut environment = self.environment.clone();
        environment.extend(memo().map(|memo| (MEMO_VARIABLE, memo.clone())));
        let (server, name) = (self.server.clone(), caller.map(|caller| caller.name.clone()));
        let reports = Arc::new(move |line: &[u8]| {
            activity::get().into_iter().for_each(|it| it.take(server.as_deref(), line, &|_| name.clone()))
        });
        environment.extend(
            caller
                .and_then(|caller| caller.rights.as_deref())
                .map(|rights| (RIGHTS_VARIABLE, serde_json::json!(rights).to_string())),
        );
        let context = EdgeContext::new(&environment, self.egress.http_hooks(authorization), reports, self.limits);
        let (component, limits) = (self.component.linked.clone(), self.limits);
        let ((outparam, reply), (client_guard, client_gone)) = (oneshot::channel(), oneshot::channel::<()>());
        tokio::spawn(async move {
            let mut store = Store::new(component.engine(), context);
            store.limiter(|context| &mut context.limiter);
            let cpu_timer = CpuTimer::set(&mut store, limits, || true);
            let handle = async {
                let request = store.data_mut().http().new_incoming_request(Scheme::Http, request)?;
                let outparam = store.data_mut().http().new_response_outparam(outparam)?;
                let instance = component.instantiate_async(&mut store).await?;
                instance.wasi_http_incoming_handler().call_handle(&mut store, request, outparam).await
            };
            let outcome = tokio::select! {
                outcome = cpu_timer.watch(handle) => outcome,
                () = async { _ = client_gone.await; tokio::time::sleep(GRACE_AFTER_DISCONNECT).await } => Ok(()),
            };
            if let Err(error) = outcome {
                error!("the core {}", store.data().limiter.explain(&error, "--max-memory", "--step-timeout"));
            }
        });
        let mut response = reply.await.ok().and_then(Result::ok).ok_or(CORE_FAILED)?;
        if let Some((update, mut memo)) = response.headers_mut().remove(MEMO_HEADER).zip(memo()) {
            *memo = update.to_str().unwrap_or_default().into();
        }
        limits::check_status(response.status().as_u16()).map_err(|reason| {
            warn!("refused an action of the core: {reason}");
            CORE_FAILED
        })?;
        Ok(response.map(|body| GuardedBody(body, client_guard)))
    }
}
