/*
 * reorder_snapshots.c
 *	  Noticing snapshots that several sessions share.
 *
 * Tools that copy a table in parallel give each session a range of ctid and
 * the same snapshot.  Between two ranges nobody need hold a lock, and a
 * rewrite then would have them miss some rows and copy others twice.
 *
 * An exported snapshot has a file for as long as its exporter's transaction
 * lasts.  Its importers may go on for longer, and the server keeps no trace of
 * them, so each raises a flag of its own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/fd.h"
#include "storage/proc.h"
#include "tcop/utility.h"

#include "base/shmem.h"
#include "build/reorder_internal.h"

#define EXPORT_FOLDER "pg_snapshots"

/* By process: the database in which it has imported a snapshot, or 0. */
static pg_atomic_uint32 *importers = NULL;
static pg_atomic_uint32 *raised_flag = NULL;

static ProcessUtility_hook_type prev_ProcessUtility;

static bool
is_import(const Node *command)
{
	const VariableSetStmt *set = (const VariableSetStmt *) command;

	return IsA(command, VariableSetStmt) && set->kind == VAR_SET_MULTI &&
		   strcmp(set->name, "TRANSACTION SNAPSHOT") == 0;
}

/* The flag goes up first, while the file must still be there. */
static void
note_import(PlannedStmt *plan, const char *source, bool read_only_tree,
			ProcessUtilityContext context, ParamListInfo params,
			QueryEnvironment *environment, DestReceiver *dest,
			QueryCompletion *completion)
{
	if (is_import(plan->utilityStmt))
	{
		raised_flag = &importers[MyProc - ProcGlobal->allProcs];
		(void) pg_atomic_exchange_u32(raised_flag, MyDatabaseId);
	}
	prev_ProcessUtility(plan, source, read_only_tree, context, params,
						environment, dest, completion);
}

static void
lower_flag(XactEvent event, void *arg)
{
	if (raised_flag == NULL ||
		(event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT &&
		 event != XACT_EVENT_PREPARE))
		return;
	pg_atomic_write_u32(raised_flag, InvalidOid);
	raised_flag = NULL;
}

/* A file that does not say, being half written, may be. */
static bool
is_for_this_database(const char *name)
{
	static const char label[] = "dbid:";
	char path[MAXPGPATH];
	char line[64];
	FILE *file;
	Oid database = MyDatabaseId;

	snprintf(path, sizeof(path), EXPORT_FOLDER "/%s", name);
	file = AllocateFile(path, PG_BINARY_R);
	if (file == NULL)
		return errno != ENOENT;
	while (fgets(line, sizeof(line), file) != NULL)
		if (strncmp(line, label, strlen(label)) == 0)
			database = atooid(line + strlen(label));
	FreeFile(file);
	return database == MyDatabaseId;
}

static bool
has_exporter(void)
{
	DIR *folder = AllocateDir(EXPORT_FOLDER);
	struct dirent *entry;
	bool found = false;

	while (!found && (entry = ReadDir(folder, EXPORT_FOLDER)) != NULL)
		found = entry->d_name[0] != '.' && is_for_this_database(entry->d_name);
	FreeDir(folder);
	return found;
}

static bool
has_importer(void)
{
	pg_memory_barrier();
	for (int i = 0; i < MaxBackends; i++)
		if (pg_atomic_read_u32(&importers[i]) == MyDatabaseId)
			return true;
	return false;
}

/* The doubt, or NULL if this database has no such snapshot. */
const char *
qb_reorder_exported_snapshot(void)
{
	if (has_exporter() || has_importer())
		return "an exported snapshot is in use, perhaps to copy the table by "
			   "ranges of ctid";
	return NULL;
}

static Size
importers_size(void)
{
	return sizeof(*importers) * MaxBackends;
}

static void
attach_importers(void *memory, bool found, LWLockPadded *locks)
{
	importers = memory;
	for (int i = 0; !found && i < MaxBackends; i++)
		pg_atomic_init_u32(&importers[i], InvalidOid);
}

void
qb_reorder_init_snapshots(void)
{
	static const QbShmemArea area = {"query_booster snapshot importers", 0,
									 importers_size, attach_importers};

	qb_shmem_register(&area);
	RegisterXactCallback(lower_flag, NULL);
	prev_ProcessUtility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = note_import;
}
