"""The wording of messages, which sources share."""

from corrie.host.wording import counted, shown, without_secrets

__all__ = ["counted", "shown", "without_secrets"]
