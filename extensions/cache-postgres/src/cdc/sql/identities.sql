-- Which replica identities the table $1 can be given, to hold the columns $2, without making a
-- write fail. Other programs' publications count too.
WITH key AS (
    -- A unique index that can be an identity. The one that is the identity comes first.
    SELECT indexrelid, columns
    FROM pg_index, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1]) AS k (columns)
    WHERE indrelid = $1 AND indisunique AND indimmediate AND indisvalid
      AND indpred IS NULL AND indexprs IS NULL
      AND NOT EXISTS (
          SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum = ANY (columns) AND NOT attnotnull)
    ORDER BY indisreplident DESC, indisprimary DESC, indexrelid
    LIMIT 1
), wider AS (
    -- The key with the other columns is unique too. An index refuses an entry over 2,704 bytes.
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY array_position(columns, attnum), attnum) AS list,
           bool_and(attnum = ANY (columns)) AS is_key,
           bool_and(attnotnull) AND sum(CASE
               WHEN attnum = ANY (columns) THEN 0
               WHEN attlen > 0 THEN attlen
               WHEN atttypid = 'numeric'::regtype THEN 512
               WHEN atttypmod > 0 THEN atttypmod * 4::int8
               ELSE 2704 END) < 2100 AS is_possible
    FROM key JOIN pg_attribute ON attrelid = $1 AND (attnum = ANY (columns) OR attname = ANY ($2))
), others AS (
    -- Through JSON, since older versions lack some of these columns.
    SELECT EXISTS (
               SELECT FROM pg_publication_rel r
               WHERE to_jsonb(r) ->> 'prattrs' IS NOT NULL
                 AND (prrelid = $1 OR prrelid IN (SELECT pg_partition_ancestors($1)))
           ) AS list_columns,
           EXISTS (
               SELECT FROM pg_publication p
               WHERE to_jsonb(p) ->> 'pubgencols' = 'n' AND (pubupdate OR pubdelete) AND pubname <> $3
           ) AS omit_generated
)
SELECT NOT list_columns AND NOT EXISTS (
           SELECT FROM pg_attribute
           WHERE attrelid = $1 AND NOT attisdropped
             AND (attgenerated = 'v' OR attgenerated = 's' AND omit_generated)
       ) AS may_be_full,
       current_setting('server_version_num')::int >= 180000 AS has_virtual_columns,
       (SELECT quote_ident(relname) FROM key JOIN pg_class ON oid = indexrelid) AS key,
       coalesce(is_key, false) AS key_suffices,
       CASE WHEN is_possible AND NOT list_columns THEN list END AS wider_key
FROM wider, others
