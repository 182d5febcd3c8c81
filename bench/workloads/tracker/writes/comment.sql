\set task random(1, :rows / 2)
\set person random(1, :rows / 200)
INSERT INTO comments (task_id, author_id, posted_at, body) VALUES (:task, :person, now(), 'Looks right to me.');
