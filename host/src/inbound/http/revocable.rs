//! A response's body that ends when its caller is revoked, whatever the core does.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Method;
use hyper::body::{Body, Frame, SizeHint};
use hyper::http::request::Parts;

use crate::access::Caller;
use crate::os::clock::now_seconds;

pub(crate) struct RevocableBody<B> {
    body: B,
    end: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl<B: Body> RevocableBody<B> {
    /// A stream that only listens also ends when its token does, at `expiry`. Its client then opens it again with a
    /// new one. A call may finish.
    pub(super) fn prepare(
        head: &Parts,
        caller: Option<&Caller>,
        expiry: Option<u64>,
    ) -> impl FnOnce(B) -> Self + use<B> {
        let (lasting, expiry) = (caller.map(|caller| caller.lasting.clone()), expiry.filter(|_| is_listening(head)));
        move |body| {
            let end = lasting.filter(|_| body.size_hint().exact().is_none()).map(
                |lasting| -> Pin<Box<dyn Future<Output = ()> + Send>> {
                    let left = expiry
                        .map_or(Duration::MAX, |expiry| Duration::from_secs(expiry.saturating_sub(now_seconds())));
                    Box::pin(async move { _ = tokio::time::timeout(left, lasting.revoked.cancelled()).await })
                },
            );
            Self { body, end }
        }
    }
}

pub(super) fn is_listening(head: &Parts) -> bool {
    head.method == Method::GET || head.headers.get("mcp-method").is_some_and(|method| method == "subscriptions/listen")
}

impl<B: Body + Unpin> Body for RevocableBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        if self.end.as_mut().is_some_and(|end| end.as_mut().poll(context).is_ready()) {
            self.end = Some(Box::pin(std::future::ready(())));
            return Poll::Ready(None);
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
