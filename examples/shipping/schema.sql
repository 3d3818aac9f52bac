CREATE TABLE pod_exit_lines (id bigserial PRIMARY KEY, line jsonb NOT NULL);
CREATE INDEX ON pod_exit_lines ((line #>> '{spec,pod,name}'));

-- The runtime logs a line over 16 kB in pieces, and marks each P, but the last F:
--   2026-01-05T10:00:00.1Z stdout P {"apiVersion":"pod-status-guard.io/v1alpha1",...
CREATE TABLE unfinished_lines (file text PRIMARY KEY, start bytea NOT NULL);

CREATE PROCEDURE add_log_entry(log_file text, entry text) LANGUAGE plpgsql AS $$
DECLARE
  earlier bytea;
  bytes bytea := convert_to(regexp_replace(entry, '^[^ ]+ stdout [PF] ?', ''), 'LATIN1');
  line jsonb;
BEGIN
  DELETE FROM unfinished_lines WHERE file = log_file RETURNING start INTO earlier;
  bytes := coalesce(earlier, '') || bytes;
  IF split_part(entry, ' ', 3) = 'P' THEN
    INSERT INTO unfinished_lines VALUES (log_file, bytes);
    RETURN;
  END IF;
  line := convert_from(bytes, 'UTF8');
  IF line ->> 'kind' = 'PodExit' THEN
    INSERT INTO pod_exit_lines (line) VALUES (line);
  END IF;
EXCEPTION WHEN data_exception THEN
  -- An error would make rsyslog send the entry again for ever, and hold up all that follow.
  DELETE FROM unfinished_lines WHERE file = log_file;
  RAISE WARNING 'a line of % is not JSON: %', log_file, SQLERRM;
END $$;

-- Each replica prints a pod's line, and prints it again when it learns more. The last one counts.
CREATE VIEW pod_exits AS
SELECT DISTINCT ON (line #>> '{spec,pod,name}', line #>> '{spec,pod,uid}')
  line #>> '{metadata,namespace}' AS namespace,
  line #>> '{spec,pod,name}' AS pod,
  line #>> '{spec,workload,name}' AS workload,
  line #>> '{spec,cause}' AS cause,
  (line #>> '{spec,exitCode}')::int AS exit_code,
  (line #>> '{spec,endedAt}')::timestamptz AS ended_at,
  line #> '{metadata,labels}' ? 'pod-status-guard.io/oom-killed' AS oom_killed,
  line
FROM pod_exit_lines
ORDER BY line #>> '{spec,pod,name}', line #>> '{spec,pod,uid}', id DESC;
