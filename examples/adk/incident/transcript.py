"""Writes down all that the model is asked and ADK keeps, so that it can be searched for tokens."""

import json
from pathlib import Path

from a2a.server.context import ServerCallContext
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import Task
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins.base_plugin import BasePlugin
from google.protobuf.json_format import MessageToDict


class Transcript(BasePlugin):
    """Appends a JSON line for each model request, session event and saved task, if it has a file."""

    def __init__(self, file: Path | None) -> None:
        super().__init__(name="transcript")
        self._file = file
        self.tasks = _Tasks(self)

    def write(self, kind: str, data: object) -> None:
        if self._file:
            with self._file.open("a") as lines:
                print(json.dumps({"kind": kind, "data": data}, default=repr), file=lines)

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        self.write("model", llm_request.model_dump(exclude_none=True))

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        for event in invocation_context.session.events:
            if event.invocation_id == invocation_context.invocation_id:
                self.write("history", event.model_dump(exclude_none=True))


class _Tasks(InMemoryTaskStore):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__()
        self._transcript = transcript

    async def save(self, task: Task, context: ServerCallContext) -> None:
        self._transcript.write("task", MessageToDict(task))
        await super().save(task, context)
