//! A response's body that ends when its caller is revoked, whatever the core does.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::OptionFuture;
use hyper::Method;
use hyper::body::{Body, Frame, SizeHint};
use hyper::http::request::Parts;
use tokio::time::timeout;

use super::closing::Closing;
use crate::access::Caller;
use crate::os::clock::now_seconds;

pub(crate) struct RevocableBody<B> {
    body: B,
    end: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl<B: Body> RevocableBody<B> {
    /// A stream that only listens also ends when its token does, at `expiry`, and at `closing`. Its client
    /// then opens it again. A call may finish.
    pub(super) fn prepare(
        head: &Parts,
        caller: Option<&Caller>,
        expiry: Option<u64>,
        closing: Option<&Closing>,
    ) -> impl FnOnce(B) -> Self + use<B> {
        let (lasting, expiry) = (caller.map(|caller| caller.lasting.clone()), expiry.filter(|_| is_listening(head)));
        let closing = closing.filter(|_| is_listening(head)).cloned();
        move |body| {
            let can_end = (lasting.is_some() || closing.is_some()) && body.size_hint().exact().is_none();
            let left = expiry.map_or(Duration::MAX, |expiry| Duration::from_secs(expiry.saturating_sub(now_seconds())));
            let end = async move {
                let revoked = OptionFuture::from(lasting.as_ref().map(|it| timeout(left, it.revoked.cancelled())));
                tokio::select! { Some(_) = revoked => {}, Some(_) = OptionFuture::from(closing.map(Closing::begun)) => {} }
            };
            Self { body, end: can_end.then(|| Box::pin(end) as _) }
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
