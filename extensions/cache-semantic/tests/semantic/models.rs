use std::fs;
use std::path::{Path, PathBuf};

use cache_semantic::{Embedder, Judge, LocalJudge, LocalModel};
use serde_json::{Value, json};

use crate::aligning::check;
use crate::server::Server;
use crate::support::*;

/// A debug build on a busy machine can take longer than the default allows.
fn app(model: LocalModel) -> App {
    App::with(
        cache_semantic::SemanticCache::builder(model, HOUR)
            .embed_timeout(HOUR)
            .build(),
    )
}

#[tokio::test]
#[ignore = "needs a model: run scripts/test"]
async fn the_english_model_matches_rephrasings_of_what_it_can_read() {
    let model = LocalModel::from_hub(LocalModel::ENGLISH).await.unwrap();
    let vector = model
        .embed("This is an example sentence")
        .await
        .unwrap()
        .unwrap();
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    // From the same model under ONNX Runtime.
    for (ours, reference) in vector.iter().zip([0.0677, 0.0635, 0.0487, 0.0793]) {
        assert!(
            (ours / length - reference).abs() < 1e-3,
            "{ours} / {length} should be {reference}"
        );
    }

    let beyond_the_window = "antidisestablishmentarianism ".repeat(60);
    assert_eq!(model.embed(&beyond_the_window).await.unwrap(), None);
    assert_eq!(model.embed("What does 🦀 mean?").await.unwrap(), None);

    let app = app(model);
    let same = "How do I reset my password? | How can I reset my password?
        What is the capital of France? | What's the capital of France?
        What is the capital of France? | Tell me the capital of France
        How do I delete my account? | How can I remove my account?
        How do I sort a list in Python? | What is the best way to sort a list in Python?";
    check(&app, true, same).await;
    let different = "What is a writing prompt? | How can I write a persuasive writing prompt?
        How do I cancel my order? | How do I cancel my order confirmation emails?";
    check(&app, false, different).await;
}

#[tokio::test]
#[ignore = "needs a model: run scripts/test"]
async fn the_multilingual_model_matches_korean_rephrasings() {
    let app = app(LocalModel::from_hub(LocalModel::MULTILINGUAL)
        .await
        .unwrap());
    let same = "비밀번호를 어떻게 바꾸나요? | 비밀번호를 변경하려면 어떻게 해야 하나요?
        대한민국의 수도는 어디인가요? | 대한민국 수도가 어디야?
        오늘 서울 날씨 어때? | 오늘 서울의 날씨는 어떤가요?";
    check(&app, true, same).await;
    let different = "오늘 서울 날씨 어때? | 내일 서울 날씨 어때?
        한국의 수도는 어디인가요? | 일본의 수도는 어디인가요?";
    check(&app, false, different).await;
}

#[tokio::test]
#[ignore = "needs a model: run scripts/test"]
async fn the_local_judge_accepts_a_loose_rephrasing_and_refuses_look_alikes() {
    let judge = LocalJudge::from_hub().await.unwrap();
    for (a, b, is_same) in [
        (
            "What payment methods do you accept?",
            "Which payment methods are accepted?",
            true,
        ),
        (
            "How do I cancel my subscription?",
            "How do I cancel my trial subscription?",
            false,
        ),
        (
            "Can I take ibuprofen with alcohol?",
            "Should I take ibuprofen with alcohol?",
            false,
        ),
        (
            "I have a Visa and an Amex. How do I block the Visa?",
            "I have a Visa and an Amex. How do I block the Amex?",
            false,
        ),
    ] {
        assert_eq!(judge.is_same(a, b).await.unwrap(), is_same, "{b}");
    }
}

fn downloads() -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/huggingface");
    let home = std::env::var_os("HF_HOME").map_or_else(default, PathBuf::from);
    home.join("cache-semantic")
}

#[tokio::test]
#[ignore = "needs a model: run scripts/test"]
async fn a_model_saved_by_a_recent_sentence_transformers_loads() {
    let original = LocalModel::from_hub(LocalModel::ENGLISH).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    for file in [
        "config.json",
        "modules.json",
        "tokenizer.json",
        "model.safetensors",
    ] {
        let source = downloads().join(LocalModel::ENGLISH).join(file);
        fs::copy(source, folder.path().join(file)).unwrap();
    }
    let write = |file, json: Value| fs::write(folder.path().join(file), json.to_string()).unwrap();
    fs::create_dir(folder.path().join("1_Pooling")).unwrap();
    write(
        "sentence_bert_config.json",
        json!({"transformer_task": "feature-extraction"}),
    );
    write("tokenizer_config.json", json!({"model_max_length": 16}));

    write(
        "1_Pooling/config.json",
        json!({"pooling_mode": ["mean", "max"]}),
    );
    let error = LocalModel::from_folder(folder.path()).await.unwrap_err();
    assert!(error.to_string().contains("max"), "{error}");

    write(
        "1_Pooling/config.json",
        json!({"embedding_dimension": 384, "pooling_mode": "mean"}),
    );
    let model = LocalModel::from_folder(folder.path()).await.unwrap();
    assert_eq!(model.id(), original.id());
    assert!(model.embed(PROMPT).await.unwrap().is_some());
    assert_eq!(model.embed(&PROMPT.repeat(3)).await.unwrap(), None);
}

/// The download reads the environment, so it runs in a copy of this test that has its own.
#[tokio::test]
async fn a_download_asks_for_the_pinned_revision_retries_a_429_and_leaves_ordinary_files() {
    const IS_COPY: &str = "SEMANTIC_TEST_DOWNLOADS";
    if std::env::var_os(IS_COPY).is_some() {
        let error = LocalModel::from_hub(LocalModel::ENGLISH).await.unwrap_err();
        return assert!(error.to_string().contains("missing field"), "{error}");
    }
    let mut hub = Server::start(&[("429 Busy\r\nretry-after: 0", ""), ("200 OK", "{}")]).await;
    let home = tempfile::tempdir().unwrap();
    let copy = tokio::process::Command::new(std::env::current_exe().unwrap())
        .arg("a_download_asks_for_the_pinned_revision")
        .envs([(IS_COPY, "1"), ("HF_ENDPOINT", &hub.url)])
        .env("HF_HOME", home.path())
        .env_remove("HF_TOKEN")
        .output();
    let output = copy.await.unwrap();
    assert!(output.status.success(), "{output:?}");

    let (name, revision) = LocalModel::ENGLISH.split_once('@').unwrap();
    assert_eq!(revision.len(), 40);
    for _ in 0..2 {
        let (head, _) = hub.requests.recv().await.unwrap();
        let expected = format!("GET /{name}/resolve/{revision}/config.json ");
        assert!(head.starts_with(&expected), "{head}");
    }
    let ordinary = home.path().join("ordinary");
    fs::write(&ordinary, "").unwrap();
    let permissions = |path: &Path| fs::metadata(path).unwrap().permissions();
    let folder = home.path().join("cache-semantic").join(LocalModel::ENGLISH);
    assert_eq!(
        permissions(&folder.join("config.json")),
        permissions(&ordinary)
    );
}

#[tokio::test]
async fn a_model_that_cannot_be_loaded_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let missing = LocalModel::from_folder(folder.path()).await.unwrap_err();
    assert!(missing.to_string().contains("config.json"), "{missing}");
    for name in [
        "minilm",
        "../minilm",
        "owner/../../minilm",
        "owner/minilm@../x",
    ] {
        let error = LocalModel::from_hub(name).await.unwrap_err();
        assert!(error.to_string().contains("owner/model"), "{error}");
    }
}
