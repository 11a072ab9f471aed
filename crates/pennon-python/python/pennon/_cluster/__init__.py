"""What `pennon.daft` and `pennon.ray` share. Nothing here imports an engine.

A table travels to a worker pickled, which pins its version. Workers only write files; the one
commit is the caller's process's, so a task that runs twice leaves nothing but unused files.
"""
