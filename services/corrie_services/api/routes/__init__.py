"""The routes. Each module has a `router`, and perhaps `JOBS`: handlers of the jobs it queues.

All under /v1, /iceberg and /mcp needs a token; `Authentication` sees to that before any route.
"""
