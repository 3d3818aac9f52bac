-- One pod. Its line can be piped into `pod-status-guard why -f -`.
SELECT cause, exit_code FROM pod_exits WHERE namespace = 'default' AND pod = 'import-1';

-- Causes by workload.
SELECT namespace, workload, cause, count(*) FROM pod_exits GROUP BY 1, 2, 3 ORDER BY 4 DESC, 3;

-- Pods that had an OOM kill, by the day on which they ended.
SELECT (ended_at AT TIME ZONE 'UTC')::date AS day, count(*) FROM pod_exits WHERE oom_killed GROUP BY 1 ORDER BY 1;
