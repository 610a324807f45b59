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
        // Absent in a 304.
        #[pin]
        inner: Option<B>,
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
    pub(crate) fn new(inner: Option<B>, request: Option<Request>) -> Self {
        let state = request.map_or(State::Ended, State::Streaming);
        Self { inner, state }
    }
}

impl<B: Body + Default> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::new(Some(B::default()), None)
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Polled<B>> {
        let this = self.project();
        let Some(mut inner) = this.inner.as_pin_mut() else {
            return Poll::Ready(None);
        };
        if let State::Streaming(request) = this.state {
            let polled = ready!(request.in_scope(|| inner.as_mut().poll_frame(context)));
            if matches!(&polled, Some(Ok(frame)) if frame.is_data()) && !inner.is_end_stream() {
                return Poll::Ready(polled);
            }
            if let State::Streaming(request) = std::mem::replace(this.state, State::Ended) {
                *this.state = State::Ending(Box::pin(request.end()), Some(polled));
            }
        }
        let State::Ending(evictions, last) = this.state else {
            return inner.poll_frame(context);
        };
        ready!(evictions.as_mut().poll(context));
        let last = last.take().flatten();
        *this.state = State::Ended;
        Poll::Ready(last)
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.state, State::Ended) && self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        match (&self.state, &self.inner) {
            // A length of 0 would become a `Content-Length` that is false of the page.
            (State::Ending(..), _) | (_, None) => SizeHint::default(),
            (_, Some(inner)) => inner.size_hint(),
        }
    }
}
