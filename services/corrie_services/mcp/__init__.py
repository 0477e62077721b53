"""The lake as tools for agents, by the Model Context Protocol.

Only `server` and `stdio` import the SDK, which takes a second: import them on first use.
"""
