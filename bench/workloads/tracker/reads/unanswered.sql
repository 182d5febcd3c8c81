\set team random(1, :rows / 500)
SELECT count(*) FROM projects p JOIN tasks t ON t.project_id = p.id WHERE p.team_id = :team AND t.state <> 'done' AND NOT EXISTS (SELECT FROM comments c WHERE c.task_id = t.id);
