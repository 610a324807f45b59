-- The columns of the table $1, each with the name of the type under its domains.
WITH RECURSIVE typed AS (
    SELECT attname, atttypid, attgenerated, attcollation, atttypid AS base, atttypmod AS modifier
    FROM pg_attribute
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attname, atttypid, attgenerated, attcollation, typbasetype, typtypmod
    FROM typed JOIN pg_type t ON t.oid = base
    WHERE typtype = 'd'
)
SELECT attname::text AS name,
       atttypid AS type_oid,
       CASE WHEN attgenerated <> '' THEN 'generated'
            WHEN typtype = 'e' THEN 'enum'
            WHEN format_type(base, modifier) LIKE 'numeric(%,0)' THEN 'integer'
            ELSE format_type(base, NULL) END AS base_type,
       (SELECT collname::text FROM pg_collation
        WHERE oid = attcollation AND NOT collisdeterministic) AS inexact_collation
FROM typed JOIN pg_type t ON t.oid = base
WHERE typtype <> 'd'
