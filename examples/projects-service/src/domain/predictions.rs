//! A model's predictions, and how many of the reviewed ones were right.

use std::sync::Arc;

use cache_runtime::{CacheKey, cacheable, evicts};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool, query_as, query_scalar};

use super::{Name, Page, Paging};
use crate::clusters::{Evaluation, ModelPredictions, Prediction, Project};
use crate::events::PredictionChanged;
use crate::{Id, Result};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Detail {
    pub id: Id,
    pub label: String,
    pub correct: Option<bool>,
}

type Row = (Id, String, Option<bool>);

impl From<Row> for Detail {
    fn from((id, label, correct): Row) -> Self {
        Self { id, label, correct }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Summary {
    pub reviewed: i64,
    pub correct: i64,
}

#[derive(CacheKey, Default, Deserialize)]
pub struct Filter {
    reviewed: Option<bool>,
}

#[derive(Deserialize)]
pub struct New {
    pub label: Name,
    pub correct: Option<bool>,
}

/// Links to deleted predictions stay about, so their absence is cached too.
#[cacheable(cluster = (Project(project), Prediction(id)), ttl = "10m", none_ttl = "1m", skip(db))]
pub async fn detail(db: &PgPool, project: Id, id: Id) -> Result<Option<Detail>> {
    let select = query_as::<_, Row>(
        "SELECT id, label, correct FROM live_predictions WHERE project_id = $1 AND id = $2",
    );
    let row = select.bind(project).bind(id).fetch_optional(db).await?;
    Ok(row.map(Detail::from))
}

#[cacheable(cluster = (Project(project), ModelPredictions(model)), ttl = "10m", skip(db))]
pub async fn list(
    db: &PgPool,
    project: Id,
    model: Id,
    filter: &Filter,
    paging: Paging,
) -> Result<Arc<Page<Detail>>> {
    let select = query_as::<_, Row>(
        "SELECT id, label, correct FROM live_predictions
         WHERE project_id = $1 AND model_id = $2 AND ($3 IS NULL OR (correct IS NOT NULL) = $3)
         ORDER BY id DESC LIMIT $4 OFFSET $5",
    )
    .bind(project)
    .bind(model)
    .bind(filter.reviewed)
    .bind(paging.limit())
    .bind(paging.offset());
    Ok(Arc::new(paging.page(select.fetch_all(db).await?)))
}

#[cacheable(cluster = (Project(project), Evaluation(model)), ttl = "10m", skip(db))]
pub async fn evaluation(db: &PgPool, project: Id, model: Id) -> Result<Summary> {
    let select = query_as(
        "SELECT count(correct), count(*) FILTER (WHERE correct) FROM live_predictions
         WHERE project_id = $1 AND model_id = $2",
    );
    let (reviewed, correct) = select.bind(project).bind(model).fetch_one(db).await?;
    Ok(Summary { reviewed, correct })
}

#[evicts(|event| event)]
pub async fn add(
    db: &mut PgConnection,
    project: Id,
    model: Id,
    new: New,
) -> Result<PredictionChanged> {
    let insert = query_scalar(
        "INSERT INTO predictions (model_id, label, correct)
         SELECT id, $3, $4 FROM live_models WHERE project_id = $1 AND id = $2 RETURNING id",
    )
    .bind(project)
    .bind(model)
    .bind(new.label.0)
    .bind(new.correct);
    Ok(PredictionChanged {
        model,
        prediction: insert.fetch_one(db).await?,
        is_reviewed: new.correct.is_some(),
    })
}

#[evicts(|event| event)]
pub async fn delete(
    db: &mut PgConnection,
    project: Id,
    prediction: Id,
) -> Result<PredictionChanged> {
    let delete = query_as(
        "DELETE FROM predictions p USING live_models m
         WHERE m.id = p.model_id AND project_id = $1 AND p.id = $2
         RETURNING model_id, correct IS NOT NULL",
    );
    let (model, is_reviewed) = delete.bind(project).bind(prediction).fetch_one(db).await?;
    Ok(PredictionChanged {
        model,
        prediction,
        is_reviewed,
    })
}
