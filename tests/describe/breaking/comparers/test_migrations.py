import pytest

SQL, ALEMBIC = "migrations/0002_next.sql", "alembic/versions/ab12_next.py"
DJANGO, RAILS = "shop/migrations/0002_next.py", "db/migrate/20240101_next.rb"
DROPPED = "users.nick: the column is dropped"


@pytest.mark.parametrize(
    ("path", "script", "expected"),
    [
        (SQL, 'ALTER TABLE "public"."users"\n ADD a int, DROP COLUMN IF EXISTS "nick";', DROPPED),
        (SQL, "drop table if exists a, b cascade", "a: the table is dropped\nb: the table is dropped"),
        (SQL, "ALTER TABLE users RENAME nick TO name", "users.nick: the column is renamed to `name`"),
        (SQL, "TRUNCATE logs;", "logs: every row is deleted"),
        (SQL, "-- DROP TABLE a;\n/* DROP TABLE b; */ SELECT '; DROP TABLE c';", ""),
        (SQL, "ALTER TABLE a DROP CONSTRAINT b, ALTER c DROP NOT NULL; DROP INDEX d;", ""),
        (SQL, "CREATE TABLE t (a int); ALTER TABLE t DROP a; DROP TABLE t;", ""),
        (SQL, "-- +goose Up\nSELECT 1;\n-- +goose Down\nDROP TABLE a;", ""),
        (SQL, "DROP VIEW v; CREATE VIEW v AS SELECT 1;", ""),
        (SQL, "CREATE TABLE new_a (b int); DROP TABLE a; ALTER TABLE new_a RENAME TO a;", ""),
        ("migrations/0002_next.down.sql", "DROP TABLE a;", ""),
        ("tests/migrations/0002.sql", "DROP TABLE a;", ""),
        ("scripts/reset.sql", "DROP TABLE a;", ""),
        (ALEMBIC, "def upgrade(): op.drop_column('users', 'nick')\ndef downgrade(): op.drop_table('a')", DROPPED),
        (ALEMBIC, "with op.batch_alter_table('users') as batch: batch.drop_column('nick')", DROPPED),
        (ALEMBIC, "op.execute('ALTER TABLE users DROP nick')", DROPPED),
        (ALEMBIC, "op.alter_column('users', 'nick', nullable=True)", ""),
        (DJANGO, "operations = [migrations.RemoveField(model_name='users', name='nick')]", DROPPED),
        (DJANGO, "SeparateDatabaseAndState(state_operations=[migrations.DeleteModel('A')])", ""),
        (RAILS, "  def up\n    remove_column :users, :nick\n  end\n  def down\n    drop_table :a\n  end", DROPPED),
    ],
)  # fmt: skip
def test_a_new_migration_reports_its_destructive_steps(format_breaks, path, script, expected):
    assert format_breaks({"README.md": ""}, {path: script}) == expected


def test_dropping_an_object_created_in_the_same_change_is_compatible(format_breaks):
    changes = {
        "migrations/9_add.sql": "ALTER TABLE users ADD COLUMN nick text;",
        "migrations/10_drop.sql": "ALTER TABLE users DROP COLUMN nick;",
    }

    assert format_breaks({"README.md": ""}, changes) == ""


def test_a_moved_migration_is_not_new(format_breaks):
    assert format_breaks({SQL: "DROP TABLE a;"}, {SQL: None, f"db/{SQL}": "DROP TABLE a;"}) == ""
