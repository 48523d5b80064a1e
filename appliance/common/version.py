"""The release's number. The package's metadata is read from here."""

VERSION = "0.2.0"
