"""Alembic's entry point. `hub.database.migrate` supplies the connection."""

from alembic import context

from hub.doctor.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
