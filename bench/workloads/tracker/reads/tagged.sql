\set tag random(50, 5049)
SELECT id, title FROM tasks WHERE tag_ids @> ARRAY[:tag]::int[] AND deleted_at IS NULL ORDER BY id;
