"""Print the SQL that Django runs for a migration.

The argument is the database; the PG* variables name the server.
"""

import sys

import django
from django.conf import settings
from django.db import connection, migrations, models
from django.db.migrations.state import ProjectState

INITIAL = migrations.CreateModel(
    "issue",
    [
        ("id", models.IntegerField(primary_key=True)),
        ("project_id", models.IntegerField(null=True, db_index=True)),
        ("author_id", models.IntegerField(null=True)),
        ("title", models.TextField(null=True)),
        ("email", models.TextField(null=True)),
        ("code", models.TextField(null=True)),
    ],
    options={"db_table": "issues"},
)

# Django finds the index to drop by its columns, and wants exactly one.
STEPS = [
    migrations.AlterIndexTogether("issue", {("project_id", "title")}),
    migrations.AlterIndexTogether("issue", set()),
    migrations.AlterField("issue", "project_id", models.IntegerField(null=True)),
    migrations.AlterField(
        "issue", "author_id", models.IntegerField(null=True, db_index=True)
    ),
    migrations.AlterField("issue", "author_id", models.IntegerField(null=True)),
    migrations.AddIndex("issue", models.Index(fields=["code"], name="by_code")),
    migrations.RemoveIndex("issue", "by_code"),
    migrations.AlterField("issue", "code", models.IntegerField(null=True)),
    migrations.RenameField("issue", "author_id", "reporter_id"),
    migrations.RemoveField("issue", "email"),
    migrations.AlterModelTable("issue", "tickets"),
]


def show_changes(execute, sql, *arguments):
    """Print each statement that is not introspection."""
    if not str(sql).lstrip().startswith("SELECT"):
        print(sql)
    return execute(sql, *arguments)


def migrate():
    """Run the steps, each in a transaction of its own."""
    state = ProjectState()
    INITIAL.state_forwards("app", state)
    for step in STEPS:
        before = state.clone()
        step.state_forwards("app", state)
        with connection.schema_editor() as editor:
            step.database_forwards("app", editor, before, state)


settings.configure(
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": sys.argv[1]}
    }
)
django.setup()
with connection.execute_wrapper(show_changes):
    migrate()
