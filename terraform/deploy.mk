# Packaging, deploying and releasing. The Makefile includes this file.

TEST_TOOLS += tflint tofu

RELEASE = fnguard-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)
RELEASE_FLAGS ?= -trimpath

.PHONY: package
package: ## Write dist/source.zip and dist/manifest.json
	go run ./cmd/fnguard package

.PHONY: deploy
deploy: ## Package, and apply terraform/ to PROJECT; ARGS go to terraform apply
	go build -o bin/fnguard ./cmd/fnguard
	bin/fnguard apply --project='$(PROJECT)' -- $(ARGS)

# The overlay packs the repository's source into the command, for `fnguard init`.
# `git stash create` names the working tree if it differs from HEAD, and changes nothing.
.PHONY: release
release: ## Write the command's release archive to dist/, for GOOS and GOARCH
	rm -rf dist/.release && mkdir -p dist/.release/$(RELEASE)
	git archive --output=dist/.release/source.zip $(or $(shell git stash create),HEAD)
	echo '{"Replace": {"cmd/fnguard/internal/scaffold/source.zip": "dist/.release/source.zip"}}' > dist/.release/overlay.json
	go build $(RELEASE_FLAGS) -ldflags='-s $(VERSION_FLAG)' -overlay=dist/.release/overlay.json -o dist/.release/$(RELEASE)/fnguard ./cmd/fnguard
	cp -R LICENSE docs dist/.release/$(RELEASE)
	tar -czf dist/$(RELEASE).tar.gz -C dist/.release $(RELEASE)
	rm -rf dist/.release
