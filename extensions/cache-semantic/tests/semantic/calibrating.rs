use cache_semantic::{Matcher, Pair, SemanticCache};

use crate::support::*;

fn embedder() -> Angles<impl Fn(&str) -> f32> {
    Angles(|text: &str| text.matches('?').count() as f32 * 0.01)
}

/// The same pairs are up to 0.4 radians apart, and the different ones 0.2 to 0.7.
fn pairs(seed: u64, count: usize) -> Vec<Pair> {
    let mut random = fastrand::Rng::with_seed(seed);
    let pair = |same| {
        let marks = if same {
            random.usize(1..40)
        } else {
            random.usize(20..70)
        };
        Pair {
            a: "question".into(),
            b: format!("question{}", "?".repeat(marks)),
            same,
        }
    };
    [true, false]
        .into_iter()
        .cycle()
        .take(count)
        .map(pair)
        .collect()
}

#[tokio::test]
async fn a_saved_calibration_keeps_to_the_accepted_error_on_new_pairs() {
    let calibration = Matcher::calibrate(&embedder(), &pairs(1, 400), 0.1)
        .await
        .unwrap();
    assert!(
        (0.03..=0.1).contains(&calibration.different_served),
        "{calibration:?}"
    );
    let saved = Matcher::new(calibration.matcher.threshold());
    let app = App::with(
        SemanticCache::builder(embedder(), HOUR)
            .matcher(saved)
            .build(),
    );

    let mut served = [0, 0];
    for Pair { a, b, same } in pairs(2, 1000) {
        served[usize::from(same)] += u32::from(app.matches(&a, &b).await);
    }
    assert!(
        served[0] <= 50 && served[1] >= 200,
        "{served:?} of 500 each"
    );
}

#[tokio::test]
async fn a_calibration_that_the_pairs_cannot_support_says_why() {
    for (count, error_rate, reason) in [
        (10, 0.1, "about 40 of each"),
        (100, 0.001, "too few"),
        (100, 2.0, "between 0 and 1"),
        (100, f64::NAN, "between 0 and 1"),
    ] {
        let error = Matcher::calibrate(&embedder(), &pairs(1, count), error_rate)
            .await
            .unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}
