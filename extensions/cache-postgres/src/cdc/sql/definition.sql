-- A hash that changes with all DDL that can change the rows of the tables $1 without streaming them.
-- The first of them is the parent of the rest.
--
-- It covers the version (`xmin`) of each catalog row that defines them, since DDL such as
-- `ALTER COLUMN .. TYPE .. USING` can leave the definition itself as it was.
WITH RECURSIVE types (oid) AS (
    SELECT reltype FROM pg_class WHERE oid = ANY ($1) AND (oid = $1[1] OR NOT relispartition)
    UNION
    SELECT part
    FROM types JOIN pg_type t USING (oid), LATERAL (
        VALUES (t.typbasetype), (t.typelem)
        UNION ALL
        SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
    ) parts (part)
), versions (version) AS (
    SELECT concat_ws(' ', oid, t.xmin,
        ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT xmin FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid))
    FROM types JOIN pg_type t USING (oid)
    UNION ALL
    SELECT concat_ws(' ', inhrelid, xmin) FROM pg_inherits WHERE inhparent = ANY ($1)
)
SELECT coalesce(bit_xor(hashtextextended(version, 0)), 0) FROM versions
