-- The schema that release 0.1 creates. Tests replace CLUSTER with a cluster name.
CREATE SCHEMA "shardling_CLUSTER";
CREATE TABLE "shardling_CLUSTER".records (key bytea PRIMARY KEY, revision bigint NOT NULL, value bytea NOT NULL)
  WITH (fillfactor = 70);
CREATE TABLE "shardling_CLUSTER".watched (key bytea PRIMARY KEY);
CREATE SEQUENCE "shardling_CLUSTER".revisions MAXVALUE 9007199254740991;
CREATE FUNCTION "shardling_CLUSTER".write_v1(keys bytea[], vals bytea[], expected bigint[]) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
  w record;
  made bigint;
  results bigint[] := '{}';
BEGIN
  FOR w IN SELECT * FROM unnest(keys, vals, expected) AS batch(k, v, e) LOOP
    IF w.v IS NOT NULL AND w.e <> 0 THEN
      UPDATE "shardling_CLUSTER".records SET value = w.v, revision = nextval('"shardling_CLUSTER".revisions')
        WHERE key = w.k AND revision = w.e RETURNING revision INTO made;
    ELSIF w.v IS NOT NULL THEN
      INSERT INTO "shardling_CLUSTER".records VALUES (w.k, nextval('"shardling_CLUSTER".revisions'), w.v)
        ON CONFLICT DO NOTHING RETURNING revision INTO made;
    ELSIF w.e <> 0 THEN
      DELETE FROM "shardling_CLUSTER".records WHERE key = w.k AND revision = w.e RETURNING 0 INTO made;
    ELSE
      SELECT 0 INTO made WHERE NOT EXISTS (SELECT FROM "shardling_CLUSTER".records WHERE key = w.k);
    END IF;
    results := array_append(results, made);
  END LOOP;
  PERFORM pg_notify('shardling_CLUSTER', encode(key, 'hex')) FROM "shardling_CLUSTER".watched WHERE key = ANY (keys);
  RETURN to_json(results);
END $$;
