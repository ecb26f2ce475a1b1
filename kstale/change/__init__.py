"""The only code that writes: plans, the executor, backups and the journal."""
