//! Loads that go on after their caller has left: `outlive_caller` and `soft_timeout`.

use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::task::Poll;

use super::call::{Call, serve};
use super::policy::Policy;
use super::run::Load;
use super::shape::OutputShape;

impl<S: OutputShape<Output: Send> + 'static> Policy<S> {
    /// Runs the body for a caller that waits for it: in a task of its own if the options ask for that.
    pub(super) async fn load_detachably<F>(
        self,
        mut call: Box<Call>,
        load: Box<Load>,
        body: Pin<Box<F>>,
    ) -> S::Output
    where
        F: Future<Output = S::Output> + Send + 'static,
    {
        let (function, cache) = (call.function(), call.cache.clone());
        let fallback = (call.soft_fallback()).and_then(|hit| Some((self.open(&hit.entry)?, hit)));
        let mut body = Box::pin(load.run(body));
        let outlives = load.is_cached()
            && load.sample.is_none()
            && (function.outlive_caller || fallback.is_some());
        let Some(task) = outlives.then(|| call.task(&cache.0.outliving)).flatten() else {
            let output = body.await;
            return self.finish(&mut call, load, output).await;
        };
        let outer = call.context.dependencies.clone();
        let soft_deadline = call.made_at + function.soft_timeout.unwrap_or_default();
        load.expect_keys([&*call]);
        let task = task.spawn(async move {
            // The body first computes its key again, and pauses if that needs the caller's task-locals.
            let output = match poll_fn(|context| Poll::Ready(body.as_mut().poll(context))).await {
                Poll::Pending if load.take_other_key() => return Err((self, call, load, body)),
                Poll::Pending => body.await,
                Poll::Ready(output) => output,
            };
            Ok(self.finish(&mut call, load, output).await)
        });
        let soft_timeout = async {
            let Some((output, hit)) = fallback else {
                return pending().await;
            };
            cache.0.clock.sleep_until(soft_deadline).await;
            serve(&cache.0, function, outer.as_deref(), &hit);
            output
        };
        let ended = tokio::select! {
            biased;
            ended = task => ended,
            output = soft_timeout => return output,
        };
        match ended.map_err(|error| error.try_into_panic()) {
            Ok(Ok(output)) => output,
            Ok(Err((policy, mut call, load, body))) => {
                let output = body.await;
                policy.finish(&mut call, load, output).await
            }
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future too.
            Err(Err(_)) => pending().await,
        }
    }
}
