CREATE TABLE pod_exit_lines (id bigserial PRIMARY KEY, line jsonb NOT NULL);
CREATE INDEX ON pod_exit_lines ((line #>> '{spec,pod,name}'));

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
