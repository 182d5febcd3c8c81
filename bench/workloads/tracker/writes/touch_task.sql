\set task random(1, :rows / 2)
UPDATE tasks SET updated_at = now(), state = 'review' WHERE id = :task;
