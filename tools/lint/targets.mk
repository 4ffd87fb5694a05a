.PHONY: lint format

LINT_PACKAGES := clang-format clang-tidy libperl-critic-perl shellcheck flake8 mypy yamllint

lint: headers ## Run the linters, and the compiler with warnings as errors, on our own files
	@$(NEED) $(LINT_PACKAGES)
	@$(NVWAL_MAKE) compile-commands >$(OBJ)/nvwal/compile-commands
	@JOBS=$(JOBS) tools/lint/lint $(OBJ)/nvwal/compile-commands

format: ## Reformat our C files
	@$(NEED) clang-format
	@tools/lint/lint --format
