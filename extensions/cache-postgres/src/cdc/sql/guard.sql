-- The guard: an event trigger that unpublishes a table in the transaction that makes it unsafe.
CREATE SCHEMA IF NOT EXISTS cache_cdc;
DROP FUNCTION IF EXISTS cache_cdc."{name}"() CASCADE;
CREATE FUNCTION cache_cdc."{name}"() RETURNS event_trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
IF tg_tag !~ '^(ALTER|DROP) ' OR tg_tag = 'ALTER PUBLICATION' THEN
    RETURN;
END IF;
{unpublish}
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'the guard of the publication {name} has failed: %', SQLERRM;
END $$;
CREATE EVENT TRIGGER "{name}" ON ddl_command_end EXECUTE FUNCTION cache_cdc."{name}"();
ALTER EVENT TRIGGER "{name}" ENABLE ALWAYS;
