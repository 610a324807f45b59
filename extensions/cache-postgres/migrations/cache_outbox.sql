-- The outbox of cache-postgres: evictions that are owed and not known to be delivered.
CREATE TABLE IF NOT EXISTS cache_outbox (
    namespace text NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    -- How to read `tags`. Format 1: tags such as `project:42` or `project:*`, separated by spaces.
    format smallint NOT NULL,
    tags text NOT NULL,
    -- No relay delivers the row before this time.
    due_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (namespace, id)
);
