"""On-disk formats: one module owns each format's type, version, reader and writer."""
