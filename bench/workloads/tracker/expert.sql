-- Model-written reference layout.
CREATE INDEX ON projects (slug);
CREATE INDEX ON projects (team_id);
CREATE INDEX ON tasks (project_id, updated_at, id) WHERE deleted_at IS NULL;
CREATE INDEX ON tasks (assignee_id, priority DESC, id) WHERE state = 'open';
CREATE INDEX ON tasks (project_id) INCLUDE (id) WHERE state <> 'done';
CREATE INDEX ON tasks USING gin (tag_ids);
CREATE INDEX ON comments (task_id, posted_at);
CREATE INDEX ON comments (author_id, posted_at);
