/*
 * statefile.c
 *	  Versioned, checksummed files in our folder of the data directory.
 *
 * A file is a FileHeader and then its contents, and again for each addition.
 * Anyone may read one at any time, but callers see to it that each has one
 * writer at a time.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "libpq/pqformat.h"
#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "base/install.h"
#include "base/statefile.h"

#define FOLDER QB_EXTENSION_NAME
#define MAGIC 0x51425354 /* "QBST" */
#define NULL_STRING (-1)

/* In network byte order. */
typedef struct FileHeader
{
	uint32 magic;
	uint32 version;
	uint32 length;
	uint32 checksum;
} FileHeader;

static FileHeader
make_header(uint32 version, const StringInfoData *contents)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, contents->data, contents->len);
	FIN_CRC32C(checksum);

	return (FileHeader){pg_hton32(MAGIC), pg_hton32(version),
						pg_hton32(contents->len), pg_hton32(checksum)};
}

static bool
write_part(FILE *file, uint32 version, const StringInfoData *contents)
{
	FileHeader header = make_header(version, contents);

	return fwrite(&header, sizeof(header), 1, file) == 1 &&
		   fwrite(contents->data, 1, contents->len, file) == contents->len;
}

/* On failure errno says why. */
static bool
write_file(const char *path, uint32 version, const StringInfoData *contents)
{
	FILE *file;
	bool written;

	if (MakePGDirectory(FOLDER) == 0)
		fsync_fname(".", true);
	file = AllocateFile(path, PG_BINARY_W);
	if (file == NULL)
		return false;

	written = write_part(file, version, contents);
	return FreeFile(file) == 0 && written;
}

bool
qb_statefile_write(const char *name, uint32 version,
				   const StringInfoData *contents, int elevel)
{
	char path[MAXPGPATH];
	char draft[MAXPGPATH];

	snprintf(path, sizeof(path), FOLDER "/%s", name);
	snprintf(draft, sizeof(draft), FOLDER "/%s.tmp", name);

	if (!write_file(draft, version, contents))
	{
		int cause = errno;

		unlink(draft);
		errno = cause;
		ereport(elevel, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", draft));
		return false;
	}
	return durable_rename(draft, path, elevel) == 0;
}

bool
qb_statefile_append(const char *name, uint32 version,
					const StringInfoData *contents)
{
	char path[MAXPGPATH];
	FILE *file;
	bool written;

	/* Mode "a" would create the file again if a reader had set it aside. */
	snprintf(path, sizeof(path), FOLDER "/%s", name);
	file = AllocateFile(path, PG_BINARY_R "+");
	if (file == NULL)
		return false;

	written = fseek(file, 0, SEEK_END) == 0 &&
			  write_part(file, version, contents) && fflush(file) == 0 &&
			  pg_fsync(fileno(file)) == 0;
	return FreeFile(file) == 0 && written;
}

/* Add the file's next part to contents, or return what is wrong with it. */
static const char *
read_part(FILE *file, uint32 version, StringInfo contents)
{
	FileHeader header;
	struct stat status;
	StringInfoData part = {0};
	uint32 length;

	if (fread(&header, sizeof(header), 1, file) != 1)
		return "It is truncated.";
	if (pg_ntoh32(header.magic) != MAGIC)
		return "It is not a query_booster file.";
	if (pg_ntoh32(header.version) != version)
		return psprintf("It has format version %u; this library reads %u.",
						pg_ntoh32(header.version), version);

	length = pg_ntoh32(header.length);
	if (length >= MaxAllocSize - contents->len ||
		fstat(fileno(file), &status) != 0 ||
		status.st_size < ftell(file) + (off_t) length)
		return "Its length is wrong.";

	enlargeStringInfo(contents, (int) length);
	part.data = contents->data + contents->len;
	part.len = (int) fread(part.data, 1, length, file);
	if (make_header(version, &part).checksum != header.checksum)
		return "Its checksum is wrong.";
	contents->len += part.len;
	return NULL;
}

bool
qb_statefile_has_version(const char *name, uint32 version)
{
	FILE *file = AllocateFile(psprintf(FOLDER "/%s", name), PG_BINARY_R);
	FileHeader header;
	bool matches;

	if (file == NULL)
		return false;
	matches = fread(&header, sizeof(header), 1, file) == 1 &&
			  pg_ntoh32(header.version) == version;
	FreeFile(file);
	return matches;
}

StringInfo
qb_statefile_read(const char *name, uint32 version)
{
	char path[MAXPGPATH];
	char aside[MAXPGPATH];
	FILE *file;
	StringInfo contents;
	const char *fault;

	snprintf(path, sizeof(path), FOLDER "/%s", name);
	file = AllocateFile(path, PG_BINARY_R);
	if (file == NULL)
	{
		if (errno != ENOENT)
			ereport(WARNING, errcode_for_file_access(),
					errmsg("could not open file \"%s\": %m", path));
		return NULL;
	}

	contents = makeStringInfo();
	fault = read_part(file, version, contents);

	/* A bad addition is still being written, or a crash has cut it short. */
	while (fault == NULL && read_part(file, version, contents) == NULL)
		continue;
	contents->data[contents->len] = '\0';
	FreeFile(file);
	if (fault == NULL)
		return contents;

	snprintf(aside, sizeof(aside), FOLDER "/%s.damaged", name);
	ereport(WARNING, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("setting aside damaged file \"%s\" as \"%s\"", path, aside),
			errdetail("%s", fault));
	(void) durable_rename(path, aside, LOG);
	return NULL;
}

void
qb_statefile_remove(const char *name)
{
	char path[MAXPGPATH];

	snprintf(path, sizeof(path), FOLDER "/%s", name);
	if (access(path, F_OK) == 0)
		(void) durable_unlink(path, LOG);
}

void
qb_statefile_remove_copies(const char *name)
{
	qb_statefile_remove(psprintf("%s.tmp", name));
	qb_statefile_remove(psprintf("%s.damaged", name));
}

void
qb_statefile_remove_database(Oid database)
{
	DIR *folder = AllocateDir(FOLDER);
	struct dirent *entry;
	char prefix[16];

	if (folder == NULL && errno == ENOENT)
		return;

	snprintf(prefix, sizeof(prefix), "%u.", database);
	while ((entry = ReadDirExtended(folder, FOLDER, LOG)) != NULL)
	{
		if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0)
			qb_statefile_remove(entry->d_name);
	}
	FreeDir(folder);
}

List *
qb_statefile_list_databases(void)
{
	DIR *folder = AllocateDir(FOLDER);
	struct dirent *entry;
	List *databases = NIL;

	if (folder == NULL && errno == ENOENT)
		return NIL;

	while ((entry = ReadDirExtended(folder, FOLDER, LOG)) != NULL)
	{
		if (isdigit((unsigned char) entry->d_name[0]))
			databases =
				list_append_unique_oid(databases, atooid(entry->d_name));
	}
	FreeDir(folder);
	return databases;
}

void
qb_statefile_put_string(StringInfo buffer, const char *string)
{
	int length = string != NULL ? (int) strlen(string) : NULL_STRING;

	pq_sendint32(buffer, length);
	if (string != NULL)
		appendBinaryStringInfo(buffer, string, length);
}

char *
qb_statefile_get_string(StringInfo buffer)
{
	int length = (int) pq_getmsgint(buffer, 4);

	if (length == NULL_STRING)
		return NULL;
	return pnstrdup(pq_getmsgbytes(buffer, length), length);
}
