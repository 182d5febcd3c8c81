EXTENSION = query_booster
MODULE_big = query_booster
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DATA_built = sql/query_booster--0.1.sql
PG_CPPFLAGS = -Isrc

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*/*.h)

sql/query_booster--0.1.sql: $(sort $(wildcard sql/parts/*.sql))
	cat $^ > $@
