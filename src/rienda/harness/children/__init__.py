"""Child agents. A child is made from its parent's parts, never from the settings, so it cannot hold more."""

from rienda.harness.children.child import Child, open_child
from rienda.harness.children.choices import ChildChoices

__all__ = ["Child", "ChildChoices", "open_child"]
