//! Answers a prompt from the cache when an earlier prompt meant the same.
//!
//! Every answer belongs to the clusters of its scope. No search leaves them, and `#[evicts]` ends their answers
//! under the same promise as any other entry's.
//!
//! Each process searches its own copy of a scope's vectors. Processes share them through one capped Redis stream
//! per scope and exact part, which evicting a cluster of the scope deletes. A vector is only a hint: the answer is
//! then read as any entry is, so a stale vector cannot serve an evicted answer.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use cache_runtime::Cluster;
//! # #[cfg(feature = "local")]
//! use cache_semantic::{LocalModel, SemanticCache};
//!
//! #[derive(Cluster)]
//! struct Tenant(u64);
//!
//! # async fn chat(_: &str, _: &str) -> anyhow::Result<String> { Ok(String::new()) }
//! # #[cfg(feature = "local")]
//! # async fn example() -> anyhow::Result<()> {
//! let model = LocalModel::from_hub(LocalModel::ENGLISH).await?;
//! let answers = SemanticCache::new(model, Duration::from_secs(3600));
//!
//! let (llm, prompt) = ("large-2", "How do I reset my password?");
//! let answer = answers.ask(Tenant(7), llm, prompt, || chat(llm, prompt)).await?;
//! println!("{} ({:?})", answer.value, answer.source);
//! # Ok(()) }
//! ```

mod admission;
mod answer;
mod builder;
mod cache;
mod call;
#[cfg(feature = "chat")]
mod chat;
mod counts;
mod embed;
mod entry;
mod error;
mod faults;
#[cfg(feature = "_http")]
mod http;
mod index;
mod judge;
mod matcher;
mod meaning;
#[cfg(feature = "local")]
mod model;
mod shelf;
mod wording;

pub use answer::{Answer, ShadowHit, Source};
pub use builder::Builder;
pub use cache::{Global, SemanticCache};
#[cfg(feature = "chat")]
pub use chat::{ChatRequest, ChatStream};
pub use counts::Counts;
pub use embed::Embedder;
#[cfg(feature = "local")]
pub use embed::LocalModel;
#[cfg(feature = "openai")]
pub use embed::OpenAi;
pub use error::Error;
pub use judge::Judge;
#[cfg(feature = "local")]
pub use judge::LocalJudge;
pub use matcher::{Calibration, Matcher, Pair};

#[cfg(all(doctest, feature = "chat", feature = "local", feature = "openai"))]
#[doc = include_str!("../../../docs/semantic.md")]
mod manual {}
