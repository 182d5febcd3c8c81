\set project random(1, :rows / 50)
SELECT id, about FROM projects WHERE slug = 'project-' || :project::text;
