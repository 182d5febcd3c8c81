\set project random(1, 200)
SELECT id, title, state FROM tasks WHERE project_id = md5(:project::text)::uuid AND deleted_at IS NULL AND (updated_at, id) < (timestamptz '2025-10-01 00:00+00', 0) ORDER BY updated_at DESC, id DESC LIMIT 25;
