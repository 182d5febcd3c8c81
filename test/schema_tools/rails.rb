# frozen_string_literal: true

# Usage: rails.rb migrate DATABASE | rails.rb copy DATABASE EMPTY_DATABASE
#
# Prints what came of each step of a migration, or copies the schema by way of
# a schema.rb.  The PG* variables name the server.

require 'active_record'
require 'tempfile'

STEPS = {
  exists: ->(db) { db.index_exists?(:issues, :author_id) },
  exists_pair: ->(db) { db.index_exists?(:issues, %i[project_id title]) },
  exists_expression: ->(db) { db.index_exists?(:issues, 'lower(email)') },
  remove_missing: ->(db) { db.remove_index(:issues, :author_id) && nil },
  remove_if_exists: ->(db) { db.remove_index(:issues, :author_id, if_exists: true) },
  remove_own: ->(db) { db.remove_index(:issues, :project_id) && nil },
  add_unless_exists: lambda { |db|
    db.add_index(:issues, :author_id) && :added unless db.index_exists?(:issues, :author_id)
  },
  add_expression: ->(db) { db.add_index(:issues, 'lower(email)') && nil },
  remove_expression: ->(db) { db.remove_index(:issues, column: 'lower(email)') && nil },
  add_concurrently: ->(db) { db.add_index(:issues, :code, algorithm: :concurrently) && nil },
  remove_added: ->(db) { db.remove_index(:issues, :code) && nil },
  rename_column: ->(db) { db.rename_column(:issues, :author_id, :reporter_id) && nil },
  rename_table: ->(db) { db.rename_table(:issues, :tickets) && nil },
  change_type: ->(db) { db.change_column(:tickets, :code, :integer, using: 'code::integer') && nil },
  change_limit: ->(db) { db.change_column(:tickets, :title, :string, limit: 2000) && nil },
  remove_column: ->(db) { db.remove_column(:tickets, :email) && nil }
}.freeze

def connect(database)
  ActiveRecord::Base.establish_connection(adapter: 'postgresql', database: database)
  ActiveRecord::Base.connection
end

def migrate(database)
  db = connect(database)
  STEPS.each do |name, step|
    puts "#{name}: #{step.call(db).inspect}"
  rescue ArgumentError, ActiveRecord::StatementInvalid => e
    puts "#{name} raised: #{e.message}"
  end
end

def copy(source, target)
  Tempfile.create(['schema', '.rb']) do |file|
    ActiveRecord::SchemaDumper.dump(connect(source), file)
    file.flush
    connect(target)
    ActiveRecord::Migration.verbose = false
    load file.path
  end
end

action, *databases = ARGV
action == 'copy' ? copy(*databases) : migrate(*databases)
