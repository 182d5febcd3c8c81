\set person random(1, :rows / 200)
SELECT t.id, t.title, c.posted_at FROM tasks t LEFT JOIN LATERAL (SELECT posted_at FROM comments WHERE task_id = t.id ORDER BY posted_at DESC LIMIT 1) c ON true WHERE t.assignee_id = :person AND t.state = 'open' ORDER BY t.priority DESC, t.id LIMIT 3;
