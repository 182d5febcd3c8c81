EXTENSION = query_booster
MODULE_big = query_booster
PGFILEDESC = "query_booster - automatic, measured indexes and orderings"

PG_CONFIG ?= pg_config
export PG_CONFIG

# The source tree, also in an out-of-tree build (make -f path/to/Makefile).
top := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))

sources := $(sort $(wildcard $(top)/src/*.c $(top)/src/*/*.c))
OBJS = $(sources:$(top)/%.c=%.o)
DATA = sql/query_booster--0.1.sql sql/query_booster--0.1--0.2.sql
PG_CPPFLAGS = -I$(top)/src
EXTRA_CLEAN = tmp_check
NO_INSTALLCHECK = 1
PG_CPPFLAGS += -I$(libpq_srcdir)
SHLIB_LINK_INTERNAL = $(libpq)

# These goals install what they need, so they must work without PGXS.
standalone_goals = test demo lint deb dist

ifneq ($(filter-out $(standalone_goals),$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error "$(PG_CONFIG)" leads to no PGXS; install the server's development package (postgresql-server-dev-NN) or set PG_CONFIG)
endif
include $(PGXS)

# Take only sources from the source tree: objects there may have been built
# for another server version.
srcdir := $(top)
override VPATH =
vpath %.c $(top)
vpath %.control $(top)
vpath %.sql $(top)

$(OBJS) $(OBJS:.o=.bc): $(wildcard $(top)/src/*/*.h) | $(sort $(dir $(OBJS)))

$(sort $(dir $(OBJS))):
	$(MKDIR_P) $@
endif

.PHONY: $(standalone_goals) installcheck

test:
	@$(top)/scripts/test $(TESTS)

# The tests preload the library, restart the server and crash it, so they
# run the installed files on servers of their own.
installcheck:
	@$(top)/scripts/test --installed $(TESTS)

demo lint deb dist:
	@$(top)/scripts/$@
