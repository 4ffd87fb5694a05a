# The smallest extension with C code, built as any other is.

MODULES = twice
EXTENSION = twice
DATA = twice--1.sql

PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
