//! The names that connect reads to the events that outdate them.

use cache_runtime::Cluster;

use crate::Id;

/// A user's roles. A write is refused unless every instance has stopped caching them first.
#[derive(Cluster)]
#[cluster(strict)]
pub struct Grants(pub Id);

#[derive(Cluster)]
pub struct WorkspaceTree;

/// Every page of a group's project list, under every filter.
#[derive(Cluster)]
pub struct GroupProjects(pub Id);

/// Everything of a project. Each read of its contents names this beside a narrower cluster.
#[derive(Cluster)]
pub struct Project(pub Id);

#[derive(Cluster)]
pub struct ProjectDetail(pub Id);

#[derive(Cluster)]
pub struct ProjectStatistics(pub Id);

#[derive(Cluster)]
pub struct ProjectProgress(pub Id);

#[derive(Cluster)]
pub struct ProjectViews(pub Id);

/// A project's model lists.
#[derive(Cluster)]
pub struct ProjectModels(pub Id);

/// Which of a project's label sets are fully approved.
#[derive(Cluster)]
pub struct SnapshotCandidates(pub Id);

#[derive(Cluster)]
pub struct LabelSet(pub Id);

/// A label set's approved items, which models train on.
#[derive(Cluster)]
pub struct ApprovedLabels(pub Id);

#[derive(Cluster)]
pub struct Model(pub Id);

/// A model's prediction lists.
#[derive(Cluster)]
pub struct ModelPredictions(pub Id);

/// The summary of a model's reviewed predictions.
#[derive(Cluster)]
pub struct Evaluation(pub Id);

#[derive(Cluster)]
pub struct Prediction(pub Id);
