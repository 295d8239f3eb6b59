"""The stored records: a study, its cells and their results. Light enough for a rank to import."""
