-- Takes each table out of the publication whose updates Postgres would refuse while it is in.
DECLARE
    member regclass;
BEGIN
    FOR member IN
        WITH RECURSIVE tree (root, oid) AS (
            SELECT prrelid, prrelid
            FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
            WHERE pubname = '{name}'{only}
            UNION
            SELECT root, inhrelid
            FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid
            WHERE c.relispartition
        )
        SELECT DISTINCT root FROM tree JOIN pg_class c USING (oid) WHERE NOT
{is_safe}
    LOOP
        EXECUTE format('ALTER PUBLICATION "{name}" DROP TABLE ONLY %s', member);
        RAISE WARNING '% has left the publication {name}, so that its updates keep working', member
            USING HINT = 'cachectl cdc --check says which replica identity the table needs.';
    END LOOP;
END;
