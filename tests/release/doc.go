// Package release holds the tests of what a release promises: its API, its files, its layering and its manual.
package release
