#!/bin/sh
# A mock functions executable whose manifest has a kind that no consumer knows.
cat "$(dirname "$0")/../../terraform/modules/fnguard/tests/unknown_kind/manifest.json"
