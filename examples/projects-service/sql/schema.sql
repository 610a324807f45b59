CREATE TABLE groups (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL
);

CREATE TABLE members (
    user_id bigint NOT NULL,
    group_id bigint NOT NULL REFERENCES groups,
    can_edit boolean NOT NULL,
    PRIMARY KEY (user_id, group_id)
);

CREATE TABLE projects (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    group_id bigint NOT NULL REFERENCES groups,
    name text NOT NULL,
    -- Only pinned projects are in the workspace tree.
    pinned boolean NOT NULL,
    trashed boolean NOT NULL DEFAULT false,
    views bigint NOT NULL DEFAULT 0
);
CREATE INDEX ON projects (group_id);

CREATE TABLE label_sets (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    name text NOT NULL
);
CREATE INDEX ON label_sets (project_id);

CREATE TABLE label_items (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    label_set_id bigint NOT NULL REFERENCES label_sets,
    name text NOT NULL,
    approved boolean NOT NULL
);
CREATE INDEX ON label_items (label_set_id);

CREATE TABLE models (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    label_set_id bigint NOT NULL REFERENCES label_sets,
    name text NOT NULL,
    status text NOT NULL CHECK (status IN ('queued', 'training', 'ready', 'failed'))
);
CREATE INDEX ON models (project_id);

CREATE TABLE predictions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    model_id bigint NOT NULL REFERENCES models,
    label text NOT NULL,
    -- Null until it is reviewed.
    correct boolean
);
CREATE INDEX ON predictions (model_id);

CREATE TABLE counted_batches (
    id text PRIMARY KEY,
    counted_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON counted_batches (counted_at);

-- The trash hides a project with all that it holds.
CREATE VIEW live_projects AS SELECT * FROM projects WHERE NOT trashed;
CREATE VIEW live_label_sets AS
    SELECT s.* FROM label_sets s JOIN live_projects p ON p.id = s.project_id;
CREATE VIEW live_models AS
    SELECT m.* FROM models m JOIN live_projects p ON p.id = m.project_id;
CREATE VIEW live_predictions AS
    SELECT p.*, m.project_id FROM predictions p JOIN live_models m ON m.id = p.model_id;
