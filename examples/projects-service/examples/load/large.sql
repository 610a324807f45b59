-- Grows the sample data to 2,100 projects, with its pattern of ids.
SET session_replication_role = replica; -- Skips the checks of foreign keys.

INSERT INTO groups (name) SELECT 'Group ' || n FROM generate_series(3, 700) n;
INSERT INTO members SELECT n + 2, n, true FROM generate_series(3, 700) n;
INSERT INTO projects (group_id, name, pinned)
    SELECT (n + 2) / 3, 'Project ' || n, false FROM generate_series(7, 2100) n;
INSERT INTO label_sets (project_id, name)
    SELECT (n + 1) / 2, 'Label set ' || n FROM generate_series(13, 4200) n;
INSERT INTO label_items (label_set_id, name, approved)
    SELECT (n + 2) / 3, 'Label ' || n, n % 5 <> 0 FROM generate_series(37, 12600) n;
INSERT INTO models (project_id, label_set_id, name, status)
    SELECT (n + 1) / 2, n, 'Model ' || n, 'ready' FROM generate_series(13, 4200) n;

-- The first label set and the first model of each project get enough rows for pages of about 1 KB.
INSERT INTO label_items (label_set_id, name, approved)
    SELECT id, 'Label ' || n, true FROM generate_series(1, 4200, 2) id, generate_series(1, 17) n ORDER BY id;
INSERT INTO predictions (model_id, label, correct)
    SELECT id, 'Label ' || n, n % 3 > 0 FROM generate_series(1, 4200, 2) id, generate_series(1, 25) n ORDER BY id;

ANALYZE;
