-- Reads all that `Catalog` holds. It locks no table, so it neither waits for DDL nor delays it.
-- It follows a `WITH RECURSIVE given (names, feed, lock_class) AS (...),`. With NULL for `names` it
-- reads every table that a user has made, and what else decides the results of queries.
named AS (
  SELECT position, name, coalesce(
    to_regclass(quote_ident(name)),
    CASE WHEN name ~ '^[^.]+\..' THEN
      to_regclass(format('%I.%I', split_part(name, '.', 1), substr(name, strpos(name, '.') + 1)))
    END)::oid AS root
  FROM given, unnest(names) WITH ORDINALITY AS n (name, position)
  UNION ALL
  SELECT oid::int8, format('%s.%I', relnamespace::regnamespace, relname), oid
  FROM given, pg_class
  WHERE names IS NULL AND oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence = 'p'
    AND NOT relispartition
),
tree (root, member) AS (
  SELECT root, root FROM (SELECT root FROM named UNION SELECT prrelid FROM published) roots
  UNION
  SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
),
members AS (
  SELECT root, json_build_object(
    'oid', c.oid::int8,
    'name', format('%s.%I', c.relnamespace::regnamespace, c.relname),
    'is_owned', pg_has_role(c.relowner, 'USAGE'),
    'is_partitioned', c.relkind = 'p',
    'is_partition', c.relispartition,
    'short_name', c.relname,
    'is_logged', c.relkind IN ('r', 'p') AND c.relpersistence = 'p',
    'primary_key', ARRAY(
      SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
      WHERE indrelid = c.oid AND indisprimary AND indimmediate
        AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
      ORDER BY attnum),
    'identity', identity.columns,
    'identity_has_generated', identity.generated <> '',
    -- A virtual column cannot be published, and an update fails if its replica identity has one.
    'can_be_published', cardinality(identity.columns) > 0 AND identity.generated <> 'v'
  ) AS json, c.oid,
  -- A row's `xmin` changes with the row. That of the table's type shows a renaming, even if it was
  -- undone, and unlike that of the table itself it stays the same in a `TRUNCATE`.
  -- Only its new file shows that a partition was unlogged for a while. A published table cannot be.
  concat_ws(' ', c.oid, c.relpersistence, CASE WHEN c.oid <> root THEN c.relfilenode END,
    (SELECT xmin FROM pg_type WHERE oid = c.reltype),
    (SELECT min(xmin::text) FROM pg_inherits WHERE inhrelid = c.oid)) AS version
  FROM tree
  JOIN pg_class c ON c.oid = member
  CROSS JOIN LATERAL (
    SELECT coalesce(array_agg(attname), '{}') AS columns,
      coalesce(max(attgenerated::text), '') AS generated
    FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND (c.relreplident = 'f' OR EXISTS (
      SELECT FROM pg_index
      WHERE indrelid = c.oid AND indisvalid AND indimmediate
        AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
        AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])))
  ) identity
),
attributes AS (
  SELECT attrelid, attnum, attisdropped, json_build_object(
    'name', attname,
    'type_name', format_type(atttypid, atttypmod),
    'output_function', (SELECT proname FROM pg_proc WHERE oid = element.typoutput),
    'arrays', element.arrays,
    'is_nullable', NOT attnotnull,
    'collation', (
      SELECT json_build_object('oid', oid::int8, 'locale', CASE WHEN it ->> 'collicurules' IS NULL THEN
        coalesce(it ->> 'colllocale', it ->> 'colliculocale', it ->> 'collcollate') END)
      FROM pg_collation c, to_jsonb(c) it WHERE oid = attcollation AND NOT collisdeterministic),
    'generated', CASE attgenerated WHEN 's' THEN 'stored' WHEN 'v' THEN 'virtual' END
  ) AS json,
  concat_ws(' ', attnum, a.xmin,
    (SELECT string_agg(enumlabel, ' ' ORDER BY oid) FROM pg_enum WHERE enumtypid = element.oid)
  ) AS version
  FROM pg_attribute a
  -- The type inside all its domains and arrays.
  LEFT JOIN LATERAL (
    WITH RECURSIVE inner_types (oid, depth, arrays) AS (
      SELECT atttypid, 0, 0
      UNION ALL
      SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, depth + 1,
        arrays + (typtype <> 'd')::int
      FROM inner_types JOIN pg_type USING (oid)
      WHERE typtype = 'd' OR typoutput = 'pg_catalog.array_out'::regproc)
    SELECT oid, arrays, typoutput FROM inner_types JOIN pg_type USING (oid) ORDER BY depth DESC LIMIT 1
  ) element ON true
  WHERE attrelid = ANY (ARRAY(SELECT root FROM named)) AND attnum > 0
),
indexes AS (
  SELECT DISTINCT indrelid, jsonb_build_object(
    'is_unique', indisunique AND indpred IS NULL AND indexprs IS NULL,
    'columns', ARRAY(
      SELECT attname FROM unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY k (attnum, position)
      JOIN pg_attribute USING (attnum) WHERE attrelid = indrelid ORDER BY position),
    'expression_columns', ARRAY(
      SELECT attname FROM pg_attribute
      WHERE indexprs IS NOT NULL AND attrelid = indrelid AND attnum > 0
        AND strpos(indexprs::text, format(':varattno %s ', attnum)) > 0
      ORDER BY attnum)) AS json
  FROM given, pg_index WHERE names IS NULL AND indisvalid AND indrelid IN (SELECT root FROM named)
),
-- The ids of users' objects begin at 16384.
definitions (text) AS (
  SELECT concat_ws(' ', oid, relname, relnamespace, relreplident, relrowsecurity, reloptions) FROM pg_class
  WHERE oid >= 16384 AND relpersistence <> 't' AND relkind IN ('r', 'p', 'v', 'm', 'f')
  UNION ALL SELECT concat_ws(' ', attrelid, attnum, a.xmin) FROM pg_class c
  JOIN pg_attribute a ON attrelid = c.oid WHERE c.oid >= 16384 AND relpersistence <> 't' AND relkind = 'c'
  UNION ALL SELECT concat_ws(' ', r.oid, r.xmin) FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class
  WHERE r.oid >= 16384 AND relpersistence <> 't'
  UNION ALL SELECT concat_ws(' ', p.oid, p.xmin) FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
  WHERE p.oid >= 16384 AND nspname !~ '^pg_temp_'
  UNION ALL SELECT concat_ws(' ', oid, nspname) FROM pg_namespace WHERE nspname !~ '^pg_'
  UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_operator WHERE oid >= 16384
  UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_cast WHERE oid >= 16384
  UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_enum
  UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_collation WHERE oid >= 16384
  UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_ts_dict WHERE oid >= 16384
  UNION ALL SELECT concat_ws(' ', mapcfg, maptokentype, mapdict) FROM pg_ts_config_map WHERE mapcfg >= 16384
  UNION ALL SELECT concat_ws(' ', indrelid, json) FROM indexes
),
-- One grouping, since a subquery for each table would take quadratic time.
summaries AS (
  SELECT root, json_build_object(
    'root', (array_agg(json) FILTER (WHERE part = 'member' AND position = root::int8))[1],
    'children', coalesce(
      json_agg(json ORDER BY position) FILTER (WHERE part = 'member' AND position <> root::int8), '[]'),
    'columns', coalesce(json_agg(json ORDER BY position) FILTER (WHERE part = 'column'), '[]'),
    'indexes', coalesce(json_agg(json) FILTER (WHERE part = 'index'), '[]')) AS json,
    concat_ws(';',
      string_agg(version, ',' ORDER BY position) FILTER (WHERE part = 'member'),
      string_agg(version, ',' ORDER BY position) FILTER (WHERE part IN ('column', 'dropped'))) AS version
  FROM (
    SELECT root, 'member', oid::int8, json, version FROM members
    UNION ALL
    SELECT attrelid, CASE WHEN attisdropped THEN 'dropped' ELSE 'column' END, attnum, json, version
    FROM attributes
    UNION ALL
    SELECT indrelid, 'index', 0, json::json, NULL FROM indexes
  ) parts (root, part, position, json, version)
  GROUP BY root
),
publication AS (
  SELECT p.*, p.xmin AS version FROM given JOIN pg_publication p ON pubname = feed
),
published AS (
  SELECT r.* FROM publication p JOIN pg_publication_rel r ON prpubid = p.oid
)
SELECT json_build_object(
  'version', current_setting('server_version_num')::int / 10000,
  'caps_slots', current_setting('max_slot_wal_keep_size') <> '-1',
  'fingerprint', encode(sha256(textsend(concat_ws('/',
    (SELECT oid FROM pg_database WHERE datname = current_database()),
    -- The timeline, which a failover changes.
    left(pg_walfile_name(pg_current_wal_lsn()), 8),
    (SELECT concat_ws(' ', oid, version) FROM publication),
    (SELECT string_agg(text, ',' ORDER BY text COLLATE "C") FROM given, definitions WHERE names IS NULL),
    (SELECT string_agg(concat_ws(';', quote_ident(n.name), n.root,
      (SELECT oid FROM published WHERE prrelid = n.root),
      s.version
    ), '/' ORDER BY n.name) FROM (SELECT DISTINCT name, root FROM named) n LEFT JOIN summaries s USING (root))))), 'hex'),
  'tables', ARRAY(SELECT json FROM named LEFT JOIN summaries USING (root) ORDER BY position),
  'publication', (
    SELECT json_build_object(
      'is_complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot,
      'has_updates', pubupdate OR pubdelete,
      'is_paused', obj_description(publication.oid, 'pg_publication') IS NOT DISTINCT FROM 'paused',
      'is_owned', pg_has_role(pubowner, 'USAGE'),
      -- Only from version 18 is there a choice, and a need to make it.
      'omits_generated', to_jsonb(publication) ->> 'pubgencols' IS NOT DISTINCT FROM 'n',
      -- Through JSON, since version 14 has neither row filters nor column lists.
      'is_plain', NOT puballtables AND NOT EXISTS (
        SELECT FROM published r
        WHERE coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL),
      'tables', ARRAY(
        SELECT json_build_object(
          'oid', c.oid::int8,
          'name', format('%s.%I', c.relnamespace::regnamespace, c.relname),
          'lacks_identity', EXISTS (
            SELECT FROM members m JOIN pg_class leaf ON leaf.oid = m.oid
            WHERE m.root = c.oid AND leaf.relkind = 'r' AND leaf.relpersistence = 'p'
              AND (leaf.oid = c.oid OR leaf.relispartition)
              AND NOT (m.json ->> 'can_be_published')::bool),
          'is_owned', pg_has_role(c.relowner, 'USAGE'))
        FROM published JOIN pg_class c ON c.oid = prrelid))
    FROM publication),
  -- Reading all locks is costly, and matters only if the publication has another version's table.
  'peers', CASE WHEN EXISTS (SELECT prrelid FROM published EXCEPT SELECT root FROM named) THEN (
    SELECT coalesce(json_agg(tables), '[]') FROM (
      SELECT array_agg(objid::int8) AS tables
      FROM given, pg_locks
      WHERE locktype = 'advisory' AND classid::int8 = lock_class AND objsubid = 2 AND objid <> 0
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND pid <> pg_backend_pid()
      GROUP BY pid) peers)
    ELSE '[]' END)
