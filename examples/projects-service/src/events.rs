//! What can happen, and which clusters each event outdates. No mutation names a cluster itself.

use cache_runtime::{Target, Targets, affects};

use crate::Id;
use crate::clusters::*;

pub struct RoleChanged {
    pub user: Id,
}

affects!(RoleChanged: Grants);
impl Target for RoleChanged {
    fn add_to(&self, targets: &mut Targets) {
        targets.add(&Grants(self.user));
    }
}

pub struct ProjectRenamed {
    pub project: Id,
    pub group: Id,
    pub is_pinned: bool,
}

affects!(ProjectRenamed: ProjectDetail, GroupProjects, WorkspaceTree);
impl Target for ProjectRenamed {
    fn add_to(&self, targets: &mut Targets) {
        targets.add(&(ProjectDetail(self.project), GroupProjects(self.group)));
        targets.add(&self.is_pinned.then_some(WorkspaceTree));
    }
}

/// Into the trash, or out of it.
pub struct ProjectMoved {
    pub project: Id,
    pub group: Id,
    pub is_pinned: bool,
}

affects!(ProjectMoved: Project, GroupProjects, WorkspaceTree);
impl Target for ProjectMoved {
    fn add_to(&self, targets: &mut Targets) {
        targets.add(&(Project(self.project), GroupProjects(self.group)));
        targets.add(&self.is_pinned.then_some(WorkspaceTree));
    }
}

pub struct ProjectViewed {
    pub project: Id,
}

affects!(ProjectViewed: ProjectViews);
impl Target for ProjectViewed {
    fn add_to(&self, targets: &mut Targets) {
        targets.add(&ProjectViews(self.project));
    }
}

pub struct LabelItemEdited {
    pub project: Id,
    pub label_set: Id,
    pub was_approved: bool,
    pub is_approved: bool,
}

affects!(LabelItemEdited: LabelSet, ProjectStatistics, SnapshotCandidates, ApprovedLabels);
impl Target for LabelItemEdited {
    fn add_to(&self, targets: &mut Targets) {
        targets.add(&(LabelSet(self.label_set), ProjectStatistics(self.project)));
        if self.was_approved != self.is_approved {
            targets.add(&SnapshotCandidates(self.project));
        }
        if self.was_approved || self.is_approved {
            targets.add(&ApprovedLabels(self.label_set));
        }
    }
}

pub struct ModelStatusChanged {
    pub project: Id,
    pub model: Id,
    pub was_ready: bool,
    pub is_ready: bool,
}

affects!(ModelStatusChanged: Model, ProjectModels, ProjectProgress);
impl Target for ModelStatusChanged {
    fn add_to(&self, targets: &mut Targets) {
        targets.add(&(Model(self.model), ProjectModels(self.project)));
        if self.was_ready != self.is_ready {
            targets.add(&ProjectProgress(self.project));
        }
    }
}

/// Added or deleted.
pub struct PredictionChanged {
    pub model: Id,
    pub prediction: Id,
    pub is_reviewed: bool,
}

affects!(PredictionChanged: Prediction, ModelPredictions, Evaluation);
impl Target for PredictionChanged {
    fn add_to(&self, targets: &mut Targets) {
        targets.add(&(Prediction(self.prediction), ModelPredictions(self.model)));
        targets.add(&self.is_reviewed.then_some(Evaluation(self.model)));
    }
}
