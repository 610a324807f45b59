-- Each row has the next few ids of the table below it: a group 3 projects, a project 2 label sets
-- and 2 models, a label set 3 items, and a model 4 predictions.
INSERT INTO groups (name) VALUES ('Vision'), ('Language');

-- User 1 edits both groups, user 2 views both, and users 3 and 4 edit one each.
INSERT INTO members VALUES
    (1, 1, true), (1, 2, true), (2, 1, false), (2, 2, false), (3, 1, true), (4, 2, true);

INSERT INTO projects (group_id, name, pinned) VALUES
    (1, 'Street signs', true), (1, 'Crop disease', false), (1, 'Weld defects', true),
    (2, 'Support tickets', false), (2, 'Contract clauses', true), (2, 'Product reviews', false);

INSERT INTO label_sets (project_id, name)
    SELECT (n + 1) / 2, 'Label set ' || n FROM generate_series(1, 12) n;

INSERT INTO label_items (label_set_id, name, approved)
    SELECT (n + 2) / 3, 'Label ' || n, n % 5 <> 0 FROM generate_series(1, 36) n;

INSERT INTO models (project_id, label_set_id, name, status)
    SELECT (n + 1) / 2, n, 'Model ' || n, (ARRAY['failed', 'queued', 'training', 'ready'])[n % 4 + 1]
    FROM generate_series(1, 12) n;

INSERT INTO predictions (model_id, label, correct)
    SELECT (n + 3) / 4, 'Label ' || n % 3 + 1, (ARRAY[false, true, NULL])[n % 3 + 1]
    FROM generate_series(1, 48) n;
