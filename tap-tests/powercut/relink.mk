# Read after src/backend/Makefile: link $(OUTPUT), a server in which
# $(REPLACEMENT) takes the place of nvwal's own objects.

$(OUTPUT): $(REPLACEMENT)
	$(CC) $(CFLAGS) -s $(call expand_subsys,$(filter-out %/nvwal_server.o,$(OBJS))) $< \
		$(LDFLAGS) $(LIBS) -o $@
