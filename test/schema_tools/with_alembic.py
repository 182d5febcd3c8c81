"""Print what Alembic would generate, and what came of each step of a migration.

The argument is the database; the PG* variables name the server.
"""

import sys
import warnings

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations


def model():
    """Return the table as the application declares it."""
    metadata = sa.MetaData()
    sa.Table(
        "issues",
        metadata,
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("project_id", sa.Integer),
        sa.Column("author_id", sa.Integer),
        sa.Column("title", sa.Text),
        sa.Column("email", sa.Text),
        sa.Column("code", sa.Text),
        sa.Index("index_issues_on_project_id", "project_id"),
        sa.Index("ix_issues_author_id", "author_id"),
    )
    return metadata


def indexes_on(connection, columns):
    """Name the indexes that the inspector finds on exactly these columns."""
    indexes = sa.inspect(connection).get_indexes("issues")
    return [index["name"] for index in indexes if index["column_names"] == columns]


def migrate(connection):
    """Run the steps."""
    context = MigrationContext.configure(connection)
    op = Operations(context)

    changes = compare_metadata(context, model())
    print("autogenerate:", sorted((kind, index.name) for kind, index in changes))

    if not indexes_on(connection, ["author_id"]):
        op.create_index("ix_issues_author_id", "issues", ["author_id"])
        print("added")
    for name in indexes_on(connection, ["project_id"]):
        op.drop_index(name, "issues")
        print("dropped:", name)

    op.alter_column("issues", "code", type_=sa.Integer, postgresql_using="code::int")
    op.alter_column("issues", "title", type_=sa.String(2000), nullable=False)
    op.alter_column("issues", "author_id", new_column_name="reporter_id")
    op.drop_column("issues", "email")
    op.rename_table("issues", "tickets")


# Before 2.0, SQLAlchemy says so of every index on an expression.
warnings.filterwarnings("ignore", "Skipped unsupported reflection")
with sa.create_engine(f"postgresql:///{sys.argv[1]}").begin() as transaction:
    migrate(transaction)
