"""The release's number. The package's version is read from here."""

RELEASE = "0.2.0"
