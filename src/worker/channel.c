/*
 * channel.c
 *	  The line between a person's call and the worker that carries it out.
 *
 * The segment holds the queue and then the settings: names and values in turn,
 * each ending in a zero byte, up to an empty name.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "libpq/pqmq.h"
#include "utils/guc.h"

#include "base/compat.h"
#include "worker/channel.h"

#define QUEUE_BYTES (64 * 1024)
#define SETTING_PREFIX "query_booster."

static const char *caller_settings;

static void
append_terminated(StringInfo buffer, const char *string)
{
	appendBinaryStringInfo(buffer, string, (int) strlen(string) + 1);
}

/* The worker reads the server's and the database's values for itself. */
static bool
is_callers_own(const struct config_generic *setting)
{
	return strncmp(setting->name, SETTING_PREFIX, strlen(SETTING_PREFIX)) ==
			   0 &&
		   (setting->flags & GUC_CUSTOM_PLACEHOLDER) == 0 &&
		   setting->context >= PGC_SUSET && setting->source > PGC_S_DATABASE;
}

static void
serialize_settings(StringInfo buffer)
{
	int count;
	struct config_generic **settings = get_guc_variables(&count);

	for (int i = 0; i < count; i++)
	{
		if (!is_callers_own(settings[i]))
			continue;
		append_terminated(buffer, settings[i]->name);
		append_terminated(buffer,
						  GetConfigOption(settings[i]->name, false, false));
	}
	append_terminated(buffer, "");
}

dsm_segment *
qb_channel_create(shm_mq_handle **queue)
{
	StringInfoData settings;
	dsm_segment *segment;
	char *memory;
	shm_mq *ring;

	initStringInfo(&settings);
	serialize_settings(&settings);

	segment = dsm_create(QUEUE_BYTES + settings.len, 0);
	memory = dsm_segment_address(segment);
	memcpy(memory + QUEUE_BYTES, settings.data, settings.len);

	ring = shm_mq_create(memory, QUEUE_BYTES);
	shm_mq_set_receiver(ring, MyProc);
	*queue = shm_mq_attach(ring, segment, NULL);
	return segment;
}

bool
qb_channel_attach(dsm_handle handle)
{
	dsm_segment *segment = dsm_attach(handle);
	shm_mq *ring;

	if (segment == NULL)
		return false;

	ring = dsm_segment_address(segment);
	caller_settings = (const char *) ring + QUEUE_BYTES;
	shm_mq_set_sender(ring, MyProc);
	pq_redirect_to_shm_mq(segment, shm_mq_attach(ring, segment, NULL));
	return true;
}

void
qb_channel_apply_settings(void)
{
	const char *name = caller_settings;

	while (name != NULL && *name != '\0')
	{
		const char *value = name + strlen(name) + 1;

		SetConfigOption(name, value, PGC_SUSET, PGC_S_SESSION);
		name = value + strlen(value) + 1;
	}
}
