//! A component's `wasi:http` requests. They leave only through a function of ours, which decides
//! where they may go and what they carry.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::try_unfold;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::{Request, Response};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

type Sent = BoxFuture<'static, Result<reqwest::Response, Error>>;
type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

#[derive(Clone)]
pub(crate) struct HttpHooks(Arc<dyn Fn(Request<WasiBody>) -> Sent + Send + Sync>);

impl HttpHooks {
    /// `send` refuses with `Error::HttpRequestDenied`, and must follow no redirect out of its grant.
    pub(crate) fn new(send: impl Fn(Request<WasiBody>) -> Sent + Send + Sync + 'static) -> Self {
        Self(Arc::new(send))
    }
}

impl WasiHttpHooks for HttpHooks {
    /// Our client writes it, from the URL that was checked.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Done), Error>> + Send> {
        let (sent, options) = (self.0(request), options.unwrap_or_default());
        Box::new(async move {
            let response = within(options.first_byte_timeout, sent).await??;
            let mut head = Response::new(());
            (*head.status_mut(), *head.headers_mut()) = (response.status(), response.headers().clone());
            let frames = try_unfold(response, move |mut response| async move {
                let chunk = within(options.between_bytes_timeout, response.chunk()).await?;
                Ok(chunk.map_err(|_| Error::ConnectionTerminated)?.map(|bytes| (Frame::data(bytes), response)))
            });
            let response = head.map(|()| StreamBody::new(frames).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Done))
        })
    }
}

async fn within<T>(limit: Option<Duration>, work: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(limit.unwrap_or(Duration::MAX), work).await.map_err(|_| Error::ConnectionReadTimeout)
}
