"""A stand-in for an LLM, so that the example needs no key."""

import re
from collections.abc import AsyncGenerator
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai.types import Content, Part


class ScriptedModel(BaseLlm):
    """Calls one tool for the incident that the newest message names, then repeats what the tool said."""

    model: str = "scripted"

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse]:
        yield LlmResponse(
            content=Content(role="model", parts=[_answer(llm_request.contents[-1].parts or [])])
        )


def _answer(parts: list[Part]) -> Part:
    for part in parts:
        if part.function_response:
            return Part(text=_text_of(part.function_response.response or {}))
    text = " ".join(part.text or "" for part in parts).lower()
    number = re.search(r"\d{1,9}", text)
    if not number:
        return Part(text="Which incident?")
    tool = "close_incident" if "close" in text else "get_incident"
    return Part.from_function_call(name=tool, args={"id": int(number[0])})


def _text_of(result: dict[str, Any]) -> str:
    return result.get("error") or " ".join(item.get("text", "") for item in result.get("content", []))
