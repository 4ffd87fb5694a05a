# Read after src/backend/Makefile: link $(OUTPUT), a server in which
# $(REPLACEMENT) takes the place of the objects in $(REPLACED).

$(OUTPUT): $(REPLACEMENT)
	$(CC) $(CFLAGS) -s $(filter-out $(addprefix %,$(REPLACED)),$(call expand_subsys,$(OBJS))) $< \
		$(LDFLAGS) $(LIBS) -o $@
