//! Chat completions in OpenAI's JSON format, whole or streamed.

mod chunks;
mod completion;
mod request;

use cache_runtime::Target;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use serde_json::Value;

use self::chunks::Assembly;
pub use self::request::ChatRequest;
use crate::call::{Call, Lookup, Pending};
use crate::{Answer, SemanticCache, Source};

/// The chunks of a streamed completion: the JSON of each server-sent event, without the final `[DONE]`.
pub type ChatStream<E> = BoxStream<'static, Result<Value, E>>;

impl SemanticCache<Value> {
    /// Answers a chat request as [`ask`](Self::ask) answers a prompt. `model` returns the completion's JSON.
    ///
    /// A completion is not stored if it is empty, cut off, filtered or refused, or if it calls a tool. The `usage`
    /// of a hit is all zeros.
    ///
    /// # Errors
    /// Only those of `model`.
    pub async fn chat<E, F>(
        &self,
        scope: impl Target,
        request: &ChatRequest,
        model: impl FnOnce() -> F,
    ) -> Result<Answer<Value>, E>
    where
        F: Future<Output = Result<Value, E>>,
    {
        let mut answer = self
            .answer(scope, request.exact(), request.question(), model)
            .await?;
        if answer.source != Source::Miss {
            completion::clear_usage(&mut answer.value);
        }
        Ok(answer)
    }

    /// As [`chat`](Self::chat), with which it shares its answers, but `model` returns the completion's chunks.
    ///
    /// A hit is replayed. A miss passes each chunk on as it comes, and is stored only if the stream is read to
    /// its end without an error. A caller who asks the same in the meantime does not wait, but asks the model too.
    ///
    /// # Errors
    /// Only those of `model`.
    pub async fn chat_stream<E, F, S, ChunkError>(
        &self,
        scope: impl Target,
        request: &ChatRequest,
        model: impl FnOnce() -> F,
    ) -> Result<Answer<ChatStream<ChunkError>>, E>
    where
        ChunkError: Send + 'static,
        F: Future<Output = Result<S, E>>,
        S: Stream<Item = Result<Value, ChunkError>> + Send + 'static,
    {
        let model = async { Ok(model().await?.boxed()) };
        let Some(call) = Call::new(&self.0, scope, request.exact(), request.question()) else {
            return self.0.pass_through(model).await;
        };
        match call.look_up().await {
            Lookup::Hit(Answer { value, source }) => {
                let chunks = chunks::replay(&value, request.streams_usage());
                Ok(Answer {
                    value: stream::iter(chunks).map(Ok).boxed(),
                    source,
                })
            }
            Lookup::Miss(pending) => {
                let chunks = pending.run(model).await?;
                let assembly = Assembly::new(request.choices());
                Ok(Answer::miss(relay(chunks, pending, assembly)))
            }
        }
    }

    /// [Forgets](Self::forget) the answer that `request` would get.
    ///
    /// # Errors
    /// As [`Cache::evict`](cache_runtime::Cache::evict).
    pub async fn forget_chat(
        &self,
        scope: impl Target,
        request: &ChatRequest,
    ) -> Result<(), cache_runtime::Error> {
        self.forget_answer(scope, request.exact(), request.question())
            .await
    }
}

/// Passes `chunks` on, and stores their completion before it reports their end.
fn relay<E: Send + 'static>(
    chunks: ChatStream<E>,
    pending: Box<Pending<'static, Value>>,
    assembly: Assembly,
) -> ChatStream<E> {
    let state = (chunks, pending, Some(assembly));
    let relayed = stream::unfold(state, |(mut chunks, pending, assembly)| async move {
        let Some(chunk) = pending.run(chunks.next()).await else {
            let completion = assembly.and_then(Assembly::finish);
            pending.finish(completion.as_ref()).await;
            return None;
        };
        let assembly = assembly.and_then(|assembly| assembly.add(chunk.as_ref().ok()?));
        Some((chunk, (chunks, pending, assembly)))
    });
    relayed.fuse().boxed()
}
