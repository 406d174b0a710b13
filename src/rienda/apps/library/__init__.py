"""A library of transcripts in plain files. A model drafts each card; code does the rest."""
