# The program of tap-tests/lab/030_secret.pl; part of tools/build/nvwal.mk.

VISITOR := tap-tests/lab/visitor/visitor.c $(addprefix rdma/,link.c protocol.c rpma.c setup.c verbs.c)
SOURCES_client += $(VISITOR)

programs/visitor: $(call objects,client,$(VISITOR)) libnvwal_client.a
	$(call link_client,$(libpq_pgport) -lrdmacm -libverbs -lcrypto) -Wl,-rpath,'$$ORIGIN/../install/lib'
