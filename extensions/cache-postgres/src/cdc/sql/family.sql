-- The table $1, then its partitions and the tables that inherit from it.
WITH RECURSIVE family (oid) AS (
    SELECT $1::oid
    UNION
    SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
)
SELECT c.oid,
       format('%I.%I', n.nspname, c.relname) AS name,
       c.relkind = 'p' AS is_partitioned,
       c.relkind IN ('r', 'p') AND c.relpersistence = 'p' AS is_logged,
{is_safe} AS is_safe,
       -- The replica identity's columns: NULL for all of them.
       CASE WHEN c.relreplident <> 'f' THEN ARRAY(
           SELECT a.attname::text
           FROM pg_index i
           JOIN pg_attribute a ON a.attrelid = c.oid
                              AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
           WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
             AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END
       ) END AS identity
FROM family
JOIN pg_class c USING (oid)
JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY c.oid <> $1, c.oid
