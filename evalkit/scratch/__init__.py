"""Makes scratch copies of a project, so that nothing that evalkit tries changes the original."""
