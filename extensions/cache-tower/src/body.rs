//! A response's body, which is still a part of its request while it streams.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use cache_runtime::transaction::Request;
use futures_util::future::BoxFuture;
use http_body::{Body, Frame, SizeHint};

type Polled<B> = Option<Result<Frame<<B as Body>::Data>, <B as Body>::Error>>;

pin_project_lite::pin_project! {
    /// The body of a response from [`CacheService`](crate::CacheService). If it is streamed, its end
    /// waits for the request's evictions.
    pub struct ResponseBody<B: Body> {
        #[pin]
        inner: B,
        state: State<Polled<B>>,
    }
}

enum State<T> {
    Streaming(Request),
    /// The last frame is held back until the evictions are through.
    Ending(BoxFuture<'static, ()>, Option<T>),
    Ended,
}

impl<B: Body> ResponseBody<B> {
    pub(crate) fn new(inner: B, request: Option<Request>) -> Self {
        let state = request.map_or(State::Ended, State::Streaming);
        Self { inner, state }
    }
}

impl<B: Body + Default> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::new(B::default(), None)
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Polled<B>> {
        let mut this = self.project();
        if let State::Streaming(request) = this.state {
            let polled = ready!(request.in_scope(|| this.inner.as_mut().poll_frame(context)));
            if matches!(&polled, Some(Ok(frame)) if frame.is_data()) && !this.inner.is_end_stream()
            {
                return Poll::Ready(polled);
            }
            if let State::Streaming(request) = std::mem::replace(this.state, State::Ended) {
                *this.state = State::Ending(Box::pin(request.end()), Some(polled));
            }
        }
        let State::Ending(evictions, last) = this.state else {
            return this.inner.poll_frame(context);
        };
        ready!(evictions.as_mut().poll(context));
        let last = last.take().flatten();
        *this.state = State::Ended;
        Poll::Ready(last)
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.state, State::Ended) && self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        match self.state {
            State::Ending(..) => SizeHint::default(),
            _ => self.inner.size_hint(),
        }
    }
}
