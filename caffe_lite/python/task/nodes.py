"""Where tasks run."""

from __future__ import annotations

from typing import Any

from caffe_lite.python.context import DefaultManaged


class Cluster(DefaultManaged):
    """Notes the Nodes that are made within its block."""

    def __init__(self) -> None:
        self._settings: dict[str, dict[str, Any]] = {}

    def add_node(self, node: Node) -> None:
        """A setting that an earlier Node of this name gave stays."""
        self._settings[str(node)] = node.kwargs() | self._settings.get(str(node), {})

    def nodes(self) -> list[str]:
        return list(self._settings)

    def node_kwargs(self) -> dict[str, dict[str, Any]]:
        return self._settings

    def __repr__(self) -> str:
        return f"Cluster(nodes={self.nodes()}, node_kwargs={self._settings})"


class Node(DefaultManaged):
    """Names the machine for the tasks within its block. The keywords are for sessions that span machines."""

    def __init__(self, node: object = "local", **kwargs: Any) -> None:
        self._name, self._kwargs = str(node), kwargs
        Cluster.current().add_node(self)

    def kwargs(self) -> dict[str, Any]:
        return self._kwargs

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Node(name={self._name}, kwargs={self._kwargs})"


class WorkspaceType:
    """Whether a task's new blobs go with it, or stay in the session's workspace."""

    PRIVATE = "private"
    GLOBAL = "global"
