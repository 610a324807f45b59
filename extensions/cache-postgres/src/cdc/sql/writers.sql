-- The open and the prepared transactions that may have written to one of the tables $1.
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
SELECT DISTINCT own.transactionid::text
FROM locks own JOIN locks held USING (virtualtransaction)
WHERE own.locktype = 'transactionid' AND own.mode = 'ExclusiveLock'
  AND held.mode = 'RowExclusiveLock' AND held.relation = ANY ($1)
  AND held.database = (SELECT oid FROM pg_database WHERE datname = current_database())
