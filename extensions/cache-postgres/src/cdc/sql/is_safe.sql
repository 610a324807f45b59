-- Whether Postgres still accepts updates and deletes on the table `c` once it is published.
CASE WHEN c.relkind <> 'p' AND c.relreplident = 'f'
    -- Every generated column of an identity must be published, and a virtual one cannot be.
    THEN NOT EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)
    ELSE EXISTS (
        SELECT FROM pg_index
        WHERE indrelid = c.oid AND indimmediate AND indisvalid
          -- A future partition inherits a primary key, and no other identity.
          AND CASE WHEN c.relkind = 'p' OR c.relreplident = 'd' THEN indisprimary
                   ELSE c.relreplident = 'i' AND indisreplident END)
END
