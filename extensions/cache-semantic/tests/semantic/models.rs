use cache_semantic::{Embedder, LocalModel, Matcher};

use crate::guards::check;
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
    assert_ne!(
        model.matcher(),
        Matcher::cautious(),
        "{} has a calibrated matcher",
        model.id()
    );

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
        What is the capital of France? | Which city is the capital of France?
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
async fn a_model_that_cannot_be_loaded_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let missing = LocalModel::from_folder(folder.path()).await.unwrap_err();
    assert!(missing.to_string().contains("config.json"), "{missing}");
    for name in ["minilm", "../minilm", "owner/../../minilm"] {
        let error = LocalModel::from_hub(name).await.unwrap_err();
        assert!(error.to_string().contains("owner/model"), "{error}");
    }
}
